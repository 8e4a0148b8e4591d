"""The embedded database of a single server."""

import shutil
import sqlite3
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import sqlalchemy as sa

from sqi.errors import InputError
from sqi.store.database import Database
from sqi.store.write_ahead_log import WriteAheadLog

DATABASE_FILE = "sqi.db"
OLDEST_SQLITE = (3, 34, 0)  # RHEL and Rocky 9 have 3.34.1

_BUSY_TIMEOUT_S = 30
_FULL_BELOW_BYTES = 1024 * 1024
_BEGIN_OPTION = "sqi_begin"
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    "wal_autocheckpoint=4000",  # pages; a busy farm rewrites the same few hundred
)


class SqliteDatabase(Database):
    def __init__(self, path: Path) -> None:
        _refuse_old_library()
        # It holds every job and the authority's key. SQLite gives its other files the same mode.
        with suppress(OSError):  # it exists, or SQLite will report the cause
            path.touch(mode=0o600, exist_ok=False)
        self.path = path
        self._log = WriteAheadLog(path)
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
            max_overflow=-1,
        )
        sa.event.listen(engine, "connect", _configure)
        sa.event.listen(engine, "begin", _begin)
        # A transaction that reads first and writes later fails if another writer came between.
        writer = engine.execution_options(**{_BEGIN_OPTION: "BEGIN IMMEDIATE"})
        super().__init__(str(path), engine, writer)

    def _begin_writing(self) -> AbstractContextManager[sa.Connection]:
        self._log.make_room()
        return self._writer.begin()

    def _describe(self, cause: object) -> str:
        return super()._describe(cause) + advice_if_full(self.path)


def advice_if_full(path: Path) -> str:
    """The end of a message. SQLite often reports a full disk as a mere "disk I/O error"."""
    with suppress(OSError):
        if shutil.disk_usage(path.parent).free < _FULL_BELOW_BYTES:
            return f"; the disk of {path.parent} is full, so free some space there"
    return ""


def _refuse_old_library() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        found, oldest = (
            ".".join(map(str, version)) for version in (sqlite3.sqlite_version_info, OLDEST_SQLITE)
        )
        raise InputError(
            f"this Python has SQLite {found}, and sqi-server needs {oldest} or later; install it "
            "with a Python that has a newer one, or give it a PostgreSQL URL with --database"
        )


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: sa.Connection) -> None:
    # Left alone, Python's driver would begin no transaction for reads or schema changes.
    begin = connection.get_execution_options().get(_BEGIN_OPTION, "BEGIN")
    connection.connection.cursor().execute(begin)
