"""Keeping the usage totals small: short periods join longer ones, and old detail is dropped."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from typing import Any

import sqlalchemy as sa

from sqi.model.usage.entries import UsageNames
from sqi.model.usage.periods import HOUR_S, KEPT_FOR_S, SHORTEST_S, Place, period_start, place_of
from sqi.store import bulk
from sqi.store.database import Database
from sqi.store.schema import USAGE_FIGURES, shared_values, usage_totals
from sqi.store.usage.totals import KEY, Level, Tally

MOST_ROWS_WITH_WORKERS = 500_000  # at each of the two levels of days that name them

_ROWS_AT_ONCE = 500
_MARGIN_S = 60  # for a report that has chosen its periods, and not yet read them
_DELETION = bulk.deletion(usage_totals, KEY)

_Targets = Callable[[Place, UsageNames], Iterator[tuple[Level, Place, UsageNames]]]


def roll_up_usage(database: Database, now: float) -> Iterator[int]:
    """Each step is one short transaction, and gives its count of rows. No sum changes."""
    for level, length_s, targets in (
        (Level.MINUTES, SHORTEST_S, _to_hours),
        (Level.HOURS, HOUR_S, to_days),
    ):
        end = place_of(period_start(now - KEPT_FOR_S[length_s] - _MARGIN_S, length_s))
        yield from _move(database, level, end, targets)
    for level in (Level.DAYS, Level.DAYS_OF_WORKERS):
        if first_day := _limit_days(database, level):
            yield from _move(database, level, Place(first_day, 0), lambda *_: iter(()))


def first_whole_day(connection: sa.Connection, level: Level) -> str:
    """Rows of earlier days are about to be deleted. Empty while the level has lost none."""
    query = sa.select(shared_values.c.value).filter_by(name=_first_day_name(level))
    return connection.scalar(query) or ""


def is_before(place: Place) -> sa.ColumnElement[bool]:
    day, second = usage_totals.c.day, usage_totals.c.second
    return (day <= place.day) & ((day < place.day) | (second < place.second))


def _to_hours(place: Place, names: UsageNames) -> Iterator[tuple[Level, Place, UsageNames]]:
    yield Level.HOURS, Place(place.day, place.second - place.second % HOUR_S), names


def to_days(place: Place, names: UsageNames) -> Iterator[tuple[Level, Place, UsageNames]]:
    day = Place(place.day, 0)
    yield Level.DAYS, day, names
    yield Level.DAYS_OF_WORKERS, day, UsageNames(None, None, None, names.worker)
    yield Level.DAYS_OF_JOBS, day, names._replace(worker=None)


def _move(database: Database, level: Level, end: Place, targets: _Targets) -> Iterator[int]:
    columns = usage_totals.c
    due = sa.select(usage_totals).where(columns.level == int(level), is_before(end))
    oldest = due.order_by(*(columns[name] for name in KEY)).limit(_ROWS_AT_ONCE)
    while _has_rows(database, oldest):
        # Read again by the writer, since a commit may have added to these rows.
        with database.writing() as connection:
            rows = [dict(row) for row in connection.execute(oldest).mappings()]
            tally = Tally()
            for row in rows:
                names = UsageNames(*(row[name] for name in UsageNames._fields))
                figures = [row[name] for name in USAGE_FIGURES]
                for target in targets(Place(row["day"], row["second"]), names):
                    tally.add(*target, figures)
            tally.write(connection)
            if rows:
                bulk.execute_many(connection, _DELETION, rows)
        yield len(rows)


def _has_rows(database: Database, query: sa.Select[Any]) -> bool:
    with database.reading() as connection:
        return connection.execute(query.limit(1)).first() is not None


def _limit_days(database: Database, level: Level) -> str:
    """The first day to keep. It is stored before any row goes, so nobody reads half a day."""
    day = usage_totals.c.day
    newest_first = sa.select(day).filter_by(level=int(level)).order_by(day.desc())
    with database.reading() as connection:
        first_day = first_whole_day(connection, level)
        kept = newest_first.where(day >= first_day)
        last_dropped = connection.scalar(kept.offset(MOST_ROWS_WITH_WORKERS).limit(1))
    if last_dropped is None:
        return first_day
    first_day = (date.fromisoformat(last_dropped) + timedelta(days=1)).isoformat()
    name = _first_day_name(level)
    with database.writing() as connection:
        connection.execute(sa.delete(shared_values).filter_by(name=name))
        connection.execute(sa.insert(shared_values), {"name": name, "value": first_day})
    return first_day


def _first_day_name(level: Level) -> str:
    return f"first day of usage level {int(level)}"
