import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqi.errors import InputError
from sqi.integrations.presets import read_preset
from sqi.model.frames.frame_ranges import range_expression
from sqi.templates.library import model
from sqi.templates.prepare import prepare_job


@pytest.mark.parametrize(
    ("typed", "expression"),
    [
        ("1-5,3-7", "1-7"),
        ("5,5,5", "5"),
        ("10-1", "1-10"),
        ("10-1x4", "2-10:4"),
        ("1-9x2", "1-9:2"),
        ("1 2 3", "1-3"),
        ("1\u201310", "1-10"),
        (" 1 - 3;\u00a07,\n", "1-3,7"),
        ('"0001..0004"', "1-4"),
        ("1 to 9 by 4", "1-9:4"),
        ("\u22123--1", "-3--1"),
        ("1-9x2,2-10x2", "1-10"),
        ("1-90000000,5-9", "1-90000000"),
    ],
)
def test_frames_as_artists_write_them(typed, expression):
    assert range_expression(typed) == expression


@pytest.mark.parametrize("typed", ["", "all", "1-", "1.5", "1-5x0", "1-2-3", "1-900000x2,2-9"])
def test_what_is_no_range_is_refused_with_the_right_spelling(typed):
    with pytest.raises(InputError, match="; write "):
        range_expression(typed)


@given(st.lists(st.tuples(*[st.integers(-20, 20)] * 2, st.integers(1, 5)), min_size=1))
def test_openjd_reads_each_typed_frame_once(parts):
    typed = ",".join(f"{first}-{last}x{step}" for first, last, step in parts)
    frames = {
        frame
        for first, last, step in parts
        for frame in range(min(first, last), max(first, last) + 1)
        if (frame - first) % step == 0
    }
    assert list(model.IntRangeExpr.from_str(range_expression(typed))) == sorted(frames)


def test_a_template_s_frame_parameter_takes_them_and_keeps_what_openjd_accepts():
    def frames_of(typed):
        values = {"SceneFile": "/a.nk", "Frames": typed}
        job = prepare_job(read_preset("nuke-script-render"), values)
        return job.parameters["Frames"], job.steps[0].tasks.count

    assert frames_of("1-5, 3-7") == ("1-7", 7)
    assert frames_of("10-1:-3") == ("10-1:-3", 4)
    with pytest.raises(InputError, match="parameter Frames: 'ten' is no frame or range"):
        frames_of("1,ten")
