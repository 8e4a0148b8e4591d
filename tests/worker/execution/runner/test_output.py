"""What becomes of the bytes that an action prints."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqi.worker.execution.runner.openjd_lines import ActionState
from sqi.worker.execution.runner.output import PIECE_CHARS, SessionOutput, Stream
from sqi.worker.execution.runner.task_log import TaskLog


class Printer:
    def __init__(self, is_environment=True, **limit):
        self.spool, self.changes = io.BytesIO(), {}
        self.output = SessionOutput(TaskLog(lambda: self.spool, **limit), sets_secrets=True)
        self.state = self.output.state = ActionState(self.changes.__setitem__, is_environment)
        self.stream = Stream(self.output)

    def print(self, *reads):
        for content in (*reads, b""):
            self.stream.feed(content.encode() if isinstance(content, str) else content)
        return self.spool.getvalue().decode()


PARTS = [b"\r", b"\n", b"a", "é場".encode(), b"\xff", b"\0", b"sqi_frame: 1", b"openjd_status: x"]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PARTS)).map(b"".join), st.integers(1, 9))
def test_the_log_does_not_depend_on_where_reads_end(content, size):
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8", "backslashreplace")
    reads = [content[start : start + size] for start in range(0, len(content), size)]
    assert Printer().print(*reads) == "".join(line.removesuffix("\n") + "\n" for line in text)


@pytest.mark.parametrize("length", [PIECE_CHARS, PIECE_CHARS + 1, 2 * PIECE_CHARS])
def test_a_long_line_is_shown_in_pieces(length):
    *pieces, last = Printer().print("x" * 50_000, "x" * (length - 50_000), "\nend").splitlines()
    assert (len(pieces[0]), "".join(pieces), last) == (PIECE_CHARS, "x" * length, "end")
    assert all(pieces)


@pytest.mark.parametrize("before_cut", range(8))
@pytest.mark.parametrize("in_first_read", [0, 3, 7])
def test_a_secret_is_never_cut_in_two(before_cut, in_first_read):
    start = "openjd_redacted_env: KEY=ZQZQZQ7\n" + "x" * (PIECE_CHARS - before_cut)
    log = Printer().print(start + "ZQZQZQ7"[:in_first_read], "ZQZQZQ7"[in_first_read:] + "y")
    assert not set(log) & set("ZQ7")
    assert log.replace("\n", "").endswith("x********y")


def test_the_rest_of_an_overlong_declaration_is_hidden():
    assert "Z" not in Printer().print("openjd_redacted_env: KEY=" + "a" * PIECE_CHARS + "Z\n")


def test_the_short_lines_of_a_secret_with_carriage_returns_are_hidden():
    declaration = 'openjd_redacted_env: "KEY=Z1\\rZ2\\r\\nZ3"\n'
    assert "Z" not in Printer().print(declaration, "<Z1\rZ2\r\nZ3>")


def test_secrets_that_overlap_are_hidden_together():
    declarations = "openjd_redacted_env: A=abcd\nopenjd_redacted_env: B=cdef\n"
    assert Printer().print(declarations, "<abcdef>").endswith("\n<********>\n")


def test_the_middle_of_a_long_line_is_no_command():
    printer = Printer()
    printer.print("x" * PIECE_CHARS + "openjd_env: A=b\n")
    assert not printer.changes


@pytest.mark.parametrize(
    "line", ["openjd_env: A", "openjd_env:A=b", " OPENJD_ENV: A=b", "openjd_unset_env: A=b"]
)
def test_a_malformed_change_is_a_fault_of_an_action_but_not_of_a_daemon(line):
    action, daemon = Printer(), Printer()
    daemon.stream.is_daemon = True
    action.print(line)
    daemon.print(line, "\nopenjd_env: A=b")
    assert action.state.fault.endswith(line)
    assert (action.changes, daemon.changes, daemon.state.fault) == ({}, {}, "")


@pytest.mark.parametrize(
    ("text", "fix"),
    [("A=x\0y", "no NUL"), (r'"A=\ud800"', "is text"), ("A=" + "x" * PIECE_CHARS, "64,000")],
    ids=["nul", "surrogate", "long"],
)
def test_a_value_that_cannot_be_set_as_printed_is_a_fault(text, fix):
    printer = Printer()
    printer.print(f"openjd_env: {text}\n")
    assert fix in printer.state.fault
    assert not printer.changes


@pytest.mark.parametrize("text", ["101", "-1", "nan", "half"])
def test_progress_that_is_no_percentage_is_ignored_with_a_note(text):
    printer = Printer()
    assert "sqi: " in printer.print(f"openjd_progress: 5\nopenjd_progress: {text}")
    assert printer.state.percent == 5


def test_log_stops_at_its_limit_and_says_so_once():
    printer = Printer(max_bytes=2**20)
    printer.print(*[("x" * 1023 + "\n") * 50] * 40)
    printer.output.log.note("timed out")
    *kept, limit, last = printer.print().splitlines()
    assert kept == ["x" * 1023] * 1024
    assert limit.startswith("sqi: the log reached its limit of 1 MiB")
    assert last == "sqi: timed out"
