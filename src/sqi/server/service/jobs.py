"""Reading and changing jobs."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from sqi.model.frames.frame_links import FrameLink
from sqi.model.listing import JobFilter, PageRequest
from sqi.model.ranges import IndexSet
from sqi.model.states import Approval, JobStatus, TaskStatus, Verdict
from sqi.model.task_ids import step_id
from sqi.protocol import api
from sqi.protocol.api import to_datetime
from sqi.scheduler import events
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.explain.reasons import Reason
from sqi.scheduler.explain.steps import Fit, headline, verdict_of
from sqi.scheduler.lifecycle.failures import retry_policy
from sqi.scheduler.lifecycle.measuring import lacking_memory_count
from sqi.scheduler.lifecycle.progress import (
    running_status,
    seconds_left,
    slow_attempts,
    task_status,
)
from sqi.scheduler.lifecycle.time_limits import limits_of
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Permission, Principal, authorize
from sqi.server.service.paging import page_of
from sqi.server.service.reason_text import describe_reason
from sqi.server.service.scouting import scouting_of
from sqi.store import queries
from sqi.store.load import load_job_parameters


async def list_jobs(backend: Backend, wanted: JobFilter, paging: PageRequest) -> api.Page[api.Job]:
    job_ids, total = await backend.query(queries.list_job_ids, wanted, paging)
    return page_of(await view_jobs(backend, job_ids), total, paging)


async def view_jobs(backend: Backend, job_ids: list[str]) -> list[api.Job]:
    return await backend.view_jobs(job_ids, partial(_summary, known=_Known()))


async def get_job(
    backend: Backend, job_id: str, parameters: dict[str, str] | None = None
) -> api.JobDetail:
    """A caller that has just stored the job gives its parameters, which spares a query."""

    def view(state: SchedulerState, job: Job) -> tuple[api.JobDetail, list[IndexSet]]:
        return _detail(state, job), [step.failed.copy() for step in job.steps]

    detail, failed_by_step = await backend.view_job(job_id, view)
    if parameters is None:
        parameters = await backend.query(load_job_parameters, job_id)
    detail.parameters = parameters
    if detail.scout:
        detail.scouting = await scouting_of(backend, job_id)
    if detail.task_counts.failed:
        failures = await backend.query(queries.latest_failures, job_id)
        causes = await asyncio.to_thread(
            Counter[str],
            (text for (order, index), text in failures.items() if index in failed_by_step[order]),
        )
        detail.failure_summary = api.FailureSummary(
            failed_count=detail.task_counts.failed,
            dominant_reason=max(causes, key=causes.__getitem__, default=None),
            distinct_reasons=len(causes),
        )
    return detail


async def authorize_change(backend: Backend, caller: Principal, job_id: str) -> None:
    """The first thing that each change to a job or its tasks does."""
    owner = await backend.view_job(job_id, lambda _, job: job.owner)
    authorize(caller, Permission.WRITE_JOBS, owner=owner)


async def cancel_job(backend: Backend, caller: Principal, job_id: str) -> bool:
    """Whether that changed anything."""
    await authorize_change(backend, caller, job_id)
    if await backend.view_job(job_id, _is_canceled_for_good):
        return False
    await backend.loop.ask(events.JobCanceled(job_id))
    return True


def _is_canceled_for_good(_: SchedulerState, job: Job) -> bool:
    """One that was canceled with another job would come back with it."""
    return job.status == JobStatus.CANCELED and not job.cancel_reason


async def retry_job(backend: Backend, caller: Principal, job_id: str) -> api.JobRetried:
    await authorize_change(backend, caller, job_id)
    retried = await backend.loop.ask(events.JobRetried(job_id))
    return api.JobRetried(job_id=job_id, retried=retried)


async def delete_job(backend: Backend, caller: Principal, job_id: str) -> None:
    await authorize_change(backend, caller, job_id)
    await backend.loop.ask(events.JobDeleted(job_id))
    await asyncio.to_thread(backend.logs.delete_job, job_id)
    backend.collector.is_wanted.set()


@dataclass(slots=True)
class _Known:
    """What takes a look at every worker, and is the same for steps that fit the same workers."""

    headlines: dict[Fit, Reason | None] = field(default_factory=dict)
    verdicts: dict[Fit, Verdict] = field(default_factory=dict)


def _count_tasks(state: SchedulerState, steps: Iterable[Step], known: _Known) -> api.TaskCounts:
    counts, by_status = api.TaskCounts(), Counter[str]()
    for step in steps:
        counts.total += step.task_count - len(step.retired)
        counts.succeeded += len(step.succeeded)
        counts.failed += len(step.failed)
        counts.canceled += len(step.canceled)
        going = [running_status(it) for it in step.running.values() if it.is_going]
        for status in going:
            by_status[status] += 1
        counts.skipped += len(step.skipped)
        by_status[TaskStatus.PENDING] += len(step.blocked)
        if rest := step.unended_count - len(going) - len(step.blocked):
            status = task_status(step, step.task_count)  # of a task that nothing has happened to
            by_status[status] += rest
            is_ready = status is TaskStatus.READY
            if is_ready and verdict_of(state, step, known.verdicts) is Verdict.UNMATCHED:
                counts.unschedulable += rest
    return replace(counts, **by_status)


def _summary(state: SchedulerState, job: Job, known: _Known) -> api.Job:
    counts = _count_tasks(state, job.steps, known)
    going = (it for step in job.steps for it in step.running.values() if it.is_going)
    done_tasks = counts.succeeded + counts.failed + counts.canceled
    done_percent = 100 * done_tasks + sum(it.progress_percent or 0 for it in going)
    now = time.time()
    reason = headline(state, job, now, known.headlines)
    return api.Job(
        id=job.id,
        farm_id=job.farm_id,
        queue_id=job.queue_id,
        name=job.name,
        owner=job.owner,
        submitter=job.submitter,
        status=job.status,
        template_format=job.template_format,
        created_at=to_datetime(job.created_at),
        updated_at=to_datetime(max(job.updated_at, *(step.updated_at for step in job.steps))),
        started_at=to_datetime(job.started_at),
        completed_at=to_datetime(job.completed_at),
        failed_attempts=job.failed_attempts,
        park_reason=job.park_reason,
        **job.options.to_fields(),
        task_counts=counts,
        progress_percent=round(done_percent / counts.total, 2),
        seconds_left=seconds_left(job, now),
        waiting_reason=describe_reason(reason) if reason else None,
        warnings=[api.JobWarning(**structs.asdict(it)) for it in job.warnings],
        run_seconds=job.run_seconds(now),
        cancel_reason=job.cancel_reason,
        awaits_approval=job.approval is Approval.AWAITED,
        slow_task_count=sum(len(slow_attempts(state, step, now)) for step in job.steps),
        lacking_memory_count=sum(lacking_memory_count(state, step) for step in job.steps),
        revision=job.revision,
        priority_set_by=job.priority_set_by,
        upload=_upload(job),
    )


def _upload(job: Job) -> api.Upload | None:
    if not (job.snapshot_id and (files := job.snapshot)):
        return None
    return api.Upload(
        snapshot_id=job.snapshot_id, file_count=files.file_count, total_bytes=files.total_bytes
    )


def _detail(state: SchedulerState, job: Job) -> api.JobDetail:
    policy, known = retry_policy(state, job), _Known()
    timeout_s, stall_s = limits_of(state, job)
    return api.JobDetail(
        **vars(_summary(state, job, known)),
        steps=[_step_view(state, step, known) for step in job.steps],
        parameters={},
        effective_retry=api.EffectiveRetry(
            max_attempts=policy.max_attempts,
            retry_delay_seconds=policy.retry_delay_s,
            failure_limit=policy.failure_limit,
        ),
        failure_summary=None,
        effective_limits=api.TimeLimits(timeout_seconds=timeout_s, stall_timeout_seconds=stall_s),
    )


def _spell_link(job: Job, link: FrameLink) -> str:
    offsets = dict.fromkeys([link.first_offset, link.last_offset])
    return " ".join([job.steps[link.step_order].name, *map(str, offsets if any(offsets) else ())])


def _step_view(state: SchedulerState, step: Step, known: _Known) -> api.Step:
    return api.Step(
        id=step_id(step.job.id, step.order),
        name=step.name,
        step_order=step.order,
        status=step.status,
        depends_on=[step.job.steps[order].name for order in step.depends_on],
        depends_on_frames=[_spell_link(step.job, link) for link in step.frame_links],
        task_counts=_count_tasks(state, [step], known),
        created_at=to_datetime(step.job.created_at),
        updated_at=to_datetime(step.updated_at),
    )
