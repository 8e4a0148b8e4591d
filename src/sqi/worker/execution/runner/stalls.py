"""Noticing that an action has stopped printing."""

import time

CHECK_INTERVAL_S = 1.0
# A longer gap between checks means that the machine slept or was frozen, and the action with it.
_LONGEST_COUNTED_GAP_S = 2.0


class Silence:
    """For how long one action has had the chance to print, and has not."""

    def __init__(self) -> None:
        self._length_s = 0.0
        self._activity = 0
        self._checked_at = time.monotonic()

    def measure(self, activity: int) -> float:
        """Call at least every CHECK_INTERVAL_S, with a count that grows with the output."""
        now = time.monotonic()
        if activity == self._activity:
            self._length_s += min(now - self._checked_at, _LONGEST_COUNTED_GAP_S)
        else:
            self._length_s = 0.0
        self._activity, self._checked_at = activity, now
        return self._length_s
