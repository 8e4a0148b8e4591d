"""Values that are made once for a farm, by whichever server comes first."""

from collections.abc import Callable

import sqlalchemy as sa

from sqi.store.database import Database
from sqi.store.schema import shared_values


def provide_value(database: Database, name: str, make: Callable[[], str]) -> str:
    with database.writing() as connection:
        value: str | None = connection.scalar(sa.select(shared_values.c.value).filter_by(name=name))
        if value is None:
            value = make()
            connection.execute(sa.insert(shared_values), {"name": name, "value": value})
        return value


def reserve_numbers(database: Database, name: str, lowest: int, count: int) -> range:
    """Reserve numbers from `lowest` up, above all that any server has reserved before."""
    with database.writing() as connection:
        stored = connection.scalar(sa.select(shared_values.c.value).filter_by(name=name))
        start = max(lowest, int(stored or 0))
        connection.execute(sa.delete(shared_values).filter_by(name=name))
        connection.execute(sa.insert(shared_values), {"name": name, "value": str(start + count)})
    return range(start, start + count)
