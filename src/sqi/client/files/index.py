"""What this user's machine remembers of its transfers. Losing it only costs reading files again."""

import os
import sqlite3
import time
from contextlib import suppress
from typing import NamedTuple, Self

import msgspec

from sqi.connect.local import make_private_folder, user_data_dir
from sqi.files.sending import stamp_of
from sqi.model.files.manifest import Chunk, OutputPlace

_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    path TEXT PRIMARY KEY, stamp TEXT, chunks BLOB, is_download INTEGER, noted_at REAL);
CREATE INDEX IF NOT EXISTS files_by_age ON files (noted_at);
CREATE TABLE IF NOT EXISTS snapshots (id TEXT PRIMARY KEY, submission BLOB);
"""
_LIFETIME_S = 365 * 24 * 3600
_SAVE_INTERVAL_S = 1.0
# A file may change again within one tick of its clock, and then keeps its stamp.
_FINE_TICK_S, _COARSE_TICK_S = 0.02, 2.0

_decode_chunks = msgspec.msgpack.Decoder(tuple[Chunk, ...]).decode


class Known(NamedTuple):
    chunks: tuple[Chunk, ...]
    is_download: bool


class Submission(NamedTuple):
    outputs: tuple[OutputPlace, ...]
    inputs: frozenset[str]  # that lie among the outputs, and that the job does not say it changes
    submitted_at: float  # by this machine's clock


class Index:
    def __init__(self) -> None:
        self._unsaved: list[tuple[object, ...]] = []
        self._saved_at_s = time.monotonic()
        self._database: sqlite3.Connection | None = None
        with suppress(OSError, sqlite3.Error):
            make_private_folder(user_data_dir())
            self._database = sqlite3.connect(user_data_dir() / "transfers.db", timeout=10)
            self._database.executescript(_SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._save()
        if self._database:
            self._database.close()

    def known(self, path: str, status: os.stat_result) -> Known | None:
        query = "SELECT chunks, is_download FROM files WHERE path = ? AND stamp = ?"
        row = self._read(query, path, stamp_of(status))
        return Known(_decode_chunks(row[0]), bool(row[1])) if row else None

    def note_read(self, path: str, status: os.stat_result, chunks: tuple[Chunk, ...]) -> None:
        tick_s = _FINE_TICK_S if status.st_mtime_ns % 10**9 else _COARSE_TICK_S
        if abs(time.time() - max(status.st_mtime, status.st_ctime)) > tick_s:
            self._note(path, status, chunks, False)

    def note_download(self, path: str, status: os.stat_result, chunks: tuple[Chunk, ...]) -> None:
        self._note(path, status, chunks, True)

    def submission(self, snapshot_id: str) -> Submission | None:
        row = self._read("SELECT submission FROM snapshots WHERE id = ?", snapshot_id)
        return msgspec.json.decode(row[0], type=Submission) if row else None

    def note_submission(self, snapshot_id: str, submission: Submission) -> None:
        row = snapshot_id, msgspec.json.encode(submission)
        self._write("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", [row])
        self._write("DELETE FROM files WHERE noted_at < ?", [(time.time() - _LIFETIME_S,)])

    def _note(self, path: str, status: os.stat_result, chunks: object, is_download: bool) -> None:
        packed = msgspec.msgpack.encode(chunks)
        self._unsaved.append((path, stamp_of(status), packed, is_download, time.time()))
        if time.monotonic() - self._saved_at_s > _SAVE_INTERVAL_S:
            self._save()

    def _save(self) -> None:
        rows, self._unsaved, self._saved_at_s = self._unsaved, [], time.monotonic()
        if rows:
            self._write("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", rows)

    def _read(self, query: str, *values: object) -> sqlite3.Row | None:
        with suppress(sqlite3.Error, UnicodeError):
            if self._database:
                row: sqlite3.Row | None = self._database.execute(query, values).fetchone()
                return row
        return None

    def _write(self, statement: str, rows: list[tuple[object, ...]]) -> None:
        with suppress(sqlite3.Error, UnicodeError):
            if self._database:
                with self._database:
                    self._database.executemany(statement, rows)
