"""Makes the library poll a task's output less often.

For each action, openjd-sessions has a thread that wakes every millisecond. Linux lets a thread say
that its timeouts may be late. Output still wakes it at once, but it sees the action's end that
much later, so this is not done for short tasks.
"""

import ctypes
import os
import select
import sys
from contextlib import suppress

SHORT_TASK_S = 5.0

_PR_SET_TIMERSLACK = 29
_SLACK_NS = 40_000_000
_INSTANT_MS = 20


def set_timer_slack(action_pid: int) -> None:
    """Call only once the action has started, since its process would inherit this."""
    if sys.platform == "linux" and hasattr(os, "pidfd_open"):
        with suppress(OSError), open(os.pidfd_open(action_pid), "rb", buffering=0) as process:
            end = select.poll()
            end.register(process, select.POLLIN)
            if not end.poll(_INSTANT_MS):
                arguments = map(ctypes.c_ulong, (_SLACK_NS, 0, 0, 0))
                ctypes.CDLL(None).prctl(_PR_SET_TIMERSLACK, *arguments)
