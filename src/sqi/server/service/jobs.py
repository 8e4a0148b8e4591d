"""Reading and changing jobs."""

import asyncio
import time
from collections import Counter
from dataclasses import asdict
from functools import partial

from sqi.errors import ForbiddenError
from sqi.model.matching.requirements import Requirements
from sqi.model.ranges import IndexSet
from sqi.model.states import Role, Verdict
from sqi.model.task_ids import step_id
from sqi.protocol import api
from sqi.scheduler import events
from sqi.scheduler.explain.steps import headline, verdict_of
from sqi.scheduler.lifecycle.failures import retry_policy
from sqi.scheduler.lifecycle.progress import seconds_left, tasks_by_status
from sqi.scheduler.state import Job, SchedulerState, Step
from sqi.server.runtime.backend import Backend
from sqi.server.service.views import moment, optional_moment, page_of
from sqi.store import queries
from sqi.store.load import load_job_parameters
from sqi.store.tokens import TokenRecord


async def list_jobs(
    backend: Backend, wanted: queries.JobFilter, window: queries.PageRequest
) -> api.Page[api.Job]:
    job_ids, total = await backend.query(queries.list_job_ids, wanted, window)
    return page_of(await view_jobs(backend, job_ids), total, window)


async def view_jobs(backend: Backend, job_ids: list[str]) -> list[api.Job]:
    return await backend.view_jobs(job_ids, partial(_summary, headlines={}))


async def get_job(backend: Backend, job_id: str) -> api.JobDetail:
    def view(state: SchedulerState, job: Job) -> tuple[api.JobDetail, list[IndexSet]]:
        return _detail(state, job), [step.failed.copy() for step in job.steps]

    detail, failed_by_step = await backend.view_job(job_id, view)
    detail.parameters = await backend.query(load_job_parameters, job_id)
    if detail.task_counts.failed:
        failures = await backend.query(queries.latest_failures, job_id)
        causes = Counter(
            text for (order, index), text in failures.items() if index in failed_by_step[order]
        )
        detail.failure_summary = api.FailureSummary(
            failed_count=detail.task_counts.failed,
            dominant_reason=max(causes, key=causes.__getitem__, default=None),
            distinct_reasons=len(causes),
        )
    return detail


async def change_job(backend: Backend, caller: TokenRecord, event: events.JobEvent) -> object:
    """Apply a request about a job, if the job is the caller's to change."""
    if caller.role != Role.ADMIN:
        owner = await backend.view_job(event.job_id, lambda _, job: job.owner)
        if owner != caller.name:
            raise ForbiddenError(f"this job is {owner}'s; only they or an admin can change it")
    return await backend.loop.ask(event)


async def retry_job(backend: Backend, caller: TokenRecord, job_id: str) -> api.JobRetried:
    retried = await change_job(backend, caller, events.JobRetried(job_id))
    assert isinstance(retried, int)
    return api.JobRetried(job_id=job_id, retried=retried)


async def delete_job(backend: Backend, caller: TokenRecord, job_id: str) -> None:
    await change_job(backend, caller, events.JobDeleted(job_id))
    await asyncio.to_thread(backend.logs.delete_job, job_id)


def _task_counts(state: SchedulerState, step: Step) -> api.TaskCounts:
    by_status = {status.value: len(tasks) for status, tasks in tasks_by_status(step).items()}
    counts = api.TaskCounts(total=step.task_count, **by_status)
    if verdict_of(state, step) == Verdict.UNMATCHED:
        counts.unschedulable = counts.ready
    return counts


def _summary(
    state: SchedulerState, job: Job, headlines: dict[Requirements, str | None] | None = None
) -> api.Job:
    counts: Counter[str] = Counter()
    done_tasks = 0.0
    for step in job.steps:
        counts.update(asdict(_task_counts(state, step)))
        going = (attempt for attempt in step.running.values() if not attempt.stopping)
        done_tasks += step.ended_count + sum(it.progress_percent or 0 for it in going) / 100
    return api.Job(
        id=job.id,
        farm_id=job.farm_id,
        queue_id=job.queue_id,
        name=job.name,
        owner=job.owner,
        submitter=job.submitter,
        project=job.project,
        priority=job.priority,
        status=job.status,
        template_format=job.template_format,
        created_at=moment(job.created_at),
        updated_at=moment(max(job.updated_at, *(step.updated_at for step in job.steps))),
        started_at=optional_moment(job.started_at),
        completed_at=optional_moment(job.completed_at),
        failed_attempts=job.failed_attempts,
        max_attempts=job.max_attempts,
        retry_delay_seconds=job.retry_delay_s,
        failure_limit=job.failure_limit,
        park_reason=job.park_reason,
        depends_on=list(job.depends_on),
        task_counts=api.TaskCounts(**counts),
        progress_percent=round(100 * done_tasks / counts["total"], 2),
        seconds_left=seconds_left(job, time.time()),
        waiting_reason=headline(state, job, time.time(), headlines),
    )


def _detail(state: SchedulerState, job: Job) -> api.JobDetail:
    policy = retry_policy(state, job)
    return api.JobDetail(
        **vars(_summary(state, job)),
        steps=[_step_view(state, step) for step in job.steps],
        parameters={},
        effective_retry=api.EffectiveRetry(
            max_attempts=policy.max_attempts,
            retry_delay_seconds=policy.retry_delay_s,
            failure_limit=policy.failure_limit,
        ),
        failure_summary=None,
    )


def _step_view(state: SchedulerState, step: Step) -> api.Step:
    return api.Step(
        id=step_id(step.job.id, step.order),
        name=step.name,
        step_order=step.order,
        status=step.status,
        depends_on=[step.job.steps[order].name for order in step.depends_on],
        task_counts=_task_counts(state, step),
        created_at=moment(step.job.created_at),
        updated_at=moment(step.updated_at),
    )
