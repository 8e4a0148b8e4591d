"""The periods that usage is summed in. The older it is, the longer they are.

Days are those of the server's time zone, and hours count from its midnight. So each period lies
within one of the next length, in any zone and on a day of 23 or 25 hours.
"""

from collections.abc import Iterator
from datetime import date, datetime, time
from typing import NamedTuple

SHORTEST_S = 300
HOUR_S = 3600
DAY_S = 25 * HOUR_S  # the longest
# Up to which age each length is kept.
KEPT_FOR_S = {SHORTEST_S: 2 * HOUR_S, HOUR_S: 48 * HOUR_S}


class Place(NamedTuple):
    """Where a period starts. A later change of the time zone moves nothing to another day."""

    day: str  # such as 2027-03-01
    second: int  # since its midnight


def place_of(moment: float) -> Place:
    day = date.fromtimestamp(moment)
    return Place(day.isoformat(), int(moment - midnight_of(day)))


def midnight_of(day: date) -> float:
    return datetime.combine(day, time()).timestamp()


def period_start(moment: float, length_s: int) -> float:
    if length_s == SHORTEST_S:  # every zone's midnight is a multiple of this
        return moment - moment % SHORTEST_S
    midnight = midnight_of(date.fromtimestamp(moment))
    return midnight + (moment - midnight) // length_s * length_s


def length_at(age_s: float) -> int:
    """Of the shortest periods that are still kept at this age."""
    if age_s <= KEPT_FOR_S[SHORTEST_S]:
        return SHORTEST_S
    return HOUR_S if age_s <= KEPT_FOR_S[HOUR_S] else DAY_S


def round_back(moment: float, now: float) -> float:
    """To the start of the period that it is kept in."""
    return period_start(moment, length_at(now - moment))


def share_out(started_at: float, ended_at: float, now: float) -> Iterator[tuple[int, float, float]]:
    """The length and the start of each period that a span touches, and its share of the span.

    The latest comes first. Earlier parts go to longer periods at once, so that a task of several
    days gives fewer than a hundred.
    """
    if ended_at <= started_at:
        yield SHORTEST_S, period_start(ended_at, SHORTEST_S), 1.0
    end = ended_at
    while end > started_at:
        length_s = length_at(now - end)
        start = period_start(max(started_at, end - 1e-3), length_s)
        yield length_s, start, (end - max(start, started_at)) / (ended_at - started_at)
        end = start
