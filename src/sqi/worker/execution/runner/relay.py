"""Copies a command's output until the command ends, then drops what its daemons print.

It runs as a script without site packages, so it imports only the standard library. The arguments
are the command's pid and the named pipe on stdin. Without them it only shows that it can run.
"""

import os
import select
import signal
import sys
import time

if sys.platform != "win32":
    import fcntl
    import termios

LINGER_S = 0.25  # for a child such as tee to pass on the last output of a command that has exited
_BLOCK_BYTES = 65536


def _relay(command_pid: int, pipe: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a canceled command may print more
    os.unlink(pipe)
    ends_at = None
    while ends_at is None or time.monotonic() < ends_at:
        if select.select([0], [], [], 0.05)[0] and not _copy(_BLOCK_BYTES):
            return
        if ends_at is None and _is_gone(command_pid):
            ends_at = time.monotonic() + LINGER_S
    if waiting_bytes := _waiting_bytes():
        _copy(waiting_bytes)
    os.close(1)
    os.close(2)
    while os.read(0, _BLOCK_BYTES):
        time.sleep(0.001)  # a daemon that floods must not take a core


def _copy(max_bytes: int) -> bool:
    data = left = os.read(0, max_bytes)
    while left:
        left = left[os.write(1, left) :]
    return bool(data)


def _is_gone(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _waiting_bytes() -> int:
    answer = bytes(4)
    if sys.platform != "win32":
        answer = fcntl.ioctl(0, termios.FIONREAD, answer)
    return int.from_bytes(answer, sys.byteorder)


if __name__ == "__main__" and sys.argv[1:]:
    _relay(int(sys.argv[1]), sys.argv[2])
    os._exit(0)  # so that the output ends no sooner than this process
