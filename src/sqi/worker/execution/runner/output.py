"""Turns the library's log records into a task's log: its output and errors, and nothing else."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from openjd.sessions import LOG, LogContent

from sqi.protocol.link import MAX_LOG_BYTES
from sqi.worker.execution.runner.announcements import Announcements
from sqi.worker.execution.runner.library_logger import LibraryLogger
from sqi.worker.execution.runner.patterns import PatternWatch
from sqi.worker.execution.runner.redaction import Secrets

_STARTED = re.compile(r"Command started as pid: (\d+)")
_GAVE_UP = "Error running subprocess: "
# On Windows a helper program gives the notice, and the library logs what it prints as the task's.
_SENDING_NOTICE = "INTERRUPT: Sending CTRL_BREAK_EVENT"
_NOTICE_FAILED = "Failed to send signal 'CTRL_BREAK_EVENT'"


_UNWANTED_CONTENT = {
    None,
    LogContent.BANNER,
    LogContent.BANNER | LogContent.COMMAND_OUTPUT,
    LogContent.PARAMETER_INFO,
    LogContent.FILE_PATH | LogContent.PROCESS_CONTROL,
}


def _is_wanted(content: LogContent | None) -> bool:
    return content not in _UNWANTED_CONTENT or LOG.level == logging.DEBUG


class SessionOutput(logging.Handler):
    """Records arrive here redacted by the session's filter, and `secrets` hides what it missed."""

    def __init__(
        self,
        max_log_bytes: int = MAX_LOG_BYTES,
        open_spool: Callable[[Path], BinaryIO] = lambda path: path.open("ab"),
    ) -> None:
        super().__init__()
        self.write_error: OSError | None = None  # the first for this spool
        self.written_bytes = 0  # to this spool
        self.line_count = 0
        self.read_count = 0  # from the actions' pipes, whether or not a line was completed
        self.last_line = ""
        self.last_error = ""
        self.library_error = ""  # with which the library gave up an action that had started
        self.action_pid: int | None = None  # the library reveals it only in a log record
        self.on_started: Callable[[int], None] = lambda _pid: None  # in the library's thread
        self.on_next_line: Callable[[], None] | None = None
        self.fail_watch = PatternWatch()
        self.retry_watch = PatternWatch()
        self.announcements = Announcements()
        self.secrets = Secrets()
        LOG.addFilter(self.secrets)
        if isinstance(LOG, LibraryLogger):
            LOG.is_wanted = _is_wanted
        self._max_log_bytes = max_log_bytes
        self._open_spool = open_spool
        self._notice_threads: set[int | None] = set()
        self._is_mid_line = False
        self._remaining_bytes = 0
        self._spool: BinaryIO | None = None

    @contextmanager
    def spooling_to(self, path: Path) -> Iterator[None]:
        self.write_error, self.written_bytes = None, 0
        try:
            self._spool = self._open_spool(path)
        except OSError as error:
            self.write_error = error
        self._remaining_bytes = self._max_log_bytes
        if LOG.level != logging.INFO:  # setting it clears every logger's cache
            LOG.setLevel(logging.INFO)
        LOG.propagate = False
        LOG.addHandler(self)
        try:
            yield
        finally:
            LOG.removeHandler(self)
            spool, self._spool = self._spool, None
            if spool:
                with suppress(OSError):
                    spool.close()

    def begin_action(self) -> None:
        self.action_pid = None
        self._notice_threads.clear()
        self.last_line = self.last_error = self.library_error = ""
        self.fail_watch.forget()
        self.retry_watch.end_line()
        self._is_mid_line = False

    def on_read(self) -> None:
        self.read_count += 1

    def emit(self, record: logging.LogRecord) -> None:
        content = getattr(record, "openjd_log_content", None) or LogContent(0)
        text = record.getMessage()
        started = _STARTED.fullmatch(text) if content is not LogContent.COMMAND_OUTPUT else None
        text = self.secrets.hide(text)
        if LOG.level > logging.INFO:
            # openjd_session_runtime_loglevel would otherwise silence the task's own output.
            LOG.setLevel(logging.INFO)
        if content is LogContent.PROCESS_CONTROL and text.startswith(_SENDING_NOTICE):
            self._notice_threads.add(record.thread)
        if record.thread in self._notice_threads:
            if content is LogContent.COMMAND_OUTPUT:
                return
            if text.startswith(_NOTICE_FAILED):
                self.note("the system refused to send the task its notice (Ctrl-Break)")
                return
        if content is LogContent.COMMAND_OUTPUT:
            self.line_count += 1
            if wake := self.on_next_line:
                self.on_next_line = None
                wake()
            self.last_line = text
            if record.levelno == logging.INFO:  # higher levels are the library's own messages
                is_cut = getattr(record, "is_cut", False)
                self.fail_watch.read(text, is_cut)
                self.retry_watch.read(text, is_cut)
                if text.startswith("sqi_") and not self._is_mid_line:
                    self.announcements.read(text)
                self._is_mid_line = is_cut
        elif self.action_pid is None and started:
            self.action_pid = int(started[1])
            self.on_started(self.action_pid)
            return
        elif LogContent.EXCEPTION_INFO in content or record.levelno >= logging.ERROR:
            self.last_error = text.removeprefix("openjd_fail: ")
            if text.startswith(_GAVE_UP):
                self.library_error = text.removeprefix(_GAVE_UP)
        elif LOG.level != logging.DEBUG:
            return
        if self.write_error:  # rather a log that ends early than one with a gap
            return
        line = f"{text}\n".encode(errors="backslashreplace")
        if len(line) <= self._remaining_bytes:
            self._remaining_bytes -= len(line)
            self._write(line)
        elif self._remaining_bytes >= 0:
            self._remaining_bytes = -1
            self.note(
                f"the log reached its limit of {self._max_log_bytes / 2**20:g} MiB; "
                "the task goes on, but further output is dropped"
            )

    def note(self, text: str) -> None:
        """Add a line of our own, even past the limit."""
        self._write(f"sqi: {text}\n".encode(errors="backslashreplace"))

    def redact(self, text: str, session_id: str) -> str:
        """Hide secrets in text that reached us by the session's callback, which is not redacted."""
        # The prefix keeps the filter from taking the text for a command.
        record = logging.makeLogRecord({"msg": f"> {text}", "session_id": session_id})
        LOG.filter(record)
        return self.secrets.hide(record.getMessage().removeprefix("> "))

    def flush(self) -> None:
        if spool := self._spool:
            self._try(spool.flush)

    def _write(self, line: bytes) -> None:
        if spool := self._spool:
            self.written_bytes += len(line)
            self._try(spool.write, line)

    def _try(self, operation: Callable[..., object], *arguments: bytes) -> None:
        try:
            operation(*arguments)
        except OSError as error:
            self.write_error = self.write_error or error
        except ValueError:  # another thread has just closed the spool
            return
