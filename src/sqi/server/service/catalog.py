"""Reading and changing what admins set up. Each kind of record is one `Collection`."""

import time
import uuid
from collections.abc import Awaitable, Callable, Container
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

import msgspec

from sqi.errors import BadRequestError
from sqi.model import catalog as records
from sqi.model.catalog import Kind, Record
from sqi.model.listing import JobFilter, PageRequest
from sqi.protocol import api
from sqi.protocol import catalog as views
from sqi.protocol.api import to_datetime
from sqi.scheduler import events
from sqi.scheduler.placement.pools import seats_in_use
from sqi.scheduler.placement.queues import is_bound_to
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.service.paging import page_of, slice_page
from sqi.server.service.pools import count_needing_jobs, count_waiting_jobs, seat_holders
from sqi.server.service.template_reader import in_reader
from sqi.store.queries import list_job_ids
from sqi.templates.checking import check_environments

View = TypeVar("View")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Collection(Generic[Kind, View]):
    kind: type[Kind]
    view: Callable[[SchedulerState, Kind], View]
    # Our own fields, which a client that does not know them must not reset.
    kept_when_absent: tuple[str, ...] = ()
    kept_unless_given: tuple[str, ...] = ()  # likewise, but for these null is a value
    check: Callable[[Kind], Awaitable[None]] | None = None
    sums_over_workers: bool = False  # so its view stays off the event loop

    async def all(self, backend: Backend) -> list[View]:
        def view_all(state: SchedulerState) -> list[View]:
            found = sorted(state.catalog.all(self.kind), key=lambda record: record.name)
            return [self.view(state, record) for record in found]

        return await self._read(backend, view_all)

    async def get(self, backend: Backend, record_id: str) -> View:
        return await self._read(
            backend, lambda state: self.view(state, state.catalog.get(self.kind, record_id))
        )

    async def save(
        self,
        backend: Backend,
        request: Any,
        record_id: str | None = None,
        *,
        is_new: bool,
        given_fields: Container[str] | None = None,
    ) -> View:
        """Create a record, or replace one, from the API's request object for this kind.

        `given_fields` are those that its sender wrote out, if that was not all of them.
        """
        fields, now = asdict(request), time.time()
        kept = tuple(name for name in self.kept_when_absent if fields[name] is None)
        if given_fields is not None:
            kept += tuple(name for name in self.kept_unless_given if name not in given_fields)
        fields = {name: value for name, value in fields.items() if name not in kept}
        fields |= {"id": record_id or str(uuid.uuid4()), "created_at": now, "updated_at": now}
        draft = msgspec.convert(fields, self.kind)
        if self.check:
            await self.check(draft)
        record = await backend.loop.ask(events.RecordSaved(draft, is_new, kept))
        return await self._read(backend, lambda state: self.view(state, record))

    async def delete(self, backend: Backend, record_id: str) -> None:
        await backend.loop.ask(events.RecordDeleted(self.kind, record_id))

    async def _read(self, backend: Backend, read: Callable[[SchedulerState], Result]) -> Result:
        if self.sums_over_workers:
            return await backend.view_farm(read)
        async with backend.loop.reading() as state:
            return read(state)


async def list_queues(
    backend: Backend, farm_id: str | None, paused: bool | None, paging: PageRequest
) -> api.Page[views.Queue]:
    found = [
        queue
        for queue in await queues.all(backend)
        if queue.farm_id == (farm_id or queue.farm_id) and paused in (None, queue.paused)
    ]
    found.sort(key=lambda queue: getattr(queue, paging.sort_by), reverse=paging.descending)
    return page_of(list(slice_page(found, paging)), len(found), paging)


@dataclass(frozen=True, kw_only=True)
class QueueUse:
    active_job_count: int
    ended_job_count: int
    worker_count: int  # those that serve no other queue


async def get_queue_use(backend: Backend, queue: views.Queue) -> QueueUse:
    _, total = await backend.query(list_job_ids, JobFilter(queue_id=queue.id), PageRequest(limit=1))
    async with backend.loop.reading() as state:
        active = sum(
            job.queue_id == queue.id and not job.status.is_terminal for job in state.jobs.values()
        )
        worker_count = sum(
            is_bound_to(state, records.Queue, it.profile.queue_id, queue.id)
            and is_bound_to(state, records.FarmRecord, it.profile.farm_id, queue.farm_id)
            for it in state.workers.values()
            if it.profile.queue_id
        )
    ended = max(0, total - active)
    return QueueUse(active_job_count=active, ended_job_count=ended, worker_count=worker_count)


def _fields(record: Record) -> dict[str, Any]:
    times = {
        "created_at": to_datetime(record.created_at),
        "updated_at": to_datetime(record.updated_at),
    }
    return msgspec.structs.asdict(record) | times


async def count_jobs_needing(backend: Backend, pool: views.UsagePool) -> int:
    def count(state: SchedulerState) -> int:
        return count_needing_jobs(state, state.catalog.get(records.UsagePool, pool.id).unique_name)

    return await backend.view_farm(count)


def _view_queue(state: SchedulerState, queue: records.Queue) -> views.Queue:
    files = [api.TemplateFile(template=it.template, source=it.source) for it in queue.environments]
    fields = _fields(queue)
    fields |= {"environments": files, "allowed_submitters": list(queue.allowed_submitters)}
    return views.Queue(**fields, running_task_count=state.running_by_queue[queue.id])


async def _check_queue(queue: records.Queue) -> None:
    for name in queue.allowed_submitters:
        if not name.strip() or len(name) > api.LONGEST_NAME:
            raise BadRequestError(
                f"allowed_submitters: {name[:40]!r} will not do; "
                f"write a token's name, of 1 to {api.LONGEST_NAME} characters"
            )
    if queue.environments:
        await in_reader(check_environments, queue.environments, {})


def _view_pool(state: SchedulerState, pool: records.UsagePool) -> views.UsagePool:
    in_use = seats_in_use(state, pool)
    available = max(0, pool.max_concurrent - in_use)
    return views.UsagePool(
        **_fields(pool),
        in_use=in_use,
        available=available,
        holders=seat_holders(state, pool),
        waiting_job_count=count_waiting_jobs(state, pool),
    )


def _view_storage(
    _state: SchedulerState, location: records.StorageLocation
) -> views.StorageLocation:
    in_s3 = {root.lower().startswith("s3://") for root in location.roots.values()}
    return views.StorageLocation(
        **_fields(location),
        type="mixed" if len(in_s3) == 2 else "s3" if True in in_s3 else "filesystem",
    )


def _view_compute(
    state: SchedulerState, location: records.ComputeLocation
) -> views.ComputeLocation:
    worker_count = sum(
        worker.connection is not None
        and not worker.disabled
        and worker.profile.compute_location.lower() == location.unique_name
        for worker in state.workers.values()
    )
    return views.ComputeLocation(**_fields(location), worker_count=worker_count)


_TIME_LIMITS = ("timeout_seconds", "stall_timeout_seconds")

farms = Collection(
    records.FarmRecord,
    lambda _, record: views.Farm(**_fields(record)),
    kept_unless_given=_TIME_LIMITS,
)
queues = Collection(
    records.Queue,
    _view_queue,
    kept_when_absent=("environments", "allowed_submitters"),
    kept_unless_given=(*_TIME_LIMITS, "max_priority"),
    check=_check_queue,
)
usage_pools = Collection(
    records.UsagePool, _view_pool, kept_when_absent=("counted_per",), sums_over_workers=True
)
storage_locations = Collection(records.StorageLocation, _view_storage)
compute_locations = Collection(records.ComputeLocation, _view_compute, sums_over_workers=True)
