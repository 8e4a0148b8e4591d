"""Noticing that the system's clock has been set, by comparing it with the monotonic one."""

import time

_LEAST_STEP_S = 1.0  # less is drift, or the time between reading the two clocks


class ClockWatch:
    def __init__(self) -> None:
        self._offset_s = time.time() - time.monotonic()

    @property
    def has_stepped(self) -> bool:
        return abs(time.time() - time.monotonic() - self._offset_s) >= _LEAST_STEP_S

    def read(self) -> tuple[float, float]:
        """The time, and by how many seconds the clock has been set forward since the last call."""
        now = time.time()
        earlier_s, self._offset_s = self._offset_s, now - time.monotonic()
        step_s = self._offset_s - earlier_s
        return now, step_s if abs(step_s) >= _LEAST_STEP_S else 0.0

    def seconds_until(self, moment: float) -> float:
        """By the clock as it was last read, even if it has been set since."""
        return max(0.0, moment - self._offset_s - time.monotonic())
