"""Opening the database, and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from sqi.errors import UnavailableError
from sqi.store.write_ahead_log import WriteAheadLog

DATABASE_FILE = "sqi.db"

_BUSY_TIMEOUT_S = 30
_BEGIN_OPTION = "sqi_begin"


class Database:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._log = WriteAheadLog(path)
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
            max_overflow=-1,
        )
        sa.event.listen(self._engine, "connect", _configure_sqlite)
        sa.event.listen(self._engine, "begin", _begin_sqlite)
        # A transaction that reads first and writes later fails if another writer came between.
        self._writing_engine = self._engine.execution_options(**{_BEGIN_OPTION: "BEGIN IMMEDIATE"})

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One consistent snapshot."""
        with self._reporting_faults(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, which is on the disk when the block ends."""
        self._log.make_room()
        with self._reporting_faults(), self._writing_engine.begin() as connection:
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            raise UnavailableError(f"the database {self.name} failed: {error.orig}") from error


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: sa.Connection) -> None:
    # Left alone, Python's driver would begin no transaction for reads or schema changes.
    connection.exec_driver_sql(connection.get_execution_options().get(_BEGIN_OPTION, "BEGIN"))
