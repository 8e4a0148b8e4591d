"""Tells a failure that the worker caused from one that the task did.

An attempt that the worker hindered spends none of the task's attempts. It is `returned` if nothing
of it had started. Otherwise it is `lost`, which has a cap, since the task may be what breaks each
worker that it reaches.
"""

import errno
import math
import os
import time
from contextlib import suppress
from pathlib import Path

from sqi.formatting import file_size
from sqi.model.states import Outcome
from sqi.worker.disks import Disk

_FRESH_S = 0.02  # so that a run of very short tasks shares one measurement
_SHORTAGES = {
    getattr(errno, name)
    for name in ("ENOSPC", "EDQUOT", "EROFS", "EMFILE", "ENFILE", "EAGAIN", "ENOMEM")
}


def shortage_of(error: Exception) -> str:
    """What the worker lacks, if that is why an action could not start."""
    number = getattr(error, "errno", None)
    if number == errno.EAGAIN:
        return f"{error}; raise the limit on processes (ulimit -u)"
    # Python raises the latter for a thread that cannot start.
    return str(error) if number in _SHORTAGES or isinstance(error, RuntimeError) else ""


class Blame:
    """Call `begin` before an attempt writes, and `judge` before any clean-up."""

    def __init__(self, sessions_dir: Path, temporary_root: Path) -> None:
        self._sessions_dir = sessions_dir
        self._folders = sessions_dir.parent, temporary_root
        self._disks: list[Disk] = []
        self._measured_at = -math.inf

    def begin(self) -> None:
        if (now := time.monotonic()) - self._measured_at > _FRESH_S:
            self._disks, self._measured_at = [Disk(folder) for folder in self._folders], now

    def judge(
        self,
        cause: str,
        *,
        is_hindered: bool,
        has_started: bool,
        temporary_dir: Path,
        log_bytes: int,
    ) -> tuple[Outcome, str] | None:
        """The outcome and cause of a failed attempt, or None if the worker was in order."""
        excused = Outcome.LOST if has_started else Outcome.RETURNED
        if not self._sessions_dir.is_dir():
            return excused, f"the worker's folder {self._sessions_dir} was deleted ({cause})"
        for before in self._disks:
            if not Disk(before.folder).is_full:
                continue
            own_bytes = _bytes_on(before, temporary_dir) + _bytes_on(
                before, self._sessions_dir, log_bytes
            )
            if has_started and not before.is_full and own_bytes > before.free_bytes / 2:
                size = file_size(own_bytes)
                return Outcome.FAILED, f"the task filled the worker's disk with {size} ({cause})"
            return excused, f"{before.complaint} ({cause})"
        return (excused, cause) if is_hindered else None


def _bytes_on(disk: Disk, folder: Path, more_bytes: int = 0) -> int:
    """The size of the folder's files and `more_bytes`, or 0 if it is on another disk."""
    total = 0
    with suppress(OSError, RecursionError):
        if folder.stat().st_dev == disk.folder.stat().st_dev:
            total = more_bytes
            for parent, _, names in os.walk(folder):
                for name in names:
                    with suppress(OSError):
                        total += os.lstat(os.path.join(parent, name)).st_size
    return total
