"""Reading and changing what admins set up. Each kind of record is one `Collection`."""

import re
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec.structs import asdict

from sqi.errors import BadRequestError
from sqi.model.catalog import Kind, Record, UsagePool
from sqi.protocol import api
from sqi.scheduler import events
from sqi.scheduler.pools import seats_in_use
from sqi.scheduler.state import Farm
from sqi.server.service.backend import Backend
from sqi.server.service.views import moment

Request = TypeVar("Request")
View = TypeVar("View")

_MOST_SEATS = 2**31 - 1


@dataclass(frozen=True)
class Collection(Generic[Kind, Request, View]):
    kind: type[Kind]
    check: Callable[[Request], None]
    view: Callable[[Farm, Kind], View]

    async def all(self, backend: Backend) -> list[View]:
        async with backend.loop.reading() as farm:
            records = sorted(farm.catalog.all(self.kind), key=lambda record: record.name)
            return [self.view(farm, record) for record in records]

    async def get(self, backend: Backend, record_id: str) -> View:
        async with backend.loop.reading() as farm:
            return self.view(farm, farm.catalog.get(self.kind, record_id))

    async def save(self, backend: Backend, request: Request, record_id: str | None = None) -> View:
        """Create a record or, given an id, replace all of one."""
        self.check(request)
        now = time.time()
        draft = self.kind(
            id=record_id or str(uuid.uuid4()), created_at=now, updated_at=now, **vars(request)
        )
        record = await backend.loop.ask(events.RecordSaved(draft, is_new=record_id is None))
        assert isinstance(record, self.kind)
        async with backend.loop.reading() as farm:
            return self.view(farm, record)

    async def delete(self, backend: Backend, record_id: str) -> None:
        await backend.loop.ask(events.RecordDeleted(self.kind, record_id))


def _fields(record: Record) -> dict[str, Any]:
    times = {"created_at": moment(record.created_at), "updated_at": moment(record.updated_at)}
    return asdict(record) | times


def _check_pool(request: api.UsagePoolRequest) -> None:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", request.name) or len(request.name) > 200:
        raise BadRequestError(
            f"name: {request.name!r} cannot follow amount.usagepool.; "
            "use up to 200 letters, digits, _ and -"
        )
    if not 1 <= request.max_concurrent <= _MOST_SEATS:
        raise BadRequestError(f"max_concurrent: write a number of seats from 1 to {_MOST_SEATS}")


def _view_pool(farm: Farm, pool: UsagePool) -> api.UsagePool:
    in_use = seats_in_use(farm, pool)
    available = max(0, pool.max_concurrent - in_use)
    return api.UsagePool(**_fields(pool), in_use=in_use, available=available)


usage_pools = Collection(UsagePool, _check_pool, _view_pool)
