"""Finding what nothing uses any more, in transactions that are each short and safe by themselves.

A chunk goes when its last use does, or a day after its upload if it never had one. An upload that
counted on it learns so at its commit, which checks and records its uses in one transaction.
"""

from collections.abc import Collection, Iterator

import sqlalchemy as sa

from sqi.store import bulk
from sqi.store.database import Database
from sqi.store.files.chunks import STORED_CHUNKS, UNUSED_LIFETIME_S, StoredChunk, changing
from sqi.store.files.snapshots import CHUNKS_AT_ONCE
from sqi.store.schema import (
    chunk_senders,
    chunk_uses,
    chunks,
    jobs,
    packs,
    snapshots,
    stored_outputs,
)

_OUTPUTS_AT_ONCE = 200
_IS_UNUSED = ~sa.exists().where(chunk_uses.c.hash == chunks.c.hash)
_USE_DELETION = bulk.deletion(chunk_uses, ("hash", "scope", "user_id"))
_MOVE = bulk.update(chunks, ("pack_id", "position", "stored_bytes"), ("hash",))


def release_snapshots(database: Database, now: float, spared: Collection[str]) -> Iterator[bool]:
    """Yields after each transaction."""
    is_named = sa.exists().where(jobs.c.snapshot_id == snapshots.c.id)
    unwanted = sa.select(snapshots.c.id).where(snapshots.c.kept_until < now, ~is_named)
    with database.reading() as connection:
        ids = set(connection.scalars(unwanted)) - set(spared)
    for snapshot_id in ids:
        mine, has_more = snapshots.c.id == snapshot_id, True
        while has_more:
            with changing(database) as connection:
                if not connection.scalar(unwanted.where(mine)):  # it has been uploaded again
                    break
                connection.execute(sa.update(snapshots).where(mine).values(is_whole=False))
                if not (has_more := _release(connection, [snapshot_id])):
                    connection.execute(sa.delete(snapshots).where(mine))
            yield True


def release_outputs(database: Database) -> Iterator[bool]:
    query = sa.select(stored_outputs.c.id).filter_by(job_id=None).limit(_OUTPUTS_AT_ONCE)
    while True:
        with database.reading() as connection:
            if not (ids := list(connection.scalars(query))):
                return
        with changing(database) as connection:
            if not _release(connection, ids):
                gone = stored_outputs.c.job_id.is_(None) & stored_outputs.c.id.in_(ids)
                connection.execute(sa.delete(stored_outputs).where(gone))
        yield True


def packs_to_review(database: Database, now: float) -> list[str]:
    """The empty ones first, since rewriting the others needs room."""
    has_chunks = sa.exists().where(chunks.c.pack_id == packs.c.id)
    query = sa.select(packs.c.id).where(packs.c.review_at <= now).order_by(has_chunks)
    with database.reading() as connection:
        return list(connection.scalars(query))


def review_pack(database: Database, pack_id: str, now: float) -> list[StoredChunk] | None:
    """The chunks that are left in it, or None if it holds nothing else."""
    mine = chunks.c.pack_id == pack_id
    with changing(database) as connection:
        if not (pack := connection.execute(sa.select(packs).filter_by(id=pack_id)).first()):
            return None
        due_at = pack.created_at + UNUSED_LIFETIME_S
        if due_at <= now:
            _drop(connection, mine & _IS_UNUSED)
        rows = connection.execute(STORED_CHUNKS.where(mine).order_by(chunks.c.position))
        left = [StoredChunk(*row) for row in rows]
        if sum(it.stored_bytes for it in left) < pack.size_bytes:
            return left
        next_review = {"review_at": due_at if due_at > now else None}
        connection.execute(sa.update(packs).filter_by(id=pack_id).values(next_review))
    return None


def move_chunks(database: Database, moved: list[StoredChunk]) -> None:
    with changing(database) as connection:
        bulk.execute_many(connection, _MOVE, [it._asdict() for it in moved])


def drop_damaged(database: Database, damaged: Collection[StoredChunk]) -> None:
    """Their uses stay, so that the next upload of their content mends the jobs that lack them.

    More may be lost than has been read, so that upload must send all that those jobs use.
    """
    hit = chunk_uses.alias().c
    scopes = sa.select(hit.scope).where(hit.hash.in_([it.hash for it in damaged]))
    query = sa.select(chunk_uses.c.hash).where(chunk_uses.c.scope.in_(scopes)).distinct()
    with database.reading() as connection:
        doubted = list(connection.scalars(query))
    for hashes in bulk.in_parts(doubted):
        with changing(database) as connection:
            connection.execute(sa.delete(chunk_senders).where(chunk_senders.c.hash.in_(hashes)))
    drop_copies(database, damaged)


def drop_copies(database: Database, copies: Collection[StoredChunk]) -> None:
    """Unless they have been moved meanwhile."""
    with changing(database) as connection:
        for it in copies:
            _drop(connection, (chunks.c.hash == it.hash) & (chunks.c.pack_id == it.pack_id))


def _release(connection: sa.Connection, user_ids: list[str]) -> bool:
    """Whether they have more uses."""
    query = sa.select(chunk_uses).where(chunk_uses.c.user_id.in_(user_ids)).limit(CHUNKS_AT_ONCE)
    if uses := [dict(row) for row in connection.execute(query).mappings()]:
        bulk.execute_many(connection, _USE_DELETION, uses)
        _drop(connection, chunks.c.hash.in_([it["hash"] for it in uses]) & _IS_UNUSED)
    return len(uses) == CHUNKS_AT_ONCE


def _drop(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    if rows := connection.execute(sa.select(chunks.c.hash, chunks.c.pack_id).where(which)).all():
        hashes, pack_ids = [row[0] for row in rows], {row[1] for row in rows}
        connection.execute(sa.delete(chunks).where(chunks.c.hash.in_(hashes)))
        connection.execute(sa.delete(chunk_senders).where(chunk_senders.c.hash.in_(hashes)))
        connection.execute(sa.update(packs).where(packs.c.id.in_(pack_ids)).values(review_at=0))
