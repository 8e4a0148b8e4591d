"""One attempt's log, in the spool that the agent uploads."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from sqi.protocol.link import MAX_LOG_BYTES


class TaskLog:
    """Opens its spool at the first write, so a silent task costs no file."""

    def __init__(self, open_spool: Callable[[], BinaryIO], max_bytes: int = MAX_LOG_BYTES) -> None:
        self.write_error: OSError | None = None  # the first
        self.written_bytes = 0
        self._open_spool = open_spool
        self._max_bytes = self._remaining_bytes = max_bytes
        self._spool: BinaryIO | None = None
        self._has_no_folder = False

    @classmethod
    def opened(cls, open_spool: Callable[[], BinaryIO]) -> "TaskLog":
        log = cls(open_spool)
        log._write(b"")
        return log

    def is_deleted(self, path: str) -> bool:
        """Whether something has been written that the agent will not find."""
        if self._spool is None:
            return self._has_no_folder
        try:
            os.stat(path)
        except FileNotFoundError:
            return True
        except OSError:  # the tasks' user may not look there
            return os.fstat(self._spool.fileno()).st_nlink == 0
        return False

    def add(self, lines: str) -> None:
        """`lines` end with a line end. Those past the limit are dropped."""
        if self._remaining_bytes < 0:
            return
        content = lines.encode(errors="backslashreplace")
        if len(content) <= self._remaining_bytes:
            self._remaining_bytes -= len(content)
            self._write(content)
            return
        self._write(content[: content.rfind(b"\n", 0, self._remaining_bytes) + 1])
        self._remaining_bytes = -1
        self.note(
            f"the log reached its limit of {self._max_bytes / 2**20:g} MiB; "
            "the task goes on, but further output is dropped"
        )

    def note(self, text: str) -> None:
        """Add a line of our own, even past the limit."""
        self._write(f"sqi: {text}\n".encode(errors="backslashreplace"))

    def flush(self) -> None:
        if self._spool and not self.write_error:
            try:
                self._spool.flush()
            except OSError as error:
                self.write_error = error

    def close(self) -> None:
        if spool := self._spool:
            self._spool = None
            with suppress(OSError):
                spool.close()

    def _write(self, content: bytes) -> None:
        if self.write_error or self._has_no_folder:
            return  # rather a log that ends early than one with a gap
        try:
            self._spool = self._spool or self._open_spool()
            self.written_bytes += len(content)
            self._spool.write(content)
        except FileNotFoundError:  # no reason to fail a task whose work is sound
            self._has_no_folder = True
        except OSError as error:
            self.write_error = error
