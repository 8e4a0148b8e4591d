import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from sqi.errors import InputError
from sqi.store.migrate import migrate
from sqi.store.schema import metadata
from sqi.store.sqlite import SqliteDatabase


def test_migrations_build_the_schema_and_may_be_repeated(database):
    migrate(database)
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_newer_format_is_refused(database):
    with database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match=r"newer sqi-server \(format 9999\)"):
        migrate(database)


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


NEWER = """
CREATE TABLE work (id);
CREATE TABLE alembic_version (version_num);
INSERT INTO alembic_version VALUES ('9999');
"""


def newer_after_a_crash(path):
    code = "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.executescript(sys.argv[2])"
    script = f"PRAGMA journal_mode=WAL; {NEWER}"
    subprocess.run([sys.executable, "-c", f"{code}; os._exit(0)", path, script], check=True)
    assert path.with_name("sqi.db-wal").stat().st_size


def cut_short(path):
    run_sql(path, NEWER)
    path.write_bytes(path.read_bytes()[:2000])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: run_sql(path, NEWER), "newer sqi-server"),
        (newer_after_a_crash, "newer sqi-server"),
        (lambda path: run_sql(path, "CREATE TABLE photos (id)"), "another program's tables"),
        (lambda path: path.write_text("my notes\n" * 500), "not a database"),
        (lambda path: path.write_text("\n"), "too short"),
        (cut_short, "damaged"),
    ],
)
@pytest.mark.process
def test_file_that_cannot_be_used_is_left_byte_for_byte(tmp_path, make, cause):
    folder = tmp_path / "100% é #1"
    folder.mkdir()
    make(folder / "sqi.db")

    def files():  # SQLite rebuilds the -shm index whenever it opens a database
        return {it: it.read_bytes() for it in folder.iterdir() if it.suffix != ".db-shm"}

    before = files()
    with (
        closing(SqliteDatabase(folder / "sqi.db")) as database,
        pytest.raises(InputError, match=cause),
    ):
        migrate(database)
    assert files() == before
