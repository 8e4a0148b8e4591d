"""Keeps a pre-emption from being taken for a task's own ending.

Slurm signals every process of a job, in no fixed order. So a task or its runner may end, with any
status, just before the agent hears its own signal. On a preemptible worker each result therefore
waits a moment before it is believed, and none is believed once the signal has come.
"""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from sqi.model.states import Outcome
from sqi.protocol.link import Finished

PREEMPTED = "the worker was pre-empted or stopped"

_FAILURE_WAIT_S = 2.0
# A success is the usual case, and its slot is idle meanwhile. It is false only if the task caught
# the signal and wound up, which takes longer than the signal needs to reach the next process.
_SUCCESS_WAIT_SHARE = 0.02  # of the time that the task ran
_SHORTEST_SUCCESS_WAIT_S = 0.1
_LONGEST_SUCCESS_WAIT_S = 1.0


class Preemption:
    def __init__(self) -> None:
        self.has_come = False
        self._waiting: dict[Callable[[], None], asyncio.TimerHandle] = {}

    def hold(self, result: Finished, go_on: Callable[[], None]) -> None:
        """Call `go_on` as soon as `has_come` tells whether the result can be believed."""
        if self.has_come or result.outcome is Outcome.CANCELED:
            go_on()
        else:
            loop = asyncio.get_running_loop()
            self._waiting[go_on] = loop.call_later(_wait_s(result), self._release, go_on)

    def on_signal(self) -> None:
        self.has_come = True
        self.release_all()

    def release_all(self) -> None:
        for go_on in list(self._waiting):
            self._release(go_on)

    def _release(self, go_on: Callable[[], None]) -> None:
        self._waiting.pop(go_on).cancel()
        go_on()


def as_cut_short(result: Finished) -> Finished:
    """The result, less all that would blame or credit the task."""
    return replace(
        result,
        outcome=Outcome.CANCELED,
        session_is_open=False,
        is_stalled=False,
        is_out_of_memory=False,
    )


def _wait_s(result: Finished) -> float:
    if result.outcome is not Outcome.SUCCEEDED:
        return _FAILURE_WAIT_S
    run_s = (result.usage.run_seconds or 0) if result.usage else 0
    return min(max(run_s * _SUCCESS_WAIT_SHARE, _SHORTEST_SUCCESS_WAIT_S), _LONGEST_SUCCESS_WAIT_S)
