import pytest
from hypothesis import given
from hypothesis import strategies as st
from openjd.model import IntRangeExpr

from sqi.model.task_space import Axis, ContiguousChunks, Listed, NoncontiguousChunks, Numbers, Run


@st.composite
def numbers(draw):
    runs, first = [], 1
    shapes = st.tuples(st.integers(1, 12), st.integers(1, 3), st.integers(1, 3))
    for count, step, gap in draw(st.lists(shapes, min_size=1, max_size=4)):
        runs.append(Run(first, count, step))
        first = runs[-1].numbers[-1] + gap
    return Numbers(tuple(runs))


@pytest.mark.parametrize("kind", [ContiguousChunks, NoncontiguousChunks])
@given(frames=numbers(), size=st.integers(1, 7), stride=st.integers(1, 3))
def test_a_chunk_counts_the_frames_that_its_text_names(kind, frames, size, stride):
    chunks = kind(frames, size)
    axis = Axis("Frame", "CHUNK[INT]", chunks, stride)
    named = [len(IntRangeExpr.from_str(chunks.text(index))) for index in range(chunks.count)]
    expected = [count for count in named for _ in range(stride)] * 2
    assert [axis.frame_count(index) for index in range(len(expected))] == expected


@pytest.mark.parametrize("values", [Listed(("1-5", "b")), Numbers((Run(1, 9),))])
def test_a_task_without_chunks_is_one_frame(values):
    assert Axis("Frame", "INT", values).frame_count(0) == 1
