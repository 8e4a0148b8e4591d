import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqi.errors import InputError
from sqi.model.frames.frames import FrameSearch, parse_frames, spell_frames_of
from sqi.model.ranges import IndexSet
from sqi.model.task_space import (
    Axis,
    ContiguousChunks,
    Listed,
    NoncontiguousChunks,
    Numbers,
    Run,
    TaskSpace,
    with_adaptive_chunks,
)


@st.composite
def spaces(draw):
    """Camera x Frame x Eye, with frames in runs that do not overlap."""
    shapes = draw(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 2)), min_size=1, max_size=3))
    numbers = Numbers(tuple(Run(20 * at, count, step) for at, (count, step) in enumerate(shapes)))
    kind = draw(st.sampled_from([ContiguousChunks, NoncontiguousChunks]))
    chunks, pair = kind(numbers, draw(st.integers(1, 5))), Listed(("a", "b"))
    axes = (
        Axis("Camera", "STRING", pair, 2 * chunks.count),
        Axis("Frame", "CHUNK[INT]", chunks, 2),
        Axis("Eye", "STRING", pair),
    )
    return TaskSpace(4 * chunks.count, axes)


def pictures(space, index, count=1):
    values = {name: it.value for name, it in space.parameters(index, count).items()}
    return [(values["Camera"], values["Eye"], frame) for frame in parse_frames(values["Frame"])]


@given(spaces(), st.lists(st.integers(0, 60), min_size=1))
def test_frames_lead_to_exactly_the_tasks_that_render_them(space, frames):
    search = FrameSearch(frames)
    tasks = search.tasks_in(space)
    rendered = [{it[2] for it in pictures(space, index)} for index in range(space.count)]
    assert list(tasks) == [index for index, own in enumerate(rendered) if own & set(frames)]
    assert search.missing == set(frames) - set().union(*rendered)


@given(spaces(), st.data())
def test_tasks_are_spelled_as_all_the_frames_that_they_render(space, data):
    tasks = data.draw(st.sets(st.integers(0, space.count - 1), min_size=1))
    rendered = sorted({it[2] for index in tasks for it in pictures(space, index)})
    text, is_cut, _ = spell_frames_of(space, IndexSet.of(*tasks)).partition(" and more")
    shown = parse_frames(text)
    assert shown == rendered[: len(shown)]
    assert bool(is_cut) == (len(shown) < len(rendered))


@pytest.mark.parametrize(
    ("values", "tasks"),
    [(Numbers((Run(9, 5, -2),)), "1-3"), (Listed(("7", "1", "3", "9", "5")), "0,2,4")],
)
def test_frames_are_found_in_falling_ranges_and_in_lists(values, tasks):
    space, search = TaskSpace(5, (Axis("Frame", "INT", values),)), FrameSearch(range(2, 8))
    assert str(found := search.tasks_in(space)) == tasks
    assert search.missing == {2, 4, 6}
    assert spell_frames_of(space, found) == "3-7:2"


def test_the_separate_runs_of_all_steps_count_towards_one_limit():
    space = TaskSpace(10**6, (Axis("Frame", "INT", Numbers((Run(1, 10**6),))),))
    search = FrameSearch(range(1, 100_000, 2))
    assert [search.tasks_in(space).run_count for _ in range(2)] == [50_000, 50_000]
    with pytest.raises(InputError, match="more than 100,000 separate runs"):
        search.tasks_in(space)


@given(spaces(), st.integers(1, 12))
def test_adaptive_chunks_of_any_size_cover_the_same_pictures(space, size):
    adaptive, index, covered = with_adaptive_chunks(space, "Frame", 60), 0, []
    while index < adaptive.count:
        count = min(size, adaptive.chunking.room_from(index))
        covered += pictures(adaptive, index, count)
        index += count
    assert sorted(covered) == sorted(it for at in range(space.count) for it in pictures(space, at))
    assert len(covered) == adaptive.count


def test_frames_are_read_as_openjd_writes_them():
    assert parse_frames("12, 40-42,-3--2,1-5:2") == [12, 40, 41, 42, -3, -2, 1, 3, 5]


@pytest.mark.parametrize("text", ["", "1,-", "5-", "1-5:0", "a", "1-999999999999"])
def test_bad_frames_are_refused(text):
    with pytest.raises(InputError, match="frames: "):
        parse_frames(text)
