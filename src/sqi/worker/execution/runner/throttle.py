"""Back pressure for a task that prints faster than its output can be handled.

openjd-sessions empties the task's pipe into a queue without bound, and offers no view of that
queue. So the backlog is judged by this process's memory, and the task is paused until it is gone:
the same wait that a full pipe would impose.
"""

import os
import signal
import sys
from contextlib import suppress

import psutil

from sqi.worker.execution.processes import ProcessTree

_MAX_BACKLOG_BYTES = 512 * 1024  # small, since a cancel has to wait for the backlog
_MAX_DRIFT_BYTES = 64 * 1024 * 1024  # growth that is put down to the allocator, not to a backlog


class Throttle:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._paused: set[psutil.Process] = set()
        self._line_count = -1
        self._baseline_bytes = 0
        self._max_baseline_bytes = 0

    @property
    def is_pausing(self) -> bool:
        return bool(self._paused)

    def check(self, line_count: int, action_pid: int | None) -> None:
        """Call at short intervals, with the number of lines handled so far."""
        used_bytes = self._tree.root.memory_info().rss
        if self._line_count < 0:
            self._baseline_bytes = used_bytes
            self._max_baseline_bytes = used_bytes + _MAX_DRIFT_BYTES
        elif line_count == self._line_count:
            self._baseline_bytes = min(used_bytes, self._max_baseline_bytes)
            self.release()
        elif used_bytes - self._baseline_bytes > _MAX_BACKLOG_BYTES and not self._paused:
            self._pause(action_pid)
        self._line_count = line_count

    def release(self) -> None:
        for process in self._paused:
            with suppress(psutil.Error):
                process.resume()
        self._paused = set()

    def _pause(self, action_pid: int | None) -> None:
        if sys.platform != "win32" and action_pid:
            with suppress(OSError):  # at once, because listing the tree is slow during a flood
                os.killpg(action_pid, signal.SIGSTOP)
        self._paused = self._tree.members()
        for process in self._paused:
            with suppress(psutil.Error):
                process.suspend()
