import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqi.errors import InputError
from sqi.model.frames import frame_axis, parse_frames, tasks_of_frames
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
    tasks, found = tasks_of_frames(space, frame_axis(space), frames)
    rendered = [{it[2] for it in pictures(space, index)} for index in range(space.count)]
    assert list(tasks) == [index for index, own in enumerate(rendered) if own & set(frames)]
    assert found == set(frames) & set().union(*rendered)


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
