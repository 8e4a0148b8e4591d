"""Reading and managing workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqi import __version__
from sqi.errors import BadRequestError
from sqi.integrations.applications import BUILTIN_APPLICATIONS
from sqi.model.catalog import FarmRecord, Queue
from sqi.model.lending.schedule import read_schedule
from sqi.model.lending.terms import LONGEST_IDLE_AFTER_S, Lending
from sqi.model.listing import PageRequest
from sqi.model.matching.offer import Offer, deciding_tags, split_version_tag
from sqi.model.matching.requirements import DEFAULT_ID, TAG_PREFIX
from sqi.model.matching.wording import describe_work
from sqi.model.profile import Gpu, WorkerProfile
from sqi.model.states import WorkerStatus
from sqi.model.task_space import task_name
from sqi.protocol import api
from sqi.protocol.api import to_datetime
from sqi.scheduler import events
from sqi.scheduler.entities import Worker
from sqi.scheduler.lifecycle.progress import running_status
from sqi.scheduler.placement.queues import is_bound_to
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.service.paging import page_of, slice_page


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerFilter:
    status: WorkerStatus | None = None
    compute_location: str | None = None
    farm_id: str | None = None
    queue_id: str | None = None

    def admits(self, state: SchedulerState, worker: Worker) -> bool:
        """A worker that serves all farms is listed under each, and likewise for queues."""
        profile = worker.profile
        return (
            self.status in (None, worker.status)
            and self.compute_location in (None, profile.compute_location)
            and (not self.farm_id or is_bound_to(state, FarmRecord, profile.farm_id, self.farm_id))
            and (not self.queue_id or is_bound_to(state, Queue, profile.queue_id, self.queue_id))
        )


async def list_workers(
    backend: Backend, wanted: WorkerFilter, paging: PageRequest
) -> api.Page[api.Worker]:
    sort_keys: dict[str, Callable[[Worker], Any]] = {
        "hostname": lambda worker: (worker.profile.hostname, worker.profile.name),
        "name": lambda worker: worker.profile.name,
        "status": lambda worker: worker.status,
        "registered_at": lambda worker: worker.registered_at,
        "last_heartbeat_at": lambda worker: backend.links.last_heard_at.get(worker.id, 0.0),
    }
    async with backend.loop.reading() as state:
        found = [worker for worker in state.workers.values() if wanted.admits(state, worker)]
        found.sort(key=sort_keys[paging.sort_by], reverse=paging.descending)
        return page_of(
            [_view(backend, state, it) for it in slice_page(found, paging)], len(found), paging
        )


async def view_workers(backend: Backend, worker_ids: list[str]) -> dict[str, api.Worker]:
    async with backend.loop.reading() as state:
        return {
            it: _view(backend, state, state.workers[it]) for it in worker_ids if it in state.workers
        }


async def get_worker(backend: Backend, worker_id: str) -> api.WorkerDetail:
    async with backend.loop.reading() as state:
        worker = state.worker(worker_id)
        summary = _view(backend, state, worker)
        profile, changes = worker.profile, worker.changes
        attempts = [it for it in worker.attempts.values() if it.step.job.id in state.jobs]
    current_tasks = []
    for attempt in attempts:
        task = attempt.task_key
        space = (await backend.contents.get(task.job_id, task.step_order)).tasks
        current_tasks.append(
            api.CurrentTask(
                id=str(task),
                job_id=task.job_id,
                name=task_name(attempt.step.name, space, task.task_index),
                status=running_status(attempt),
                assigned_at=to_datetime(attempt.started_at),
            )
        )
    return api.WorkerDetail(
        **vars(summary),
        tag_sources={key: tag.source for key, tag in profile.tags.items()},
        tag_evidence={key: tag.evidence for key, tag in profile.tags.items() if tag.evidence},
        gpus=[
            api.GpuSummary(vendor=it.vendor, model=it.model, vram_mb=it.vram_mb, count=1)
            for it in profile.gpus
        ],
        scratch_mb=profile.scratch_mb,
        changes=[
            api.CapabilityChange(at=to_datetime(it.at), description=it.description)
            for it in changes
        ],
        current_tasks=current_tasks,
    )


async def set_disabled(backend: Backend, worker_id: str, *, disabled: bool) -> api.WorkerChanged:
    return await _change(backend, events.WorkerSwitched(worker_id, disabled))


async def release_worker(backend: Backend, worker_id: str) -> api.WorkerChanged:
    return await _change(backend, events.WorkerReleased(worker_id))


async def evict_worker(backend: Backend, worker_id: str) -> api.WorkerChanged:
    return await _change(backend, events.WorkerEvicted(worker_id))


async def set_lending(backend: Backend, worker_id: str, wanted: api.Lending) -> api.WorkerDetail:
    schedule = (
        None if wanted.schedule is None else tuple(" ".join(it.split()) for it in wanted.schedule)
    )
    try:
        read_schedule(schedule or ())
    except ValueError as error:
        raise BadRequestError(f"schedule: {error}") from None
    if not 0 <= (wanted.idle_after_seconds or 0) <= LONGEST_IDLE_AFTER_S:
        raise BadRequestError("idle_after_seconds: give a time of up to a week, or 0 for never")
    lending = Lending(
        schedule=schedule, idle_after_seconds=wanted.idle_after_seconds, on_return=wanted.on_return
    )
    await backend.loop.ask(events.WorkerLent(worker_id, lending))
    return await get_worker(backend, worker_id)


async def _change(
    backend: Backend, event: events.WorkerSwitched | events.WorkerReleased | events.WorkerEvicted
) -> api.WorkerChanged:
    await backend.loop.ask(event)
    async with backend.loop.reading() as state:
        return api.WorkerChanged(id=event.worker_id, status=state.worker(event.worker_id).status)


async def delete_worker(backend: Backend, worker_id: str) -> None:
    await backend.loop.ask(events.WorkerDeleted(worker_id))


def applications_of(profile: WorkerProfile, offer: Offer) -> dict[str, list[str]]:
    """What is detected and not cleared, and whatever a manual tag calls an application."""
    tags, applications = deciding_tags(profile), {}
    for key, value in tags.items():
        name, release = split_version_tag(key)
        is_application = release or name in profile.installs or name in BUILTIN_APPLICATIONS
        if is_application and value.lower() == "true" and tags.get(name) not in ("", "false"):
            versions = offer.versions.get(TAG_PREFIX + name, ())
            applications[name] = [version.text for version in versions]
    return dict(sorted(applications.items()))


def _view(backend: Backend, state: SchedulerState, worker: Worker) -> api.Worker:
    profile = worker.profile
    tags = deciding_tags(profile)
    own_farm = state.catalog.named(FarmRecord, profile.farm_id.lower())
    farm_id = own_farm.id if own_farm else profile.farm_id
    queue = state.catalog.named(Queue, f"{farm_id or DEFAULT_ID}/{profile.queue_id.lower()}")
    primary = profile.gpus[0] if profile.gpus else Gpu("")
    return api.Worker(
        id=worker.id,
        farm_id=farm_id,
        queue_id=queue.id if queue else profile.queue_id or None,
        name=profile.name,
        hostname=profile.hostname,
        status=worker.status,
        removable=worker.connection is None,
        registered_at=to_datetime(worker.registered_at),
        updated_at=to_datetime(worker.updated_at),
        last_heartbeat_at=to_datetime(backend.links.last_heard_at.get(worker.id)),
        ip_address=worker.ip_address,
        compute_location=profile.compute_location,
        os=tags.get("os", ""),
        os_version=tags.get("os_version", ""),
        arch=profile.arch,
        version=worker.version,
        cpu_count=profile.cpu_count,
        ram_mb=profile.ram_mb,
        gpu=api.GpuSummary(
            vendor=primary.vendor,
            model=primary.model,
            vram_mb=primary.vram_mb,
            count=len(profile.gpus),
        ),
        tags={key: tag.value for key, tag in profile.tags.items()},
        applications=applications_of(profile, worker.offer),
        quarantines=[
            api.Quarantine(
                work=describe_work(it.kind),
                failure_count=it.failure_count,
                last_failure=it.last_failure,
                until=to_datetime(it.until),
                last_task_id=it.last_task_id,
            )
            for it in worker.quarantines
        ],
        running_task_count=len(worker.attempts),
        problem=worker.problem,
        availability=_availability(worker),
        lending=_lending(worker.terms) if worker.terms.is_workstation else None,
        lending_by_admin=_lending(worker.lending),
        has_other_version=worker.version != __version__,
    )


def _availability(worker: Worker) -> api.Availability | None:
    told = worker.availability
    if worker.connection is None or not told or not (told.cause or worker.terms.is_workstation):
        return None
    return api.Availability(
        cause=told.cause, message=told.describe(), changes_at=to_datetime(told.changes_at)
    )


def _lending(terms: Lending) -> api.Lending:
    return api.Lending(
        schedule=None if terms.schedule is None else list(terms.schedule),
        idle_after_seconds=terms.idle_after_seconds,
        on_return=terms.on_return,
    )
