"""Giving each check a deadline, although a call into a hung mount cannot be interrupted.

Checks run on a daemon thread, which is abandoned when it is late. While it stays blocked,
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
_MAX_TRIES = 3

_abandoned_hosts: "set[_WatchedHost]" = set()
_idle_threads: "list[_ReusedThread]" = []


def run_each(
    host: Host, calls: Sequence[Callable[[Host], T]], when_late: Callable[[str], T]
) -> list[T]:
    """Each call's result or, for one that takes too long, `when_late(reason)`."""
    results: list[T] = []
    tries = 0
    while len(results) < len(calls):
        batch = _Batch(host, calls[len(results) :], CHECK_DEADLINE_S)
        finished = batch.run()
        results += finished
        if len(results) == len(calls):
            break
        tries = 1 if finished else tries + 1
        place = batch.host.place
        blocked = place and time.monotonic() - batch.host.called_at > CHECK_DEADLINE_S / 2
        if blocked:
            _Batch(host, [partial(_look_into_each_folder, place)], _search_deadline_s()).run()
        if not blocked or tries == _MAX_TRIES:
            at = f" at {place}" if place else ""
            results.append(when_late(f"gave up{at} after its deadline of {CHECK_DEADLINE_S:g} s"))
            tries = 0
    return results


def _search_deadline_s() -> float:
    return CHECK_DEADLINE_S * _SEARCH_SHARE


def _look_into_each_folder(path: str, host: "_WatchedHost") -> None:
    """Block in the outermost folder that hangs, so that later reads below it fail at once."""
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
        # No thread survives a fork.
        if (thread := _idle_threads.pop()).is_alive():
            return thread
    return _ReusedThread()


class _Batch(Generic[T]):
    """Calls that share one thread, each with its own deadline."""

    def __init__(
        self, host: Host, calls: "Sequence[Callable[[_WatchedHost], T]]", deadline_s: float
    ) -> None:
        self.host = _WatchedHost(host)
        self._calls = calls
        self._deadline_s = deadline_s
        self._due = time.monotonic() + deadline_s
        self._results: list[T] = []
        self._done: SimpleQueue[Exception | None] = SimpleQueue()

    def run(self) -> list[T]:
        """The results up to the first call that is late."""
        _abandoned_hosts.difference_update(
            [old for old in tuple(_abandoned_hosts) if not old.place]
        )
        thread = _take_thread()
        thread.work.put(self._work)
        while (left_s := self._due - time.monotonic()) > 0:
            try:
                error = self._done.get(timeout=left_s)
            except Empty:
                continue
            _idle_threads.append(thread)
            if error:
                raise error
            return self._results
        self.host.abandoned = True
        _abandoned_hosts.add(self.host)
        thread.work.put(None)
        return self._results.copy()

    def _work(self) -> None:
        try:
            for call in self._calls:
                self._due = time.monotonic() + self._deadline_s
                self._results.append(call(self.host))
        except Exception as error:
            self._done.put(error)
        else:
            self._done.put(None)


class _WatchedHost(Host):
    """Wraps a host, and records which path or key it is reading."""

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

    def read_start(self, path: str, size_bytes: int) -> bytes:
        return self._watch(partial(self._host.read_start, size_bytes=size_bytes), path)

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
        if _abandoned_hosts and not even_if_hung:
            self._refuse_if_hung(place)
        self.called_at = time.monotonic()
        self.place = place
        try:
            return read(place)
        finally:
            self.place = ""

    def _refuse_if_hung(self, place: str) -> None:
        wanted = self.paths.normcase(self.join(place, ""))
        for other in tuple(_abandoned_hosts):
            hung = other.place
            if not hung or other.name != self.name:
                continue
            if wanted.startswith(self.paths.normcase(self.join(hung, ""))):
                raise OSError(errno.ETIMEDOUT, "No answer within the deadline; is a mount hung?")
