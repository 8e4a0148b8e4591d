"""Copies of a job's files. Each running task has one to itself, and leaves it to the next."""

import os
import stat
import sys
import threading
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sqi.files.disk_room import disk_room_bytes
from sqi.files.folder import Folder
from sqi.model.files.manifest import Chunk, Manifest
from sqi.model.files.paths import Parts
from sqi.model.paths import PathRule
from sqi.worker.execution.task_user import TaskUser, make_work_dir
from sqi.worker.files.cache import ChunkCache
from sqi.worker.folders import remove_folder

_IDLE_LIFETIME_S = 300.0
_NEXT_TASK_S = 3.0  # for so long even a copy that is larger than the cache stays

Stamp = tuple[int, ...]


def stamp_in_copy(status: os.stat_result) -> Stamp:
    # Linking a read-only file into another copy changes its ctime.
    changed_ns = status.st_ctime_ns if status.st_mode & stat.S_IWUSR else 0
    return status.st_size, status.st_mtime_ns, changed_ns, status.st_ino, status.st_mode


class Placed(NamedTuple):
    """An input, as the worker has put it there."""

    chunks: tuple[Chunk, ...]
    target: str = ""  # of a link to a storage location
    target_stamp: str = ""


@dataclass(eq=False)
class JobFiles:
    """What the copies of one job share."""

    manifest: Manifest | None = None
    copies: list["Copy"] = field(default_factory=list)  # the one that was freed last is last
    fetching: threading.Lock = field(default_factory=threading.Lock)
    status: str = ""  # of the task that holds that lock


@dataclass(eq=False)
class Copy:
    job: JobFiles
    folder: Folder
    inputs: dict[Parts, Placed] = field(default_factory=dict)
    stamps: dict[Parts, Stamp] = field(default_factory=dict)  # of every file, when last seen
    locations: list[PathRule] = field(default_factory=list)  # those that this worker has
    step_id: str = ""  # while a session of that step may go on
    of_session: set[Parts] = field(default_factory=set)  # what its environments may have written
    last_attempt_id: str = ""
    idle_since_s: float | None = None

    @property
    def size_bytes(self) -> int:
        return sum(it[0] for it in list(self.stamps.values()))


class Copies:
    """`take` and `release` are quick. The other methods work on the disk."""

    def __init__(self, root: Path, cache: ChunkCache, user: TaskUser | None) -> None:
        self.cache = cache
        # Root writes to read-only files too, and would spoil one that two copies share.
        self.may_share_files = sys.platform != "win32" and (bool(user) or os.geteuid() != 0)
        self._root = root
        self._owner = (user.uid, user.gid) if user else None
        self._jobs: dict[str, JobFiles] = {}
        self._lock = threading.Lock()
        self._removing = threading.Lock()

    def take(self, job_id: str) -> Copy:
        with self._lock:
            job = self._jobs.setdefault(job_id, JobFiles())
            copy = next((it for it in reversed(job.copies) if it.idle_since_s is not None), None)
            if copy is None:
                copy = Copy(job, Folder(self._root / uuid.uuid4().hex[:12], self._owner))
                job.copies.append(copy)
            copy.idle_since_s = None
        return copy

    def release(self, copy: Copy) -> None:
        with self._lock:
            copy.job.copies.remove(copy)
            copy.job.copies.append(copy)
            copy.idle_since_s = time.monotonic()

    def create(self, copy: Copy) -> None:
        if self._owner:
            make_work_dir(self._root)
        else:
            self._root.mkdir(mode=0o700, exist_ok=True)
        if not copy.folder.root.is_dir():
            copy.folder.root.mkdir(mode=0o700)
            if self._owner and sys.platform != "win32":
                os.chown(copy.folder.root, *self._owner)

    def make_room(self, size_bytes: int) -> int:
        """The room that there is then, which may be less."""
        self.cache.shrink_to(self.cache.limit_bytes)
        if self._is_over_limit(size_bytes) or disk_room_bytes(self._root) < size_bytes:
            self.remove_idle(0)
        lacking_bytes = size_bytes - disk_room_bytes(self._root)
        if 0 < lacking_bytes <= self.cache.size_bytes:
            self.cache.shrink_to(self.cache.size_bytes - lacking_bytes)
        return disk_room_bytes(self._root)

    def tidy(self) -> bool:
        """Whether idle copies are left, for a later call."""
        self.remove_idle(_NEXT_TASK_S if self._is_over_limit() else _IDLE_LIFETIME_S)
        return bool(self._idle())

    def remove_idle(self, idle_s: float) -> None:
        """Also whatever an earlier run of the worker has left."""
        with self._removing:  # so that the room is there once this returns
            found = list(self._root.glob("*"))
            with self._lock:
                idle_before_s = time.monotonic() - idle_s
                for job_id, job in list(self._jobs.items()):
                    job.copies = [it for it in job.copies if not _is_idle(it, idle_before_s)]
                    if not job.copies:
                        del self._jobs[job_id]
                kept = {it.folder.root for it in self._all()}
            for path in found:
                if path not in kept:
                    remove_folder(path)

    def _is_over_limit(self, more_bytes: int = 0) -> bool:
        idle_bytes = sum(it.size_bytes for it in self._idle())
        return self.cache.size_bytes + idle_bytes + more_bytes > self.cache.limit_bytes

    def _idle(self) -> list[Copy]:
        with self._lock:
            return [it for it in self._all() if it.idle_since_s is not None]

    def _all(self) -> Iterable[Copy]:
        return (copy for job in self._jobs.values() for copy in job.copies)


def _is_idle(copy: Copy, before_s: float) -> bool:
    return copy.idle_since_s is not None and copy.idle_since_s <= before_s
