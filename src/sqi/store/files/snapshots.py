"""Snapshots: manifests whose chunks are all stored."""

from typing import NamedTuple

import sqlalchemy as sa

from sqi.model.files.manifest import Chunk, SnapshotSummary
from sqi.store.database import Database
from sqi.store.files.chunks import UNUSED_LIFETIME_S, add_uses, changing, lacking
from sqi.store.schema import snapshots

CHUNKS_AT_ONCE = 2000  # so that no commit of the scheduler waits for long


class NewSnapshot(NamedTuple):
    id: str
    sender: str
    manifest: bytes  # JSON, in zstd
    summary: SnapshotSummary
    guarded: tuple[str, ...]  # keys of the inputs that lie among the outputs, and are none


def save_snapshot(
    database: Database, new: NewSnapshot, chunks: list[Chunk], now: float
) -> list[str]:
    """The hashes that its sender has yet to send. With none, it is kept for a job to name."""
    mine = snapshots.c.id == new.id
    keeping = {"kept_until": now + UNUSED_LIFETIME_S}
    with changing(database) as connection:
        is_whole = connection.scalar(sa.select(snapshots.c.is_whole).where(mine))
        if is_whole is None:
            row = {**new._asdict(), "is_whole": False, **keeping}
            connection.execute(sa.insert(snapshots), row)
        else:
            connection.execute(sa.update(snapshots).where(mine).values(keeping))
    if is_whole:
        return []
    missing: list[str] = []
    chunks = sorted(chunks, key=lambda it: it.hash)  # each part then touches few pages
    for start in range(0, len(chunks), CHUNKS_AT_ONCE):
        part = chunks[start : start + CHUNKS_AT_ONCE]
        with changing(database) as connection:
            absent = set(lacking(connection, new.sender, part))
            add_uses(
                connection, new.id, [(it.hash, new.id) for it in part if it.hash not in absent]
            )
        missing += absent
    if not missing:
        with changing(database) as connection:
            connection.execute(sa.update(snapshots).where(mine).values(is_whole=True))
    return missing


def sender_of(database: Database, snapshot_id: str) -> str | None:
    with database.reading() as connection:
        query = sa.select(snapshots.c.sender).filter_by(id=snapshot_id)
        sender: str | None = connection.scalar(query)
    return sender


def keep_snapshot(database: Database, snapshot_id: str, until: float) -> SnapshotSummary | None:
    """After that moment it lasts only as long as a job names it. None if it has been collected."""
    mine = {"id": snapshot_id, "is_whole": True}
    with changing(database) as connection:
        connection.execute(sa.update(snapshots).filter_by(**mine).values(kept_until=until))
        query = sa.select(snapshots.c.summary).filter_by(**mine)
        summary: SnapshotSummary | None = connection.scalar(query)
    return summary


def load_manifest(database: Database, snapshot_id: str) -> bytes:
    query = sa.select(snapshots.c.manifest).filter_by(id=snapshot_id)
    with database.reading() as connection:
        return connection.scalar(query) or b""


def load_guarded(database: Database, snapshot_id: str) -> set[str]:
    query = sa.select(snapshots.c.guarded).filter_by(id=snapshot_id)
    with database.reading() as connection:
        return set(connection.scalar(query) or ())
