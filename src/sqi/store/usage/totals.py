"""Adding to the usage totals."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from hashlib import blake2b
from operator import add

import sqlalchemy as sa

from sqi.model.usage.entries import UsageNames
from sqi.model.usage.periods import SHORTEST_S, Place, place_of, share_out
from sqi.scheduler.effects import CountUsage
from sqi.store import bulk
from sqi.store.schema import USAGE_FIGURES, usage_totals


class Level(IntEnum):
    """Usage is at one of the first two, and then moves to all of the others. Values are stored."""

    MINUTES = 0
    HOURS = 1
    DAYS = 2
    DAYS_OF_WORKERS = 3  # without the project, the owner and the queue
    DAYS_OF_JOBS = 4  # without the worker


KEY = ("level", "day", "second", "names_hash")
_COLUMNS = (*KEY, *UsageNames._fields, *USAGE_FIGURES)
_ADDITION = bulk.busy_insertion(
    usage_totals,
    _COLUMNS,
    f"ON CONFLICT ({', '.join(KEY)}) DO UPDATE SET "
    + ", ".join(f"{it} = usage_totals.{it} + excluded.{it}" for it in USAGE_FIGURES),
)


class Tally:
    """Sums in memory first, so that each row is written once."""

    def __init__(self) -> None:
        self._sums: dict[tuple[Level, Place, UsageNames], Sequence[float]] = {}

    def add(self, level: Level, place: Place, names: UsageNames, figures: Sequence[float]) -> None:
        """`figures` are in the order of USAGE_FIGURES."""
        earlier = self._sums.get(key := (level, place, names))
        self._sums[key] = figures if earlier is None else tuple(map(add, earlier, figures))

    def write(self, connection: sa.Connection) -> None:
        rows = [
            [int(level), *place, _hash(names), *names, *figures]
            for (level, place, names), figures in self._sums.items()
        ]
        if rows:
            bulk.execute_values(connection, _ADDITION, rows)


def write_usage(connection: sa.Connection, changes: Iterable[CountUsage]) -> None:
    tally = Tally()
    places: dict[float, Place] = {}
    for change in changes:
        entry = change.entry
        count = change.sign  # in the period of its end alone, which comes first
        for length_s, start, share in share_out(entry.started_at, entry.ended_at, entry.ended_at):
            part = share * change.sign
            reserved = part * entry.reserved_core_seconds
            figures = (
                count,
                count * entry.is_failure,
                part * (entry.cpu_seconds or 0.0),
                reserved,
                reserved * (entry.cpu_seconds is None),
                reserved * entry.is_failure,
                part * entry.gpu_seconds,
            )
            place = places.get(start) or places.setdefault(start, place_of(start))
            level = Level.MINUTES if length_s == SHORTEST_S else Level.HOURS
            tally.add(level, place, entry.names, figures)
            count = 0
    tally.write(connection)


@lru_cache(maxsize=4096)
def _hash(names: UsageNames) -> int:
    """Stands for the names in the key. They may be longer than PostgreSQL can index."""
    digest = blake2b(ascii(tuple(names)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
