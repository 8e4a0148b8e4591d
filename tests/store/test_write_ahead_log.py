import sqlite3
import threading
from contextlib import closing

import pytest

from sqi.errors import UnavailableError
from sqi.store import write_ahead_log

KIB = 1024


@pytest.fixture
def database(sqlite_database):
    return sqlite_database


@pytest.fixture
def write(database, tmp_path, monkeypatch):
    """Commit 64 KiB, and return the size of the log."""
    monkeypatch.setattr(write_ahead_log, "TRIM_AT_BYTES", 512 * KIB)
    monkeypatch.setattr(write_ahead_log, "REFUSE_AT_BYTES", 2048 * KIB)

    def write():
        with database.writing() as connection:
            connection.exec_driver_sql(
                "REPLACE INTO shared_values VALUES ('ballast', hex(randomblob(32768)))"
            )
        return (tmp_path / "sqi.db-wal").stat().st_size

    return write


def test_readers_that_always_overlap_do_not_let_it_grow(database, write):
    stop = threading.Event()

    def read():
        while not stop.is_set():
            with database.reading() as connection:
                connection.exec_driver_sql("SELECT count(*) FROM shared_values").all()
                stop.wait(0.02)

    readers = [threading.Thread(target=read) for _ in range(3)]
    for reader in readers:
        reader.start()
    try:
        sizes = [write() for _ in range(100)]
    finally:
        stop.set()
        for reader in readers:
            reader.join()
    assert max(sizes) < 2048 * KIB


def test_a_reader_held_open_stops_writes_at_the_limit_until_it_leaves(tmp_path, write, caplog):
    with closing(sqlite3.connect(tmp_path / "sqi.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM jobs").fetchall()
        with pytest.raises(UnavailableError, match="close that program"):
            [write() for _ in range(100)]
        assert "keeps a transaction open" in caplog.text
        assert (tmp_path / "sqi.db-wal").stat().st_size < 2200 * KIB
    assert write() < 200 * KIB
