"""Adding, listing, testing and removing addresses. No answer or error holds a URL."""

import time
import uuid

from sqi.errors import BadRequestError, NotFoundError
from sqi.model.history import HistoryEntry, SubjectKind, shortened
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.notifications import Address, Occasion, describe_scope
from sqi.protocol.api import LONGEST_NAME, to_datetime
from sqi.protocol.notifications import NotificationAddress, NotificationRequest, NotificationTest
from sqi.server.runtime.backend import Backend
from sqi.server.runtime.notifications import sending
from sqi.server.runtime.requesters import requester
from sqi.store import addresses


async def add_address(
    backend: Backend, request: NotificationRequest, proxy_url: str
) -> NotificationAddress:
    owner, project = _read_name("owner", request.owner), _read_name("project", request.project)
    name, url = _read_name("name", request.name or None), request.url.strip()
    occasions = _read_occasions(request.events, is_for_all=not (owner or project))
    service = await sending.name_service(url)
    address = Address(
        id=str(uuid.uuid4()),
        name=name or service,
        service=service,
        owner=owner,
        project=project,
        occasions=occasions,
        proxy_url=proxy_url,
        created_at=time.time(),
    )
    await backend.query(addresses.add_address, address, url, _entry("added", address))
    return _view(backend, address, 0)


async def list_addresses(backend: Backend) -> list[NotificationAddress]:
    found = await backend.query(addresses.list_addresses)
    owed = await backend.query(addresses.count_owed)
    return [_view(backend, it, owed.get(it.id, 0)) for it in found]


async def send_test(backend: Backend, address_id: str) -> NotificationTest:
    """At once and only once, past the outbox."""
    destination = await _find(backend, address_id)
    address = destination.address
    problem = await sending.send(destination.url, [], backend.notifier.farm_url(address))
    await backend.query(addresses.settle, address_id, 0, problem, time.time())
    if address.problem and not problem:
        backend.notifier.start_over(address_id)
    return NotificationTest(is_delivered=not problem, problem=problem or None)


async def remove_address(backend: Backend, address_id: str) -> None:
    address = (await _find(backend, address_id)).address
    await backend.query(addresses.remove_address, address_id, _entry("removed", address))
    backend.notifier.start_over(address_id)


async def _find(backend: Backend, address_id: str) -> addresses.Destination:
    if destination := await backend.query(addresses.find_destination, address_id):
        return destination
    raise NotFoundError("there is no such address; it may have been removed")


def _read_name(field: str, text: str | None) -> str | None:
    if text is None:
        return None
    if not (text := text.strip()):
        raise BadRequestError(f"{field}: it is empty; give a name, or leave it out")
    if len(text) > LONGEST_NAME:
        raise BadRequestError(f"{field}: it is too long; keep to {LONGEST_NAME} characters")
    if "://" in text or not text.isprintable():
        raise BadRequestError(f"{field}: others can read it; give a name on one line, and no URL")
    return text


def _read_occasions(events: list[Occasion] | None, *, is_for_all: bool) -> tuple[Occasion, ...]:
    possible = tuple(it for it in Occasion if is_for_all or it is not Occasion.QUARANTINED)
    if events is None:
        return possible
    if not events:
        raise BadRequestError(f"events: choose at least one of {', '.join(possible)}")
    if not set(events) <= set(possible):
        raise BadRequestError(
            "events: a quarantined worker has no owner or project; leave quarantined out, or add "
            "an address for the whole farm"
        )
    return tuple(it for it in possible if it in events)


def _entry(verb: str, address: Address) -> HistoryEntry:
    scope = describe_scope(address.owner, address.project)
    return HistoryEntry(
        at=time.time(),
        actor=requester.get().name,
        subject_kind=SubjectKind.FARM,  # released clients know no further kind
        subject_id=DEFAULT_ID,
        subject_name=DEFAULT_ID,
        action="changed",
        detail=shortened(
            f"{verb} notification address {address.id[:8]} ({address.name}) for {scope}"
        ),
    )


def _view(backend: Backend, address: Address, owed_count: int) -> NotificationAddress:
    return NotificationAddress(
        id=address.id,
        name=address.name,
        service=address.service,
        owner=address.owner,
        project=address.project,
        events=list(address.occasions),
        link_url=backend.notifier.farm_url(address),
        created_at=to_datetime(address.created_at),
        delivered_at=to_datetime(address.delivered_at),
        owed_count=owed_count,
        problem=address.problem or None,
    )
