"""Reading the usage totals."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from sqi.errors import BadRequestError
from sqi.model.usage.periods import place_of
from sqi.model.usage.query import MOST_ROWS, UsageQuery
from sqi.store.database import Database
from sqi.store.schema import USAGE_FIGURES, usage_totals
from sqi.store.usage.roll_up import first_whole_day, is_before
from sqi.store.usage.totals import Level

_LEAST_FIGURE = 1e-6  # less is what rounding has left of an attempt that was taken back


def sum_usage(database: Database, query: UsageQuery) -> Iterator[dict[str, Any]]:
    """The keys and the figures of each group: by day, and then the most reserved first.

    One at a time, because freeing a long list of them would keep the event loop waiting.
    """
    columns = usage_totals.c
    is_in_time = []
    if query.since is not None:
        start = place_of(query.since)
        is_in_time += [columns.day >= start.day, ~is_before(start)]  # the first is for the index
    if query.until is not None:
        is_in_time.append(is_before(place_of(query.until)))
    with database.reading() as connection:
        wanted = [columns[name] for name in (*query.keys, *USAGE_FIGURES)]
        parts = (sa.select(*wanted).where(it, *is_in_time) for it in _sources(connection, query))
        rows = sa.union_all(*parts).subquery()
        keys = [rows.c[name] for name in query.keys]
        sums = [sa.func.sum(rows.c[name]).label(name) for name in USAGE_FIGURES]
        has_usage = sa.or_(*(it > _LEAST_FIGURE for it in sums))
        groups = sa.select(*keys, *sums).group_by(*keys).having(has_usage)
        # Here, because sorting in Python would keep the event loop waiting.
        reserved_ms = sa.func.round(sa.func.sum(rows.c.reserved_core_seconds) * 1000)
        days = [rows.c.day] if "day" in query.keys else []
        ordered = groups.order_by(*days, reserved_ms.desc(), *keys).limit(MOST_ROWS + 1)
        names = (*query.keys, *USAGE_FIGURES)
        for count, row in enumerate(connection.execute(ordered), 1):
            if count > MOST_ROWS:
                raise BadRequestError(
                    f"the report would have more than {MOST_ROWS:,} rows; "
                    "group it by fewer keys, or choose a shorter time"
                )
            yield dict(zip(names, row, strict=True))


def _sources(connection: sa.Connection, query: UsageQuery) -> list[sa.ColumnElement[bool]]:
    """Together they hold all usage once, in the fewest rows that have the query's keys."""
    level, day = usage_totals.c.level, usage_totals.c.day
    recent = [level == int(Level.MINUTES), level == int(Level.HOURS)]
    without_workers = level == int(Level.DAYS_OF_JOBS)
    if "worker" not in query.keys:
        return [*recent, without_workers]
    detailed = Level.DAYS_OF_WORKERS if set(query.keys) <= {"worker", "day"} else Level.DAYS
    first_day = first_whole_day(connection, detailed)
    return [
        *recent,
        (level == int(detailed)) & (day >= first_day),
        without_workers & (day < first_day),
    ]
