"""The time limits of a job's tasks, and what one that passes them is told."""

from typing import NamedTuple

from sqi.formatting import exact_duration

_TIMED_OUT = "timed out: "


class TaskLimits(NamedTuple):
    """0 for none."""

    timeout_s: int
    stall_s: int


def timeout_message(timeout_s: int, task_count: int) -> str:
    each = f" for each of its {task_count:,} tasks" if task_count > 1 else ""
    return (
        f"{_TIMED_OUT}it ran for longer than the timeout of {exact_duration(timeout_s)}{each}; "
        "`sqi edit JOB --timeout DURATION` changes that"
    )


def cause_of_timeout(message: str) -> str:
    """What one of these messages says of the limit, without its advice."""
    return message.rpartition(_TIMED_OUT)[2].partition("; ")[0]


def stall_message(stall_s: int) -> str:
    return (
        f"{_TIMED_OUT}it printed nothing for the stall timeout of {exact_duration(stall_s)}; "
        "`sqi edit JOB --stall-timeout DURATION` changes that"
    )
