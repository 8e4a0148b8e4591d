"""The arithmetic of frame dependencies, against a model that lists every frame."""

from itertools import count
from random import Random

import pytest

from sqi.errors import InputError
from sqi.model.frames import frame_map
from sqi.model.frames.frame_links import split_offsets
from sqi.model.frames.frame_map import FrameMap
from sqi.model.ranges import IndexSet
from tests.support.listed_frames import (
    draw_offsets,
    draw_space,
    frame_space,
    listed_frames,
    listed_needs,
)

NOTHING = IndexSet()


def draw_tasks(random, total, chance):
    if random.random() < 0.5:
        return IndexSet.of(*(it for it in range(total) if random.random() < chance))
    start = random.randrange(total)
    return IndexSet([range(start, random.randint(start, total))])


def draw_step(random):
    space = draw_space(random)
    retired = draw_tasks(random, space.count, 0.2) if random.random() < 0.3 else NOTHING
    return FrameMap(space, retired), listed_frames(space, retired)


@pytest.mark.parametrize(
    "seeds", [range(600), pytest.param(range(600, 5000), marks=pytest.mark.slow)], ids=str
)
def test_tasks_need_exactly_the_tasks_that_hold_their_frames(seeds):
    for seed in seeds:
        random = Random(seed)
        (source, rendered), (target, wanted) = draw_step(random), draw_step(random)
        offsets = draw_offsets(random)
        needs = listed_needs(rendered, wanted, offsets)
        for _ in range(3):
            sources = draw_tasks(random, source.space.count, 0.15) - source.retired
            dependents = [task for task, its in needs.items() if its & set(sources)]
            assert list(source.dependents(sources, offsets, target)) == dependents, seed

            targets = draw_tasks(random, target.space.count, 0.15) - target.retired
            needed = sorted(set().union(*(needs[it] for it in targets)))
            assert list(source.needed_by(targets, offsets, target)) == needed, seed
            assert set(source.around(targets, offsets, target)) >= set(needed), seed

            frames = set().union(*(rendered[it] for it in sources))
            holders = [task for task, its in wanted.items() if its & frames]
            assert list(target.tasks_holding(source.frames_of(sources))) == holders, seed


@pytest.mark.parametrize(
    ("frame", "offsets", "needed"),
    [
        (5, (0, 0), [5]),
        (4, (0, 0), [3]),
        (4, (-1, 1), [3, 5]),
        (4, (0, 1), [5]),
        (1, (-1, -1), []),
        (9, (-1, 1), [9]),
        (10, (0, 0), []),
    ],
)
def test_a_gap_needs_the_earlier_frame_and_the_outside_needs_none(frame, offsets, needed):
    twos, ones = (FrameMap(frame_space(it), NOTHING) for it in (range(1, 10, 2), range(1, 11)))
    tasks = twos.needed_by(IndexSet.of(frame - 1), offsets, ones)
    assert [it for run in twos.frames_of(tasks) for it in run] == needed


ODD, EVEN, ALL = range(1, 10**7, 2), range(2, 10**7, 2), range(1, 10**7)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (frame_space(ALL, size=7), frame_space(ALL[::-1], size=10)),
        (frame_space(ODD), frame_space(ALL)),
        (frame_space(ALL), frame_space(ODD, layers=3)),
        (frame_space(ODD).appended(frame_space(EVEN)), frame_space(ALL, size=10)),
        (frame_space(ODD).appended(frame_space(EVEN)),) * 2,
    ],
    ids=["chunks", "twos", "layers", "filled in, to chunks", "both filled in"],
)
@pytest.mark.parametrize("offsets", [(0, 0), (-1, 1)])
def test_the_work_follows_runs_and_not_frames(source, target, offsets, monkeypatch):
    calls, places = count(), frame_map._places

    def counted_places(*arguments):
        assert next(calls) < 500
        return places(*arguments)

    monkeypatch.setattr(frame_map, "_places", counted_places)
    later_half = IndexSet([range(source.count // 2 + 1, source.count)])
    found = FrameMap(source, NOTHING).dependents(later_half, offsets, FrameMap(target, NOTHING))
    assert len(found) > target.count // 3


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("3f9a", ("3f9a", 0, 0)),
        (" 3f9a  +2 ", ("3f9a", 2, 2)),
        ("'3f9a 1 -1'", ("3f9a", -1, 1)),
    ],
)
def test_an_entry_has_no_one_or_two_offsets(text, parts):
    assert split_offsets(text) == parts


@pytest.mark.parametrize("text", ["a b", "a 1 2 3", "a 1.5", "a 1000001", "a " + "9" * 5000])
def test_a_bad_entry_is_refused_briefly(text):
    with pytest.raises(InputError, match=r"^depends_on_frames: .{20,160}$"):
        split_offsets(text)
