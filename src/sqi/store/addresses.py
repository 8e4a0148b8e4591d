"""The addresses that notifications go to, and the alerts that the outbox holds for each."""

from dataclasses import dataclass, field

import sqlalchemy as sa
from msgspec.structs import asdict

from sqi.errors import ConflictError
from sqi.model.history import HistoryEntry
from sqi.model.notifications import MAX_ADDRESSES, Address, Alert
from sqi.store.database import Database
from sqi.store.history import add_entry
from sqi.store.schema import notification_addresses as addresses
from sqi.store.schema import webhook_outbox as outbox

_ADDRESSES = sa.select(*(addresses.c[name] for name in Address.__struct_fields__)).order_by(
    addresses.c.created_at, addresses.c.id
)


@dataclass(frozen=True, slots=True)
class Destination:
    address: Address
    url: str = field(repr=False)


def read_addresses(connection: sa.Connection) -> list[Address]:
    return [Address(**row) for row in connection.execute(_ADDRESSES).mappings()]


def list_addresses(database: Database) -> list[Address]:
    with database.reading() as connection:
        return read_addresses(connection)


def find_destination(database: Database, address_id: str) -> Destination | None:
    query = _ADDRESSES.add_columns(addresses.c.url).where(addresses.c.id == address_id)
    with database.reading() as connection:
        row = dict(connection.execute(query).mappings().first() or {})
    return Destination(url=row.pop("url"), address=Address(**row)) if row else None


def add_address(database: Database, address: Address, url: str, entry: HistoryEntry) -> None:
    twins = sa.select(addresses.c.id, addresses.c.occasions).filter_by(
        url=url, owner=address.owner, project=address.project
    )
    with database.writing() as connection:
        if len(read_addresses(connection)) >= MAX_ADDRESSES:
            raise ConflictError(f"a farm has at most {MAX_ADDRESSES} addresses; remove one first")
        for twin_id, occasions in connection.execute(twins).all():
            if set(occasions) & set(address.occasions):
                raise ConflictError(
                    f"address {twin_id[:8]} sends such messages to this URL already; "
                    "remove it first to change its events"
                )
        connection.execute(sa.insert(addresses), asdict(address) | {"url": url})
        add_entry(connection, entry)


def remove_address(database: Database, address_id: str, entry: HistoryEntry) -> None:
    with database.writing() as connection:
        connection.execute(sa.delete(outbox).filter_by(address_id=address_id))
        if connection.execute(sa.delete(addresses).filter_by(id=address_id)).rowcount:
            add_entry(connection, entry)


def count_owed(database: Database) -> dict[str, int]:
    """By the id of each address that is owed any."""
    query = sa.select(outbox.c.address_id, sa.func.count()).where(outbox.c.address_id.is_not(None))
    with database.reading() as connection:
        return {row[0]: row[1] for row in connection.execute(query.group_by(outbox.c.address_id))}


def newest_owed(database: Database, address_id: str) -> int | None:
    query = sa.select(sa.func.max(outbox.c.sequence)).where(outbox.c.address_id == address_id)
    with database.reading() as connection:
        sequence: int | None = connection.scalar(query)
        return sequence


def owed_alerts(database: Database, address_id: str, limit: int) -> dict[int, Alert]:
    """The newest, by their sequence, from the oldest of them on."""
    query = sa.select(outbox.c.sequence, outbox.c.alert).where(outbox.c.address_id == address_id)
    with database.reading() as connection:
        rows = connection.execute(query.order_by(outbox.c.sequence.desc()).limit(limit)).all()
    return {row.sequence: row.alert for row in reversed(rows)}


def settle(database: Database, address_id: str, up_to: int, problem: str, now: float) -> int:
    """Note how a try went, and take alerts up to a sequence out. Returns how many those were."""
    changes: dict[str, object] = {"failure_count": 0, "delivered_at": now}
    if problem:
        changes = {"failure_count": addresses.c.failure_count + 1}
    settled = sa.delete(outbox).where(outbox.c.address_id == address_id, outbox.c.sequence <= up_to)
    with database.writing() as connection:
        update = sa.update(addresses).filter_by(id=address_id)
        connection.execute(update.values(problem=problem, **changes))
        return connection.execute(settled).rowcount
