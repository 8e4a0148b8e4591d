"""Copying a whole farm from SQLite to PostgreSQL."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from sqi.errors import InputError, SqiError
from sqi.store.migrate import migrate
from sqi.store.postgres import PostgresDatabase
from sqi.store.schema import metadata
from sqi.store.sqlite import SqliteDatabase

_ROWS_AT_ONCE = 2000


def copy_farm(source_path: Path, target: PostgresDatabase) -> dict[str, int]:
    """The count of rows by table. All are copied, or none. No server may be using the source."""
    migrate(target)
    # Even opening the source would write to it, and an older format must be migrated.
    with tempfile.TemporaryDirectory(prefix="sqi-copy-") as folder:
        for path in (source_path, Path(f"{source_path}-wal")):
            if path.exists():
                shutil.copyfile(path, Path(folder) / path.name)
        with closing(SqliteDatabase(Path(folder) / source_path.name)) as source:
            migrate(source)
            with source.reading() as reader, target.writing() as writer:
                if any(_count(writer, table) for table in metadata.sorted_tables):
                    raise InputError(
                        f"{target.name} holds a farm already, and nothing has been copied; "
                        "give a new database, on which no server has been started"
                    )
                return {it.name: _copy_table(reader, writer, it) for it in metadata.sorted_tables}


def _copy_table(reader: sa.Connection, writer: sa.Connection, table: sa.Table) -> int:
    # Our own column types are left out, so that each value goes across as it was stored.
    columns = (sa.column(it.name, getattr(it.type, "impl_instance", it.type)) for it in table.c)
    plain = sa.table(table.name, *columns)
    for rows in reader.execute(sa.select(plain)).mappings().partitions(_ROWS_AT_ONCE):
        writer.execute(sa.insert(plain), [dict(row) for row in rows])
    if "sequence" in table.c:
        counter = sa.func.pg_get_serial_sequence(table.name, "sequence")
        writer.execute(sa.select(sa.func.setval(counter, sa.func.max(table.c.sequence))))
    expected, found = _count(reader, table), _count(writer, table)
    if found != expected:
        raise SqiError(
            f"the copy of {table.name} has {found:,} rows instead of {expected:,}, and has been "
            "undone; check that nothing else uses the new database"
        )
    return found


def _count(connection: sa.Connection, table: sa.Table) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()
