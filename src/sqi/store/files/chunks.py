"""Packs, their chunks, and who may name or read a chunk."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from sqi.errors import BadRequestError
from sqi.model.files.manifest import Chunk
from sqi.store import bulk
from sqi.store.database import Database
from sqi.store.schema import chunk_senders, chunk_uses, chunks, packs, shared_values

UNUSED_LIFETIME_S = 24 * 3600  # of what an upload has left, so that it can resume

_TOTAL = "stored_bytes"
_UNLESS_THERE = "ON CONFLICT DO NOTHING"
_LOCK = sa.text(
    f"INSERT INTO shared_values (name, value) VALUES ('{_TOTAL}', '0') "
    "ON CONFLICT (name) DO UPDATE SET value = shared_values.value"
)


class StoredChunk(NamedTuple):
    hash: str
    pack_id: str
    position: int
    stored_bytes: int
    size_bytes: int


_CHUNK_INSERTION = bulk.busy_insertion(chunks, StoredChunk._fields, _UNLESS_THERE)
_SENDER_INSERTION = bulk.busy_insertion(chunk_senders, ("hash", "sender"), _UNLESS_THERE)
_USE_INSERTION = bulk.busy_insertion(chunk_uses, ("hash", "scope", "user_id"), _UNLESS_THERE)
STORED_CHUNKS = sa.select(*(chunks.c[name] for name in StoredChunk._fields))


@contextmanager
def changing(database: Database) -> Iterator[sa.Connection]:
    """Alone among changes to the index, also those of servers that do not lead."""
    with database.writing() as connection:
        connection.execute(_LOCK)
        yield connection


def stored_bytes(database: Database) -> int:
    with database.reading() as connection:
        return _total(connection)


def reserve_pack(
    database: Database, pack_id: str, size_bytes: int, now: float, quota_bytes: int | None
) -> bool:
    """Before the pack is written, so that what a crash leaves is found. False past the quota."""
    with changing(database) as connection:
        if quota_bytes and _total(connection) + size_bytes > quota_bytes:
            return False
        times = {"created_at": now, "review_at": now + UNUSED_LIFETIME_S}
        connection.execute(sa.insert(packs), {"id": pack_id, "size_bytes": size_bytes, **times})
        _add_to_total(connection, size_bytes)
    return True


def forget_pack(database: Database, pack_id: str) -> None:
    with changing(database) as connection:
        if size_bytes := connection.scalar(sa.select(packs.c.size_bytes).filter_by(id=pack_id)):
            connection.execute(sa.delete(packs).filter_by(id=pack_id))
            _add_to_total(connection, -size_bytes)


def add_chunks(
    database: Database, sender: str, hashes: Collection[str], new: Sequence[StoredChunk]
) -> None:
    """The sender has shown that it holds all of `hashes`."""
    with changing(database) as connection:
        if new:
            bulk.execute_values(connection, _CHUNK_INSERTION, list(map(list, new)))
        bulk.execute_values(connection, _SENDER_INSERTION, [[it, sender] for it in hashes])


def find_stored(database: Database, hashes: list[str]) -> dict[str, StoredChunk]:
    with database.reading() as connection:
        queries = (STORED_CHUNKS.where(chunks.c.hash.in_(it)) for it in bulk.in_parts(hashes))
        return {row[0]: StoredChunk(*row) for it in queries for row in connection.execute(it)}


def find_missing(database: Database, sender: str, hashes: list[str]) -> list[str]:
    """What others have sent counts as missing, so that a hash alone tells and grants nothing."""
    with database.reading() as connection:
        sent = _sent_sizes(connection, sender, hashes)
    return [it for it in hashes if it not in sent]


def lacking(connection: sa.Connection, sender: str, wanted: Collection[Chunk]) -> list[str]:
    sizes = _sent_sizes(connection, sender, [it.hash for it in wanted])
    for chunk in wanted:
        if sizes.get(chunk.hash, chunk.size_bytes) != chunk.size_bytes:
            raise BadRequestError(f"chunk {chunk.hash} has {sizes[chunk.hash]} bytes; say so")
    return [it.hash for it in wanted if it.hash not in sizes]


def add_uses(connection: sa.Connection, scope: str, uses: Collection[tuple[str, str]]) -> None:
    """Each is a hash, and the id of a snapshot or an output."""
    if uses:
        bulk.execute_values(connection, _USE_INSERTION, [[it, scope, user] for it, user in uses])


def locate(database: Database, scopes: Sequence[str], hashes: list[str]) -> list[StoredChunk]:
    """Those of the chunks that these snapshots, or the outputs of these jobs, use."""
    query = STORED_CHUNKS.where(chunks.c.hash.in_(hashes), _is_in(scopes))
    with database.reading() as connection:
        return [StoredChunk(*row) for row in connection.execute(query)]


def wholly_within(database: Database, scopes: Sequence[str], pack_ids: list[str]) -> set[str]:
    """Those of the packs that hold nothing else."""
    query = (
        sa.select(packs.c.id)
        .join(chunks, chunks.c.pack_id == packs.c.id)
        .where(packs.c.id.in_(pack_ids), _is_in(scopes))
        .group_by(packs.c.id, packs.c.size_bytes)
        .having(sa.func.sum(chunks.c.stored_bytes) == packs.c.size_bytes)
    )
    with database.reading() as connection:
        return set(connection.scalars(query))


def _is_in(scopes: Sequence[str]) -> sa.Exists:
    return sa.exists().where(chunk_uses.c.hash == chunks.c.hash, chunk_uses.c.scope.in_(scopes))


def _sent_sizes(connection: sa.Connection, sender: str, hashes: list[str]) -> dict[str, int]:
    query = sa.select(chunks.c.hash, chunks.c.size_bytes).join(
        chunk_senders, (chunk_senders.c.hash == chunks.c.hash) & (chunk_senders.c.sender == sender)
    )
    queries = (query.where(chunks.c.hash.in_(part)) for part in bulk.in_parts(hashes))
    return {row[0]: row[1] for it in queries for row in connection.execute(it).all()}


def _total(connection: sa.Connection) -> int:
    return int(connection.scalar(sa.select(shared_values.c.value).filter_by(name=_TOTAL)) or 0)


def _add_to_total(connection: sa.Connection, size_bytes: int) -> None:
    total = str(_total(connection) + size_bytes)
    connection.execute(sa.update(shared_values).filter_by(name=_TOTAL).values(value=total))
