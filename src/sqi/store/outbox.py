"""The webhook calls that are still to be made. The commit of each one's cause adds its row."""

from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from sqi.model.job_end import JobEnd
from sqi.model.notifications import Alert
from sqi.store.database import Database
from sqi.store.schema import webhook_outbox as outbox

_IS_CALL = outbox.c.address_id.is_(None)  # the other rows are for notifications


@dataclass(frozen=True, slots=True)
class Call:
    sequence: int
    event: JobEnd | Alert
    failure_count: int
    due_at: float


def next_calls(database: Database, limit: int) -> tuple[list[Call], int]:
    """The calls that are due soonest, and how many there are in all."""
    soonest = sa.select(outbox).where(_IS_CALL).order_by(outbox.c.due_at, outbox.c.sequence)
    with database.reading() as connection:
        rows = connection.execute(soonest.limit(limit))
        calls = [
            Call(it.sequence, it.job_end or it.alert, it.failure_count, it.due_at) for it in rows
        ]
        return calls, connection.scalar(sa.select(sa.func.count()).where(_IS_CALL)) or 0


def settle_calls(database: Database, finished: Iterable[Call], postponed: Iterable[Call]) -> None:
    with database.writing() as connection:
        sequences = [call.sequence for call in finished]
        connection.execute(sa.delete(outbox).where(outbox.c.sequence.in_(sequences)))
        for call in postponed:
            update = sa.update(outbox).filter_by(sequence=call.sequence)
            connection.execute(update.values(failure_count=call.failure_count, due_at=call.due_at))


def drop_oldest_calls(database: Database, count: int) -> None:
    oldest = sa.select(outbox.c.sequence).where(_IS_CALL).order_by(outbox.c.sequence).limit(count)
    with database.writing() as connection:
        connection.execute(sa.delete(outbox).where(outbox.c.sequence.in_(oldest)))
