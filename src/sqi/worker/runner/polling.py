"""Slowing the library's watch over a task's output.

For each action, openjd-sessions has a thread that wakes every millisecond. Linux lets a thread say
that its timeouts may be late. Output still wakes it at once, but it sees the action's end that
much later, so short tasks go without.
"""

import ctypes
import sys

SHORT_TASK_S = 3.0

_PR_SET_TIMERSLACK = 29
_SLACK_NS = 10_000_000


def relax_this_thread() -> None:
    """Call only once the action has started, since its process would inherit this."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_TIMERSLACK, *map(ctypes.c_ulong, (_SLACK_NS, 0, 0, 0)))
