"""Signs of life during an action, so that the agent can end it if this runner does not."""

import math
import time
from collections.abc import Callable

from sqi.worker.execution.runner.messages import Alive

_INTERVAL_S = 5.0
_ENDING_INTERVAL_S = 0.5  # after a cancel or a timeout the agent waits only seconds


class Pulse:
    """It stops once the action is overdue."""

    def __init__(self, send: Callable[[Alive], None], timeout_s: float, is_exit: bool) -> None:
        now = time.monotonic()
        self.timeout_at = now + timeout_s
        self._send = send
        self._is_exit = is_exit
        self._interval_s = _ENDING_INTERVAL_S if is_exit else _INTERVAL_S
        self._overdue_at = math.inf
        self._stall_cause = ""
        self.next_at = now if timeout_s < math.inf else now + self._interval_s
        self.beat(now)

    def beat(self, now: float) -> None:
        if now < self.next_at:
            return
        self.next_at = now + self._interval_s
        if now <= self._overdue_at:
            timeout_in_s = max(0, self.timeout_at - now) if self.timeout_at < math.inf else None
            self._send(Alive(timeout_in_s, self._is_exit, self._stall_cause))

    def on_stop(self, kill_at: float) -> None:
        self._overdue_at, self._interval_s, self.next_at = kill_at, _ENDING_INTERVAL_S, 0

    def on_stall(self, cause: str) -> None:
        """From now on the action is like one at its timeout."""
        self.timeout_at, self._stall_cause = time.monotonic(), cause
        self._send(Alive(0, self._is_exit, cause))

    def end(self) -> None:
        if min(self.timeout_at, self._overdue_at) < math.inf:
            self._send(Alive())
