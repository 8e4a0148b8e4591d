"""The blobs and their index together. Every method blocks, so call it in a thread."""

import logging
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from operator import attrgetter

from sqi.errors import (
    BadRequestError,
    ConflictError,
    NotFoundError,
    SqiError,
    StoreFullError,
    UnavailableError,
)
from sqi.files.blobs import open_blobs, pack_key
from sqi.files.packs import Bytes, DamagedError, Record, records_in
from sqi.formatting import file_size
from sqi.model.files.manifest import Chunk
from sqi.protocol.files import MAX_HASHES, LocateRequest, PackRange
from sqi.server.config import ServerConfig
from sqi.server.files.tickets import ReadRange, Tickets
from sqi.store.database import Database
from sqi.store.files import chunks as index
from sqi.store.files.chunks import StoredChunk
from sqi.store.files.unused import drop_copies, drop_damaged

logger = logging.getLogger(__name__)

MARKER_KEY = "sqi-file-store"
MARKER = b"The file store of a farm. Only its servers may change anything here.\n"

_MAKE_ROOM = "delete jobs that are no longer needed"
_LOST = (
    "the file store has lost some of this job's files; `sqi submit --upload` sends inputs again, "
    "and `sqi requeue` makes outputs again"
)


class FileStore:
    def __init__(self, config: ServerConfig, database: Database) -> None:
        self.database = database
        self.blobs = open_blobs(config.file_store_place)
        self.tickets = Tickets(database)
        self.quota_bytes = config.file_store_quota_mb * 2**20 or None

    def room_bytes(self, stored_bytes: int) -> int | None:
        by_quota = self.quota_bytes and max(0, self.quota_bytes - stored_bytes)
        return min(
            (it for it in (by_quota, self.blobs.room_bytes()) if it is not None), default=None
        )

    def put(self, sender: str, pack: Bytes) -> None:
        """Verifies each chunk, and stores those that are new, or whose stored copy is damaged."""
        try:
            records = list(islice(records_in(pack), MAX_HASHES + 1))
            if not 0 < len(records) <= MAX_HASHES:
                raise DamagedError(f"a pack holds 1 to {MAX_HASHES:,} chunks")
            sizes = {it.hash: len(it.content()) for it in records}
        except DamagedError as error:
            raise BadRequestError(f"the pack was not stored: {error}") from None
        known = index.find_stored(self.database, list(sizes))
        if damaged := self._find_damaged(list(known.values())):
            drop_copies(self.database, damaged)
        sound = known.keys() - {it.hash for it in damaged}
        new = {it.hash: it for it in records if it.hash not in sound}
        written = self.write_pack([(it, sizes[it.hash]) for it in new.values()]) if new else []
        index.add_chunks(self.database, sender, sizes, written)

    def write_pack(
        self, records: Sequence[tuple[Record, int]], *, is_limited: bool = True
    ) -> list[StoredChunk]:
        """Each record comes with the size of its content. The caller enters them in the index."""
        self.require_own()
        pack_id, position, written = uuid.uuid4().hex, 0, []
        for record, size_bytes in records:
            written.append(
                StoredChunk(record.hash, pack_id, position, len(record.whole), size_bytes)
            )
            position += len(record.whole)
        if (
            is_limited
            and (room_bytes := self.blobs.room_bytes()) is not None
            and position > room_bytes
        ):
            raise StoreFullError(f"the disk of the file store is full; free some, or {_MAKE_ROOM}")
        quota_bytes = self.quota_bytes if is_limited else None
        if not index.reserve_pack(self.database, pack_id, position, time.time(), quota_bytes):
            raise StoreFullError(
                f"the file store has reached its quota of {file_size(quota_bytes or 0)}; "
                f"{_MAKE_ROOM}, or raise file_store_quota_mb"
            )
        try:
            self.blobs.write(pack_key(pack_id), [record.whole for record, _ in records])
        except SqiError:
            with suppress(SqiError):  # then it is collected later
                self.delete_pack(pack_id)
            raise
        return written

    def delete_pack(self, pack_id: str) -> None:
        self.blobs.delete(pack_key(pack_id))
        index.forget_pack(self.database, pack_id)

    def locate(self, scopes: Sequence[str], request: LocateRequest) -> list[PackRange]:
        """`scopes` are the snapshots, and the jobs whose outputs, the caller may read."""
        found = index.locate(self.database, scopes, request.hashes)
        if len(found) < len(set(request.hashes)):  # the same whether or not another job has it
            raise ConflictError(_LOST)
        if request.is_suspect and self._drop_damaged(found):
            raise ConflictError(_LOST)
        runs = list(_runs(found))
        urls = {it.pack_id: self.blobs.direct_url(pack_key(it.pack_id)) for it in runs}
        # Such a URL opens the whole pack, so the pack may hold nothing else.
        offered = [key for key, url in urls.items() if url and request.is_direct]
        direct = index.wholly_within(self.database, scopes, offered) if offered else set()
        return [
            PackRange(
                (it.pack_id in direct and urls[it.pack_id]) or self.tickets.path_for(it),
                it.position,
                it.size_bytes,
            )
            for it in runs
        ]

    def contents(self, chunks: Iterable[Chunk]) -> Iterator[Bytes]:
        for chunk in chunks:
            for _ in range(2):  # it may be moved to another pack meanwhile
                stored = index.find_stored(self.database, [chunk.hash]).get(chunk.hash)
                if stored and (record := self.read_record(stored)):
                    yield record.content()
                    break
            else:
                self._drop_damaged([stored] if stored else [])
                raise ConflictError(_LOST)

    def read_record(self, chunk: StoredChunk) -> Record | None:
        """None if it is gone or damaged."""
        with suppress(NotFoundError, DamagedError):
            whole = self.blobs.read(pack_key(chunk.pack_id), chunk.position, chunk.stored_bytes)
            for record in records_in(whole):
                if record.hash == chunk.hash and record.content():
                    return record
        return None

    def require_own(self) -> None:
        """A store that is not mounted, or another server's, must not pass for one that lost all."""
        try:
            self.blobs.read(MARKER_KEY, 0, 1)
        except NotFoundError:
            if not index.stored_bytes(self.database):
                return self.blobs.write(MARKER_KEY, [MARKER])
            with suppress(NotFoundError):  # another upload has begun meanwhile
                self.blobs.read(MARKER_KEY, 0, 1)
                return None
            raise UnavailableError(
                f"{self.blobs.name} does not hold this farm's files. Mount it, and give every "
                f"server the same file_store; if the files are gone for good, put a file named "
                f"{MARKER_KEY} there"
            ) from None

    def _drop_damaged(self, chunks: list[StoredChunk]) -> bool:
        if damaged := self._find_damaged(chunks):
            drop_damaged(self.database, damaged)
        return bool(damaged)

    def _find_damaged(self, chunks: list[StoredChunk]) -> list[StoredChunk]:
        sound: set[str] = set()
        for run in _runs(chunks):  # a small file must not cost a request of its own
            with suppress(NotFoundError, DamagedError):
                content = self.blobs.read(pack_key(run.pack_id), run.position, run.size_bytes)
                sound |= {it.hash for it in records_in(content) if it.content()}
        if not (suspects := [it for it in chunks if it.hash not in sound]):
            return []
        self.require_own()
        suspects = [it for it in suspects if not self.read_record(it)]
        latest = index.find_stored(self.database, [it.hash for it in suspects])
        damaged = [it for it in suspects if latest.get(it.hash) == it]
        for pack_id in {it.pack_id for it in damaged}:
            logger.error("%s is damaged or gone in %s", pack_key(pack_id), self.blobs.name)
        return damaged


def _runs(chunks: list[StoredChunk]) -> Iterator[ReadRange]:
    in_order = sorted(chunks, key=attrgetter("pack_id", "position"))
    for pack_id, its in groupby(in_order, attrgetter("pack_id")):
        run = None
        for chunk in its:
            if run and run.position + run.size_bytes == chunk.position:
                run.size_bytes += chunk.stored_bytes
            else:
                yield from [run] if run else []
                run = ReadRange(pack_id, chunk.position, chunk.stored_bytes)
        yield from [run] if run else []
