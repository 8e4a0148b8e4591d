"""The files that a session writes for its actions."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sqi.worker.execution.runner.scripts.expressions import FormatString, Scope

_BINARY = getattr(os, "O_BINARY", 0)
# A task may have put a link or a named pipe in the file's place.
_READ = os.O_RDONLY | _BINARY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
_LINE_ENDS = {"AUTO": os.linesep, "LF": "\n", "CRLF": "\r\n"}


class EmbeddedFile:
    def __init__(self, definition: Mapping[str, Any], folder: str, prefix: str) -> None:
        """`prefix` keeps apart files with no file name, whose names may be cut or lose case."""
        self.name: str = definition["name"]
        filename = definition.get("filename") or f"{prefix}-{self.name}"[:200]
        if filename in (os.curdir, os.pardir) or os.path.basename(filename) != filename:
            raise ValueError(
                f"the filename {filename!r} of embedded file {self.name} names a folder; "
                "give only a file's name"
            )
        self.path = os.path.join(folder, filename)
        self._data = FormatString(definition["data"])
        self._line_end = _LINE_ENDS[definition.get("endOfLine") or "AUTO"]
        self._mode = 0o700 if definition.get("runnable") else 0o600

    def write(self, scope: Scope) -> None:
        text = self._data.text(scope).replace("\r\n", "\n").replace("\n", self._line_end)
        provide_file(self.path, text.encode(errors="surrogateescape"), self._mode)


def provide_file(path: str, content: bytes, mode: int = 0o600) -> None:
    """Write the file unless it is already so. Any action may have changed or removed it."""
    with suppress(OSError):
        if _holds(path, content, mode):
            return
    with suppress(FileNotFoundError):
        os.unlink(path)  # a daemon that is reading the old one keeps it
    try:
        descriptor = os.open(path, _CREATE, mode)
    except FileNotFoundError:
        os.mkdir(os.path.dirname(path), 0o700)
        descriptor = os.open(path, _CREATE, mode)
    with open(descriptor, "wb") as file:
        file.write(content)


def _holds(path: str, content: bytes, mode: int) -> bool:
    descriptor = os.open(path, _READ)
    try:
        has_mode = os.name == "nt" or os.fstat(descriptor).st_mode == stat.S_IFREG | mode
        return has_mode and os.read(descriptor, len(content) + 1) == content
    finally:
        os.close(descriptor)
