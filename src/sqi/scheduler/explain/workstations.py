"""Workstations that would fit, and are not available just now."""

from collections import defaultdict
from collections.abc import Iterator

from sqi.model.lending.availability import Availability, Unavailable
from sqi.scheduler.entities import Worker
from sqi.scheduler.explain import reasons
from sqi.scheduler.explain.names import worker_names

_MOST_MOMENTS = 3


def unavailable_workers(
    workers: list[Worker], now: float
) -> Iterator[reasons.ComeOn | reasons.Unavailable]:
    by_moment: dict[str, dict[Worker, Availability]] = defaultdict(dict)
    by_cause: dict[Unavailable, dict[Worker, Availability]] = defaultdict(dict)
    for worker in sorted(workers, key=lambda it: it.closes_at or 0):
        told = worker.availability or Availability()
        if told.cause and told.changes_at and told.cause is not Unavailable.PAUSED:
            by_moment[told.changes_text][worker] = told
        if told.cause is Unavailable.IDLENESS_UNKNOWN or worker not in by_moment.get(
            told.changes_text, ()
        ):
            by_cause[told.cause or Unavailable.STARTING][worker] = told
    for at, group in list(by_moment.items())[:_MOST_MOMENTS]:
        or_when_idle = any(it.cause is Unavailable.IN_USE for it in group.values())
        seconds_left = (next(iter(group.values())).changes_at or now) - now
        yield reasons.ComeOn(worker_names(group), at, seconds_left, or_when_idle)
    for cause, group in by_cause.items():
        first = group[min(group, key=lambda it: it.profile.name)]
        yield reasons.Unavailable(worker_names(group), cause, first.detail)
