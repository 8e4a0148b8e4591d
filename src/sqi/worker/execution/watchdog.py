"""The deadline of whatever the agent is waiting for from one runner."""

from collections.abc import Callable
from dataclasses import dataclass

from sqi.worker.deadline import Deadline
from sqi.worker.execution.runner.messages import Alive


@dataclass(frozen=True)
class Patience:
    answer_s: float = 10.0  # for any order, and on top of the two below
    start_s: float = 110.0  # a new runner's imports, perhaps from a network drive
    # Long, since it ends a render that may be sound, on a machine that is only swapping.
    silence_s: float = 290.0


class Watchdog:
    def __init__(self, patience: Patience, kill: Callable[[], None]) -> None:
        self.has_fired = False
        self.is_for_timeout = False  # whether the deadline is that of the task's own timeout
        self.stall_cause = ""  # if that is its stall timeout
        self._patience = patience
        self._kill = kill
        self._is_new = True
        self._is_canceled = False
        self._deadline = Deadline()

    def on_order(self) -> None:
        self._allow(self._patience.start_s if self._is_new else 0)

    def on_cancel(self) -> None:
        """From now on the runner gets only as long as it keeps answering."""
        self._is_canceled = True
        self.expect_end()

    def expect_end(self) -> None:
        self._allow(0)

    def on_alive(self, alive: Alive) -> None:
        self._is_new = False
        allowed_s = 0 if self._is_canceled else self._patience.silence_s
        self.is_for_timeout, self.stall_cause = False, alive.stall_cause
        if alive.timeout_in_s is not None and alive.timeout_in_s <= allowed_s:
            allowed_s, self.is_for_timeout = alive.timeout_in_s, not alive.is_exiting
        self._allow(allowed_s)

    def on_done(self) -> None:
        self._is_canceled = self.is_for_timeout = False
        self._deadline.clear()

    def close(self) -> None:
        self._deadline.close()

    def _allow(self, allowed_s: float) -> None:
        self._deadline.set(allowed_s + self._patience.answer_s / 2, self._wait_for_answer)

    def _wait_for_answer(self) -> None:
        # In two halves, so that an agent that was itself frozen reads its pipes first.
        self._deadline.set(self._patience.answer_s / 2, self._fire)

    def _fire(self) -> None:
        self.has_fired = True
        self._kill()
