"""Running one statement for many rows.

SQLAlchemy's own way converts each row apart, which took a quarter of a busy server's time. These
statements are the same SQL in both databases, so they are written out for the driver.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa

Row = dict[str, Any]  # by column name
Value = TypeVar("Value")

_PLACEHOLDERS = {"qmark": "?", "pyformat": "%s"}
_MOST_LISTED_VALUES = 5000


@dataclass(frozen=True, eq=False)
class Statement:
    table: sa.Table
    sql: str  # with ? for each parameter
    parameters: tuple[str, ...]  # the column of each


@cache
def insertion(table: sa.Table, names: tuple[str, ...]) -> Statement:
    columns, values = ", ".join(f'"{name}"' for name in names), ", ".join("?" * len(names))
    return Statement(table, f'INSERT INTO "{table.name}" ({columns}) VALUES ({values})', names)


@cache
def update(table: sa.Table, names: tuple[str, ...], key: tuple[str, ...]) -> Statement:
    sql = f'UPDATE "{table.name}" SET {_equal(names, ", ")} WHERE {_equal(key, " AND ")}'
    return Statement(table, sql, names + key)


@cache
def deletion(table: sa.Table, key: tuple[str, ...], condition: str = "") -> Statement:
    sql = f'DELETE FROM "{table.name}" WHERE {_equal(key, " AND ")}'
    return Statement(table, f"{sql} AND {condition}" if condition else sql, key)


def execute_many(connection: sa.Connection, statement: Statement, rows: list[Row]) -> None:
    """Raises the driver's own errors, which `Database` reports like SQLAlchemy's."""
    dialect, names, converters = connection.dialect, statement.parameters, _converters(statement)
    converted = [[row[name] for name in names] for row in rows]
    for values in converted:
        for position, convert in converters:
            values[position] = convert(values[position], dialect)
    sql = statement.sql.replace("?", _PLACEHOLDERS[dialect.paramstyle])
    with closing(connection.connection.cursor()) as cursor:
        cursor.executemany(sql, converted)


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
