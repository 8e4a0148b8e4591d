"""Lets an onEnter action end while a daemon that it started holds its stdout.

openjd-sessions would wait six seconds for the pipe to close, and then close it under the daemon,
which dies at its next print. The library has no option for this, so it is given a Popen whose
output ends with the command. What a daemon prints afterwards is dropped.
"""

import io
import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from openjd.sessions import _subprocess as library

if sys.platform != "win32":
    import fcntl
    import termios

LINGER_S = 0.25  # for a child such as tee to pass on the last output of a command that has exited


@contextmanager
def output_ending_with_the_command() -> Iterator[None]:
    if sys.platform != "win32":  # where a pipe cannot be polled
        vars(library)["Popen"] = _start
    try:
        yield
    finally:
        vars(library)["Popen"] = subprocess.Popen


def _start(**options: Any) -> subprocess.Popen[str]:
    process = subprocess.Popen(**options)
    assert process.stdout is not None
    output = io.BufferedReader(_Output(process, process.stdout))
    process.stdout = io.TextIOWrapper(output, options["encoding"], options["errors"])
    return process


class _Output(io.RawIOBase):
    def __init__(self, process: subprocess.Popen[str], pipe: IO[str]) -> None:
        self._process = process
        self._pipe = pipe
        self._exited_at: float | None = None
        self._left_bytes: int | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        descriptor = self._pipe.fileno()
        while self._left_bytes is None and not self._has_lingered():
            if select.select([descriptor], [], [], 0.05)[0]:
                return _fill(buffer, os.read(descriptor, len(buffer)))
        if self._left_bytes is None:
            self._left_bytes = _waiting_bytes(descriptor)
        count = _fill(buffer, os.read(descriptor, min(len(buffer), self._left_bytes)))
        self._left_bytes -= count
        return count

    def close(self) -> None:
        if not self.closed:
            threading.Thread(target=self._discard, name="daemon-output", daemon=True).start()
        super().close()

    def _has_lingered(self) -> bool:
        if self._exited_at is None and self._process.poll() is not None:
            self._exited_at = time.monotonic()
        return self._exited_at is not None and time.monotonic() - self._exited_at > LINGER_S

    def _discard(self) -> None:
        with self._pipe:
            while os.read(self._pipe.fileno(), 65536):
                time.sleep(0.001)  # a daemon that floods must not take a core


def _fill(buffer: memoryview, data: bytes) -> int:
    buffer[: len(data)] = data
    return len(data)


def _waiting_bytes(descriptor: int) -> int:
    answer = bytes(4)
    if sys.platform != "win32":
        answer = fcntl.ioctl(descriptor, termios.FIONREAD, answer)
    return int.from_bytes(answer, sys.byteorder)
