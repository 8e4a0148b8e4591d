"""A worker's data directory: the lock that one process holds, and making it again if it is lost."""

import hashlib
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from sqi.errors import InputError
from sqi.worker.execution.task_environment import provide_python
from sqi.worker.execution.task_user import TaskUser, make_work_dir, prepare_work_dir
from sqi.worker.folders import remove_folder
from sqi.worker.identity import Identity, unusable_data_dir
from sqi.worker.journal import Journal


class DataDir:
    def __init__(self, path: Path, user: TaskUser | None, locks: ExitStack) -> None:
        self.path = path
        self._user = user
        self._locks = locks
        self._lock_path = path / "worker.lock"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock()
        self.work_dir = prepare_work_dir(path, user)
        self.identity = Identity(path)
        self.journal = Journal(path)
        locks.callback(self.journal.close)
        self.written_folders = (self.journal.folder, self.work_dir / "sessions")
        self._make_work_dir()

    def restore(self) -> bool:
        """Make again whatever was deleted, and say whether a task may have needed it.

        Raises OSError, or InputError if another worker has taken the directory.
        """
        if not self._is_locked():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._user:
                make_work_dir(self.path)
            self._lock()
        self.identity.restore()
        if all(map(Path.is_dir, (*self.written_folders, *self._python_folders))):
            return False
        self.journal.make_folder()
        self._make_work_dir()
        return True

    def _make_work_dir(self) -> None:
        sessions = self.work_dir / "sessions"
        if self._user:
            make_work_dir(self.work_dir)
            make_work_dir(sessions)
        else:
            sessions.mkdir(exist_ok=True)
        self._python_folders = list(map(Path, provide_python(self.work_dir / "bin")[1:]))

    def _lock(self) -> None:
        lock = filelock.FileLock(self._lock_path, mode=0o600)
        try:
            self._locks.enter_context(lock.acquire(blocking=False))
        except filelock.Timeout:
            raise InputError(
                f"another worker is already running on the data directory {self.path}. "
                "Stop it, or give this one its own with --data-dir."
            ) from None
        self._locked_file = self._lock_path.stat()
        # Not stored, so that a copy of the directory has another.
        place = f"{socket.gethostname()}\0{self.path}\0{self.path.stat().st_ino}"
        self.id = hashlib.sha256(place.encode(errors="replace")).hexdigest()[:32]

    def _is_locked(self) -> bool:
        try:
            return os.path.samestat(self._lock_path.stat(), self._locked_file)
        except FileNotFoundError:
            return False


@contextmanager
def hold_data_dir(path: Path, user: TaskUser | None) -> Iterator[DataDir]:
    with ExitStack() as locks:
        try:
            data_dir = DataDir(path, user, locks)
        except OSError as error:
            raise unusable_data_dir(path, error) from None
        yield data_dir


@contextmanager
def temporary_data_dir() -> Iterator[Path]:
    try:
        data_dir = Path(tempfile.mkdtemp(prefix="sqi-worker-"))
    except OSError as error:
        raise unusable_data_dir(Path("in the temporary folder"), error) from None
    try:
        yield data_dir
    finally:
        remove_folder(data_dir)
