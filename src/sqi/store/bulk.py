"""Running one statement for many rows.

SQLAlchemy's own way converts each row apart, which took a quarter of a busy server's time.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.sql.compiler import SQLCompiler

Row = dict[str, Any]
Statement = sa.Insert | sa.Update | sa.Delete


class _Compiled(NamedTuple):
    sql: str
    names: Sequence[str]
    converters: list[Callable[[Any], Any] | None]


def execute_many(connection: sa.Connection, statement: Statement, rows: list[Row]) -> None:
    """All rows have the same keys, and those give every parameter of the statement."""
    sql, names, converters = _compile(statement, tuple(rows[0]), connection.dialect)
    columns = [
        map(convert, map(itemgetter(name), rows)) if convert else map(itemgetter(name), rows)
        for name, convert in zip(names, converters, strict=True)
    ]
    values = zip(*columns, strict=True)
    if connection.dialect.positional:
        connection.exec_driver_sql(sql, list(values))
    else:
        connection.exec_driver_sql(sql, [dict(zip(names, it, strict=True)) for it in values])


@lru_cache(maxsize=256)
def _compile(statement: Statement, keys: tuple[str, ...], dialect: sa.Dialect) -> _Compiled:
    compiled = statement.compile(dialect=dialect, column_keys=keys)
    assert isinstance(compiled, SQLCompiler)
    names = compiled.positiontup or keys
    types = (compiled.binds[name].type.dialect_impl(dialect) for name in names)
    return _Compiled(compiled.string, names, [it.bind_processor(dialect) for it in types])
