"""Freeing the room of the files that no job has any more."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from sqi.errors import SqiError
from sqi.server.files.store import FileStore
from sqi.store.files import unused
from sqi.throttled_log import ThrottledLog

logger = logging.getLogger(__name__)

_INTERVAL_S = 300.0
_PAUSE_S = 0.01  # in which a commit that has waited for the database gets it


def removal_lock(data_dir: Path) -> filelock.BaseFileLock:
    """A backup holds it, so that no pack goes while it is copied."""
    return filelock.FileLock(data_dir / "files.lock", mode=0o600, thread_local=False)


class Collector:
    def __init__(self, store: FileStore, data_dir: Path) -> None:
        self.is_wanted = asyncio.Event()
        self._store = store
        self._lock = removal_lock(data_dir)
        self._spared: Counter[str] = Counter()
        self._log = ThrottledLog(logger)

    @contextmanager
    def sparing(self, snapshot_id: str) -> Iterator[None]:
        """For the moment in which a job that names it is being stored."""
        self._spared[snapshot_id] += 1
        try:
            yield
        finally:
            self._spared -= Counter([snapshot_id])

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.is_wanted.wait(), _INTERVAL_S)
            self.is_wanted.clear()
            steps = self.collect(time.time(), set(self._spared))
            try:
                while await asyncio.to_thread(next, steps, False):
                    await asyncio.sleep(_PAUSE_S)
            except (SqiError, OSError) as error:
                self._log.error(f"unused files stay for now: {error}")

    def collect(self, now: float, spared: Collection[str] = ()) -> Iterator[bool]:
        """Yields after each piece of work."""
        database = self._store.database
        yield from unused.release_snapshots(database, now, spared)
        yield from unused.release_outputs(database)
        for pack_id in unused.packs_to_review(database, now):
            try:
                with self._lock.acquire(blocking=False):
                    self._review(pack_id, now)
            except filelock.Timeout:
                return
            yield True

    def _review(self, pack_id: str, now: float) -> None:
        store = self._store
        store.require_own()
        if (left := unused.review_pack(store.database, pack_id, now)) is None:
            return
        records = {it: store.read_record(it) for it in left}
        if damaged := [it for it, record in records.items() if not record]:
            logger.error("pack %s is damaged or gone in %s", pack_id, store.blobs.name)
            unused.drop_damaged(store.database, damaged)
        if kept := [(record, it.size_bytes) for it, record in records.items() if record]:
            unused.move_chunks(store.database, store.write_pack(kept, is_limited=False))
        store.delete_pack(pack_id)
