"""Reading `sqi_frame`, `sqi_output` and `sqi_warning` lines."""

import pytest

from sqi.model import task_report as limits
from sqi.model.states import Outcome
from sqi.protocol.link import MAX_WORKER_FRAME_BYTES, Finished, decode_worker_frame, encode_frame
from sqi.worker.execution.runner.announcements import Announcements
from sqi.worker.link import _frames_of


def report_of(*lines, frame=None):
    announcements = Announcements(frame)
    for line in lines:
        announcements.read(line)
    return announcements.report()


def test_lines_belong_to_the_frame_before_them(tmp_path):
    (image := tmp_path / "é a.png").write_bytes(b"123")
    report = report_of(
        *[f"sqi_output: {image}\r"] * 2,
        "sqi_warning: plain [text]",
        "sqi_frame: -3",
        "sqi_warning: [blank-frame] all black",
        "sqi_warning: [No Kind] text",
        "sqi_frame:",
        "sqi_warning: [blank-frame] all black",
        f"sqi_output: {tmp_path}",
        frame=7,
    )
    outputs = [(it.frame, it.path, it.size_bytes) for it in report.outputs]
    assert outputs == [(7, str(image), 3), (None, str(tmp_path), 0)]
    assert [(it.kind, it.message, it.frames) for it in report.warnings] == [
        ("task", "plain [text]", (7,)),
        ("blank-frame", "all black", (-3, None)),
        ("task", "[No Kind] text", (-3,)),
    ]


def test_other_lines_are_no_report():
    assert (
        report_of("sqi_preview: /a", "+ echo sqi_warning: a", "sqi_warning:", "sqi_frame: 1")
        is None
    )


def test_missing_outputs_share_a_warning_and_their_frames_are_not_written(tmp_path):
    lines = [f"sqi_output: {__file__}"]
    for frame in (2, 3):
        lines += [f"sqi_frame: {frame}", lines[0], f"sqi_output: {tmp_path}/v2.{frame:04}.jp2"]
    report = report_of(*lines, frame=1)
    [warning] = report.warnings
    assert warning.message == f"the announced output {tmp_path}/v2.####.jp2 does not exist"
    assert (warning.frames, str(report.written_frames())) == ((2, 3), "1")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sqi_frame: 1.5", "'1.5' is no frame"),
        ("sqi_frame: " + "9" * 5000, "is no frame"),
        ("sqi_output:", "needs a path"),
        ("sqi_output: /" + "a" * 5000, "needs a path"),
        ("sqi_output: a.png", "is not an absolute path"),
        ("sqi_output: /a\0\udc80", "does not exist"),
        ("sqi_warning: \x1b[31m" + "a" * 5000, "aaa..."),
    ],
    ids=lambda text: ascii(text[:16]),
)
def test_bad_line_gives_one_short_printable_warning(line, expected):
    report = report_of(line)
    [warning] = report.warnings
    assert expected in warning.message
    assert warning.message.isprintable()
    assert len(warning.message) <= 1000
    assert not report.outputs


def test_flood_is_cut_to_what_the_link_carries(tmp_path):
    (image := tmp_path / ("é" * 100)).touch()
    lines = []
    for frame in range(limits.MAX_OUTPUTS + 1):
        text = "\U0001f3a5" * 900 + str(frame % 60)
        lines += [f"sqi_frame: {frame}", f"sqi_output: {image}", f"sqi_warning: {text}"]
    result = Finished("attempt", Outcome.SUCCEEDED, report=report_of(*lines))
    assert [it.kind for it in result.report.warnings].count("limit") == 2
    assert len(result.report.warnings) == limits.MAX_WARNINGS + 2
    assert len(encode_frame([result] * 5)) > MAX_WORKER_FRAME_BYTES
    frames = _frames_of([result] * 5)
    assert max(map(len, frames)) <= MAX_WORKER_FRAME_BYTES
    assert [it for frame in frames for it in decode_worker_frame(frame)] == [result] * 5
