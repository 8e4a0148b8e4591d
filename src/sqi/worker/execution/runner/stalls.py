"""Noticing that an action has stopped printing."""

import io
import subprocess
import time
from collections.abc import Callable
from typing import Any

from openjd.sessions import _subprocess as library_subprocess

# Checks come several times a second. A longer gap means that the machine slept or was frozen,
# and the action with it.
_LONGEST_COUNTED_GAP_S = 2.0


class Silence:
    """For how long one action has had the chance to print, and has not."""

    def __init__(self) -> None:
        self._length_s = 0.0
        self._activity = -1
        self._checked_at = time.monotonic()

    def measure(self, activity: int) -> float:
        """Call at short intervals, with a count that grows with the output."""
        now = time.monotonic()
        if activity == self._activity:
            self._length_s += min(now - self._checked_at, _LONGEST_COUNTED_GAP_S)
        else:
            self._length_s = 0.0
        self._activity, self._checked_at = activity, now
        return self._length_s


def watch_output(on_read: Callable[[], None]) -> None:
    """Call `on_read`, in the library's thread, whenever an action has printed anything.

    openjd-sessions passes on only whole lines, and has no hook before that, while a renderer may
    show its progress as a row of dots. So it is given a Popen whose pipe tells of each read.
    """

    class Pipe(io.BufferedReader):
        def read1(self, size: int = -1, /) -> bytes:
            content = super().read1(size)
            on_read()
            return content

    class Process(subprocess.Popen[str]):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            if isinstance(text := self.stdout, io.TextIOWrapper):
                encoding, errors = text.encoding, text.errors
                buffer: Any = text.detach()
                self.stdout = io.TextIOWrapper(Pipe(buffer.detach()), encoding, errors)

    vars(library_subprocess)["Popen"] = Process
