"""Keeping SQLite's write-ahead log short.

SQLite can start the log afresh only at a moment when nobody reads. Readers that overlap, or one
that never ends, would let it fill the disk.
"""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from sqi.errors import UnavailableError

logger = logging.getLogger(__name__)

TRIM_AT_BYTES = 32 * 1024 * 1024
REFUSE_AT_BYTES = 1024 * 1024 * 1024

_READER_TIMEOUT_S = 0.25


class WriteAheadLog:
    def __init__(self, database_path: Path) -> None:
        self._database_path = database_path
        self._path = Path(f"{database_path}-wal")
        self._untrimmed_bytes = 0

    def make_room(self) -> None:
        """Call before each write. Raises UnavailableError rather than let the log grow on."""
        try:
            size_bytes = self._path.stat().st_size
        except OSError:
            return
        self._untrimmed_bytes = min(self._untrimmed_bytes, size_bytes)
        if size_bytes < min(self._untrimmed_bytes + TRIM_AT_BYTES, REFUSE_AT_BYTES):
            return
        if self._trim():
            self._untrimmed_bytes = 0
            return
        self._untrimmed_bytes = size_bytes
        message = (
            f"{self._path} has grown to {size_bytes // 2**20} MiB, because a program keeps a "
            "transaction open on the database; close that program"
        )
        if size_bytes >= REFUSE_AT_BYTES:
            raise UnavailableError(message)
        logger.warning("%s", message)

    def _trim(self) -> bool:
        try:
            with closing(sqlite3.connect(self._database_path, _READER_TIMEOUT_S)) as connection:
                is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except sqlite3.Error as error:
            raise UnavailableError(f"the database {self._database_path} failed: {error}") from error
        return not is_busy
