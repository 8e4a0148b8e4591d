"""Giving each check a deadline, although a call into a hung mount cannot be interrupted.

Checks run on a daemon thread, which is left behind when it is late. While it stays blocked,
reading the same place fails at once, so later checks and scans add neither delay nor threads.
"""

import errno
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from sqi.capabilities.host import Host

T = TypeVar("T")
R = TypeVar("R")

CHECK_DEADLINE_S = 5.0
# Finding out which folder hangs may take this share of a deadline more.
_SEARCH_SHARE = 0.2
# A check starts again after a hang, to find what is elsewhere.
_MAX_ATTEMPTS = 3

_left_behind: "set[_WatchedHost]" = set()
_idle_threads: "list[_ReusedThread]" = []


def run_each(
    host: Host, jobs: Sequence[Callable[[Host], T]], when_late: Callable[[str], T]
) -> list[T]:
    """Each job's result or, for one that takes too long, `when_late(reason)`."""
    results: list[T] = []
    attempts = 0
    while len(results) < len(jobs):
        batch = _Batch(host, jobs[len(results) :], CHECK_DEADLINE_S)
        finished = batch.run()
        results += finished
        if len(results) == len(jobs):
            break
        attempts = 1 if finished else attempts + 1
        place = batch.host.place
        blocked = place and time.monotonic() - batch.host.called_at > CHECK_DEADLINE_S / 2
        if blocked:
            _Batch(host, [partial(_look_into_each_folder, place)], _search_deadline_s()).run()
        if not blocked or attempts == _MAX_ATTEMPTS:
            at = f" at {place}" if place else ""
            results.append(when_late(f"gave up{at} after its deadline of {CHECK_DEADLINE_S:g} s"))
            attempts = 0
    return results


def _search_deadline_s() -> float:
    return CHECK_DEADLINE_S * _SEARCH_SHARE


def _look_into_each_folder(path: str, host: "_WatchedHost") -> None:
    """Block in the outermost folder that hangs, which then stands for everything in it."""
    folders = [path]
    while (parent := host.paths.dirname(folders[0])) not in ("", folders[0]):
        folders.insert(0, parent)
    for folder in folders:
        with suppress(OSError):
            host.look_into(folder)


class _AbandonedError(Exception):
    """Ends a thread whose answer nobody waits for any longer."""


class _ReusedThread(threading.Thread):
    """Starting a thread costs more than most detectors do."""

    def __init__(self) -> None:
        super().__init__(name="detection", daemon=True)
        self.work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.start()

    def run(self) -> None:
        while work := self.work.get():
            work()


def _take_thread() -> _ReusedThread:
    with suppress(IndexError):
        # None survives a fork.
        if (thread := _idle_threads.pop()).is_alive():
            return thread
    return _ReusedThread()


class _Batch(Generic[T]):
    """Jobs that go to a thread together, each with its own deadline."""

    def __init__(
        self, host: Host, jobs: "Sequence[Callable[[_WatchedHost], T]]", deadline_s: float
    ) -> None:
        self.host = _WatchedHost(host)
        self._jobs = jobs
        self._deadline_s = deadline_s
        self._due = time.monotonic() + deadline_s
        self._results: list[T] = []
        self._ending: SimpleQueue[Exception | None] = SimpleQueue()

    def run(self) -> list[T]:
        """The results up to the first job that is late."""
        _left_behind.difference_update([old for old in tuple(_left_behind) if not old.place])
        thread = _take_thread()
        thread.work.put(self._work)
        while (left_s := self._due - time.monotonic()) > 0:
            try:
                error = self._ending.get(timeout=left_s)
            except Empty:
                continue
            _idle_threads.append(thread)
            if error:
                raise error
            return self._results
        self.host.abandoned = True
        _left_behind.add(self.host)
        thread.work.put(None)
        return self._results.copy()

    def _work(self) -> None:
        try:
            for job in self._jobs:
                self._due = time.monotonic() + self._deadline_s
                self._results.append(job(self.host))
        except Exception as error:
            self._ending.put(error)
        else:
            self._ending.put(None)


class _WatchedHost(Host):
    """Another host, with a note of the place that it is reading."""

    def __init__(self, host: Host) -> None:
        super().__init__(host.system, {})
        self.name = host.name
        self.is_running = host.is_running
        self.place = ""
        self.called_at = 0.0
        self.abandoned = False
        self._host = host

    def getenv(self, name: str) -> str | None:
        return self._host.getenv(name)

    def local_path(self, path: str) -> str:
        return self._watch(self._host.local_path, path)

    def resolve(self, path: str) -> str:
        return self._watch(self._host.resolve, path)

    def stat(self, path: str) -> os.stat_result:
        return self._watch(self._host.stat, path)

    def list_dir(self, path: str) -> list[str]:
        return self._watch(self._host.list_dir, path)

    def is_link(self, path: str) -> bool:
        return self._watch(self._host.is_link, path)

    def read_bytes(self, path: str) -> bytes:
        return self._watch(self._host.read_bytes, path)

    def is_executable(self, path: str) -> bool:
        return self._watch(self._host.is_executable, path)

    def registry_key_exists(self, key: str) -> bool:
        return self._watch(self._host.registry_key_exists, key)

    def registry_subkeys(self, key: str) -> list[str]:
        return self._watch(self._host.registry_subkeys, key)

    def registry_values(self, key: str) -> dict[str, object]:
        return self._watch(self._host.registry_values, key)

    def look_into(self, folder: str) -> None:
        # No cache knows this name, so the file server itself has to answer.
        unknown = self.join(folder, f".sqi-{time.monotonic_ns()}")
        self._watch(lambda _: self._host.stat(unknown), folder, even_if_hung=True)

    def _watch(self, read: Callable[[str], R], place: str, even_if_hung: bool = False) -> R:
        if self.abandoned:
            raise _AbandonedError
        if _left_behind and not even_if_hung:
            self._refuse_if_hung(place)
        self.called_at = time.monotonic()
        self.place = place
        try:
            return read(place)
        finally:
            self.place = ""

    def _refuse_if_hung(self, place: str) -> None:
        wanted = self.paths.normcase(self.join(place, ""))
        for other in tuple(_left_behind):
            hung = other.place
            if not hung or other.name != self.name:
                continue
            if wanted.startswith(self.paths.normcase(self.join(hung, ""))):
                raise OSError(errno.ETIMEDOUT, "No answer within the deadline; is a mount hung?")
