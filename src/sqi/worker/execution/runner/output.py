"""Reads what a session's processes print: into lines, past the watchers, and to the log."""

import codecs
import io

from sqi.worker.execution.runner.announcements import Announcements
from sqi.worker.execution.runner.openjd_lines import PIECE_CHARS, ActionState, OpenjdLines
from sqi.worker.execution.runner.patterns import PatternWatch
from sqi.worker.execution.runner.redaction import MASK, Secrets
from sqi.worker.execution.runner.task_log import TaskLog

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class SessionOutput:
    """Where lines go. `log` and `announcements` are the attempt's, and `state` the action's."""

    def __init__(self, log: TaskLog, sets_secrets: bool = False) -> None:
        self.log = log
        self.announcements = Announcements()
        self.fail_watch = PatternWatch()
        self.retry_watch = PatternWatch()
        self.state = ActionState()
        self.secrets = Secrets()
        self._openjd_lines = OpenjdLines(self.secrets, sets_secrets)

    def begin_attempt(self, log: TaskLog, frame: int | None) -> None:
        self.log, self.announcements = log, Announcements(frame)
        self.retry_watch.forget()

    def needs_lines(self, text: str) -> bool:
        """Most output is of interest to nothing but the log, and goes there in blocks."""
        return (
            self.secrets.longest_chars > 0
            or self.fail_watch.is_searching
            or self.retry_watch.is_searching
            or ("_" in text and ("sqi_" in text or "openjd_" in text.lower()))
        )

    def read(self, piece: str, *, is_start: bool, is_cut: bool, is_daemon: bool) -> None:
        problem = self._openjd_lines.read(piece, self.state, is_daemon, is_cut) if is_start else ""
        text = self.secrets.hide(piece)
        self.fail_watch.read(text, is_cut)
        self.retry_watch.read(text, is_cut)
        if is_start and text.startswith("sqi_"):
            self.announcements.read(text)
        self.log.add(text + "\n")
        if problem:
            self.log.add(f"sqi: {problem}\n")  # within the limit, since each line may have one


class Stream:
    """The output of one action, and later of the daemons that it has left."""

    def __init__(self, output: SessionOutput) -> None:
        self.read_count = 0  # whether or not a line was completed
        self.is_daemon = False
        self._output = output
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._rest = ""
        self._is_mid_line = False
        self._is_in_secret = False

    def feed(self, content: bytes) -> None:
        """b"" ends the last line."""
        if self._decoder is None:
            if not content:
                return
            self._decoder = io.IncrementalNewlineDecoder(_Utf8Decoder("backslashreplace"), True)
        self.read_count += 1
        text = self._rest + self._decoder.decode(content, not content)
        if not content and (text or self._is_mid_line) and not text.endswith("\n"):
            text += "\n"
        lines, line_end, rest = text.rpartition("\n")
        if line_end:
            if self._is_mid_line or len(lines) > PIECE_CHARS or self._output.needs_lines(lines):
                for line in lines.split("\n"):
                    if (last := self._pass_pieces(line, 0)) or not self._is_mid_line:
                        self._pass_on(last, is_cut=False)
                    self._is_mid_line = self._is_in_secret = False
            else:
                self._output.log.add(lines + line_end)
        # Enough is held back to see a whole secret that begins just before a cut.
        self._rest = self._pass_pieces(rest, self._output.secrets.longest_chars)

    def _pass_pieces(self, text: str, margin_chars: int) -> str:
        """Returns the end, which is short enough."""
        while len(text) > PIECE_CHARS + margin_chars:
            cut = self._output.secrets.safe_cut(text, PIECE_CHARS)
            piece, text = text[:cut], text[cut:]
            self._pass_on(piece, is_cut=bool(text))
            self._is_in_secret |= "openjd_redacted_env" in piece
            self._is_mid_line = True
        return text

    def _pass_on(self, piece: str, is_cut: bool) -> None:
        self._output.read(
            MASK if self._is_in_secret else piece,
            is_start=not self._is_mid_line,
            is_cut=is_cut,
            is_daemon=self.is_daemon,
        )
