"""Electing the one server that schedules.

The leader's row holds an epoch. Every write of a leader first updates that row where the epoch is
its own, which also renews its lease. A takeover raises the epoch, so it waits for any commit that
is under way, and after it the old leader can commit nothing.
"""

from dataclasses import asdict, dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from sqi.store.postgres import PostgresDatabase
from sqi.store.schema import leader

_NOW = sa.extract("epoch", sa.func.clock_timestamp())


@dataclass(frozen=True, slots=True)
class Candidate:
    server_id: str  # the same after a restart, and never that of another living server
    url: str
    pin: str  # empty without TLS


@dataclass(frozen=True, slots=True)
class Leader:
    epoch: int
    server: Candidate


def elect(database: PostgresDatabase, candidate: Candidate, timeout_s: float) -> Leader | None:
    """Make the candidate leader unless another holds the lease. None after a lost race."""
    is_open = sa.or_(
        leader.c.renewed_at < _NOW - timeout_s, leader.c.server_id == candidate.server_id
    )
    with database.reading() as connection:
        row = connection.execute(sa.select(leader, is_open.label("is_open"))).first()
    if row is not None and not row.is_open:
        return Leader(row.epoch, Candidate(row.server_id, row.url, row.pin))
    values = {**asdict(candidate), "renewed_at": _NOW}
    takeover = (
        insert(leader)
        .values(id=1, epoch=1, **values)
        .on_conflict_do_update(
            index_elements=["id"], set_={**values, "epoch": leader.c.epoch + 1}, where=is_open
        )
    )
    with database.writing() as connection:
        epoch = connection.scalar(takeover.returning(leader.c.epoch))
    return None if epoch is None else Leader(epoch, candidate)


def renew(fenced: PostgresDatabase) -> None:
    with fenced.writing():
        pass


def resign(fenced: PostgresDatabase) -> None:
    """End the lease, so that another server can take over at once."""
    with fenced.writing() as connection:
        connection.execute(sa.update(leader).values(epoch=leader.c.epoch + 1, renewed_at=0))
