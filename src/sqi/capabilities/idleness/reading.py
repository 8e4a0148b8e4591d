"""What an idleness probe returns."""

import math
from collections.abc import Iterable
from typing import NamedTuple

START_HELPER = "log in again after `sqi-worker install`, or run `sqi-worker report-idleness` there"


class Idleness(NamedTuple):
    seconds: float | None
    """None if nothing can tell. Infinite if nobody is logged in."""
    detail: str
    """What told it, or why nothing can and the fix. It holds no number that changes."""


class Report(NamedTuple):
    """A recent word from the helper in somebody's login session."""

    owner: int
    """The user's id on Linux, and the session's on Windows."""
    seconds: float


NOBODY = Idleness(math.inf, "nobody is logged in")


def least_idle(readings: Iterable[Idleness]) -> Idleness:
    """One desktop that cannot be seen leaves the whole machine unknown."""
    return min(readings, key=lambda it: -1 if it.seconds is None else it.seconds, default=NOBODY)
