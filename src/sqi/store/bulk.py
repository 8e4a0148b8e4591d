"""Running one statement for many rows.

SQLAlchemy's own way converts each row apart, which took a quarter of a busy server's time. These
statements are written out for the driver instead.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

Row = dict[str, Any]  # by column name
Values = list[Any]  # in the order of a statement's parameters
Value = TypeVar("Value")

_PLACEHOLDERS = {"qmark": "?", "pyformat": "%s"}
_MOST_LISTED_VALUES = 5000


@dataclass(frozen=True, eq=False)
class Statement:
    table: sa.Table
    sql: str  # with ? for each parameter
    parameters: tuple[str, ...]  # the column of each
    json_sql: str = ""  # for PostgreSQL: the same for all rows, which are one parameter


@cache
def insertion(table: sa.Table, names: tuple[str, ...]) -> Statement:
    columns, values = ", ".join(f'"{name}"' for name in names), ", ".join("?" * len(names))
    return Statement(table, f'INSERT INTO "{table.name}" ({columns}) VALUES ({values})', names)


def busy_insertion(table: sa.Table, names: tuple[str, ...], on_conflict: str = "") -> Statement:
    """For a table that gets a row for each task. PostgreSQL takes them as one JSON array.

    JSON holds no bytes and no infinity, and two rows of one call may not conflict with each other.
    """
    columns = ", ".join(f'"{name}"' for name in names)
    source = f'SELECT {columns} FROM json_populate_recordset(NULL::"{table.name}", %s)'
    json_sql = f'INSERT INTO "{table.name}" ({columns}) {source} {on_conflict}'
    return Statement(table, f"{insertion(table, names).sql} {on_conflict}", names, json_sql)


@cache
def update(table: sa.Table, names: tuple[str, ...], key: tuple[str, ...]) -> Statement:
    sql = f'UPDATE "{table.name}" SET {_equal(names, ", ")} WHERE {_equal(key, " AND ")}'
    return Statement(table, sql, names + key)


@cache
def deletion(table: sa.Table, key: tuple[str, ...], condition: str = "") -> Statement:
    sql = f'DELETE FROM "{table.name}" WHERE {_equal(key, " AND ")}'
    return Statement(table, f"{sql} AND {condition}" if condition else sql, key)


def execute_many(connection: sa.Connection, statement: Statement, rows: list[Row]) -> None:
    names = statement.parameters
    execute_values(connection, statement, [[row[name] for name in names] for row in rows])


def execute_values(connection: sa.Connection, statement: Statement, rows: list[Values]) -> None:
    """Converts `rows` in place. Raises the driver's own errors, which `Database` reports."""
    dialect = connection.dialect
    for position, convert in _converters(statement):
        for values in rows:
            values[position] = convert(values[position], dialect)
    with closing(connection.connection.cursor()) as cursor:
        if statement.json_sql and dialect.name == "postgresql":
            objects = [dict(zip(statement.parameters, values, strict=True)) for values in rows]
            cursor.execute(statement.json_sql, [msgspec.json.encode(objects).decode()])
        else:
            cursor.executemany(statement.sql.replace("?", _PLACEHOLDERS[dialect.paramstyle]), rows)


@cache
def _converters(statement: Statement) -> list[tuple[int, Callable[[Any, sa.Dialect], Any]]]:
    kinds = (statement.table.c[name].type for name in statement.parameters)
    return [
        (position, kind.process_bind_param)
        for position, kind in enumerate(kinds)
        if isinstance(kind, sa.TypeDecorator)
    ]


def in_parts(values: list[Value]) -> Iterator[list[Value]]:
    """Lists for `IN`, each well within any database's limit on parameters."""
    for start in range(0, len(values), _MOST_LISTED_VALUES):
        yield values[start : start + _MOST_LISTED_VALUES]


def _equal(names: Iterable[str], separator: str) -> str:
    return separator.join(f'"{name}" = ?' for name in names)
