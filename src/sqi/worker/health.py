"""Whether this worker can run tasks. It mends what it can, and otherwise says what is wrong."""

import asyncio
import errno
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

from sqi.backoff import backoff_s
from sqi.errors import InputError
from sqi.protocol.link import MAX_PROBLEM_CHARS
from sqi.worker.data_dir import DataDir
from sqi.worker.disks import Disk

logger = logging.getLogger(__name__)

_CHECK_INTERVAL_S = 2.0
# The checks cannot see every cause, so trouble that keeps returning earns a longer pause.
_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 60.0
_TRIAL_TIMEOUT_S = 60.0
_SPARE_DESCRIPTOR_COUNT = 12  # what a new runner and its spool take


class Health:
    def __init__(
        self, data_dir: DataDir, temporary_root: Path, on_change: Callable[[], None]
    ) -> None:
        self.problem = ""  # why the worker takes no tasks
        self.incident_count = 0  # with those that were mended at once
        self.last_incident = ""
        self._data_dir = data_dir
        self._on_change = on_change
        self._has_problem = asyncio.Event()
        self._checked_at = 0.0
        self._disk_folders = tuple(
            dict.fromkeys([data_dir.path, data_dir.work_dir, temporary_root])
        )
        self._pause_count = 0  # since a task last succeeded

    def check(self, *, is_thorough: bool = False, unless_within_s: float = 0) -> None:
        """Cheap enough for every task, unless it is thorough. Only `watch` clears a problem."""
        now = time.monotonic()
        if not self.problem and now - self._checked_at >= unless_within_s:
            self._checked_at = now
            self._set_problem(self._find_problem(is_thorough))

    def report(self, cause: str) -> None:
        """A task has met trouble of the worker's."""
        self.check(is_thorough=True)
        self._set_problem(self.problem or cause)

    def on_success(self) -> None:
        self._pause_count = 0

    async def watch(self) -> NoReturn:
        while True:
            while not self.problem:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_problem.wait(), _CHECK_INTERVAL_S)
                self.check()
            await asyncio.sleep(backoff_s(self._pause_count, _FIRST_PAUSE_S, _LONGEST_PAUSE_S))
            while problem := self._find_problem(True) or await _try_process():
                self._pause_count = 0  # the cause is in sight, so its end will be too
                self._set_problem(problem)
                await asyncio.sleep(_CHECK_INTERVAL_S)
            self._pause_count += 1
            self._set_problem("")

    def _set_problem(self, problem: str) -> None:
        problem = problem.encode(errors="backslashreplace").decode()[:MAX_PROBLEM_CHARS]
        if problem == self.problem:
            return
        self.problem = problem
        if problem:
            logger.warning("taking no tasks for now: %s", problem)
            self._note_incident(problem)
            self._has_problem.set()
        else:
            logger.info("taking tasks again")
            self._has_problem.clear()
        self._on_change()

    def _note_incident(self, cause: str) -> None:
        self.incident_count += 1
        self.last_incident = cause

    def _find_problem(self, is_thorough: bool) -> str:
        path, folders = self._data_dir.path, self._data_dir.written_folders
        try:
            if self._data_dir.restore():
                logger.warning("folders in %s were deleted; made them again", path)
                self._note_incident(f"the worker's folders in {path} were deleted")
            for folder in self._disk_folders:
                if (disk := Disk(folder)).is_full:
                    return disk.complaint
            if is_thorough:
                _try_descriptors()
            for folder in folders:
                if is_thorough or not os.access(folder, os.W_OK):
                    _try_writing(folder)
        except InputError as error:
            return str(error)
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                return "the worker has too many open files; raise its limit (ulimit -n)"
            return (
                f"the worker cannot write in {path}: {error.strerror or error}; "
                "check the folder's permissions and its disk"
            )
        return ""


def _try_descriptors() -> None:
    with ExitStack() as files:
        for _ in range(_SPARE_DESCRIPTOR_COUNT):
            files.enter_context(open(os.devnull, "rb", buffering=0))


def _try_writing(folder: Path) -> None:
    trial = folder / "write-trial"
    try:
        trial.write_bytes(bytes(8192))  # too much to be stored in the folder's own entry
    finally:
        with suppress(OSError):
            trial.unlink()


async def _try_process() -> str:
    try:
        await asyncio.to_thread(
            subprocess.run,
            [sys.executable, "-I", "-S", "-c", ""],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_TIMEOUT_S,
            check=True,
        )
    except (OSError, RuntimeError, subprocess.SubprocessError) as error:
        return f"the worker cannot start a process: {error}; check its limits and its memory"
    return ""
