"""`desk` in the data directory: where the machine's users leave word for the worker.

Any local user may write here, and the worker may be root. So it follows no link, waits for no
pipe, reads one short record of a file, and writes to nothing that a user could have put here.
"""

import errno
import os
import stat
import sys
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from sqi.capabilities.idleness.reading import Report

_RECORD_BYTES = 128  # always written whole and in place, so that a reader finds no empty file
_FRESH_S = 3.0
_MAX_REPORTS = 256
_CAUTIOUS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class Pause(NamedTuple):
    until: float | None
    """In seconds since the epoch. None lasts until `sqi-worker resume`."""
    lets_finish: bool


class _StoredPause(msgspec.Struct):
    until: Annotated[float, msgspec.Meta(ge=0, le=2**34)] | None
    lets_finish: bool


class _StoredReport(msgspec.Struct):
    at: float
    seconds: Annotated[float, msgspec.Meta(ge=0)]


class Mailbox:
    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "desk"
        self.pause_file = self.folder / "pause"
        self.reports = self.folder / "idleness"

    def prepare(self) -> None:
        """Users may change what `pause` holds, but not replace it."""
        for folder, mode in ((self.folder, 0o755), (self.reports, 0o1777)):
            folder.mkdir(exist_ok=True)
            if not stat.S_ISDIR(folder.lstat().st_mode):
                raise NotADirectoryError(f"{folder} is not a folder; remove it")
            folder.chmod(mode)
        descriptor = _open(self.pause_file, os.O_WRONLY | os.O_CREAT)
        if sys.platform != "win32":
            os.fchmod(descriptor, 0o666)
        os.close(descriptor)

    def read_pause(self) -> Pause | None:
        try:
            stored = msgspec.json.decode(_read(self.pause_file)[0], type=_StoredPause)
        except ValueError:
            return None
        return Pause(stored.until, stored.lets_finish)

    def write_pause(self, pause: Pause | None) -> None:
        """Raises FileNotFoundError if no worker has used the data directory."""
        _write(self.pause_file, _StoredPause(*pause) if pause else None, os.O_WRONLY)

    def read_reports(self) -> list[Report]:
        """Only the fresh ones."""
        reports = []
        with suppress(OSError), os.scandir(self.reports) as entries:
            for entry in islice(entries, _MAX_REPORTS):
                with suppress(OSError, ValueError):
                    content, uid = _read(Path(entry.path))
                    stored = msgspec.json.decode(content, type=_StoredReport)
                    if abs(time.time() - stored.at) < _FRESH_S:
                        owner = int(entry.name) if sys.platform == "win32" else uid
                        reports.append(Report(owner, stored.seconds))
        return reports

    def write_report(self, name: str, seconds: float) -> None:
        _write(self.reports / name, _StoredReport(time.time(), seconds), os.O_WRONLY | os.O_CREAT)


def _open(path: Path, flags: int) -> int:
    if sys.platform == "win32" and path.is_symlink():
        raise OSError(errno.ELOOP, "It is a link", str(path))
    descriptor = os.open(path, flags | _CAUTIOUS, 0o644)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    return descriptor


def _read(path: Path) -> tuple[bytes, int]:
    with open(_open(path, os.O_RDONLY), "rb", buffering=0) as file:
        return file.read(_RECORD_BYTES), os.fstat(file.fileno()).st_uid


def _write(path: Path, record: msgspec.Struct | None, flags: int) -> None:
    with open(_open(path, flags), "wb", buffering=0) as file:
        file.write(msgspec.json.encode(record).ljust(_RECORD_BYTES))
