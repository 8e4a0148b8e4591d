"""Reading and changing tasks, which exist as indices until somebody asks for them."""

import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from sqi.errors import InputError
from sqi.model.listing import PageRequest
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome, TaskStatus
from sqi.model.task_ids import TaskKey, parse_task_id, step_id
from sqi.model.task_space import parameter_texts, task_name
from sqi.protocol import api
from sqi.protocol.api import to_datetime
from sqi.scheduler import events
from sqi.scheduler.entities import Job, Step, step_of
from sqi.scheduler.explain.steps import Fit, fit_of_task, obstacles
from sqi.scheduler.lifecycle.progress import slow_attempts, task_status, tasks_by_status
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.runtime.rankings import RankingKey
from sqi.server.security.principal import Principal
from sqi.server.service.jobs import authorize_change
from sqi.server.service.paging import page_of, slice_page
from sqi.server.service.reason_text import describe_reason
from sqi.store.durations import Ranking, rank_by_duration
from sqi.store.queries import AttemptRecord

MAX_TASKS_TO_SORT = 10_000

# Each with what it asks of a worker, if it waits.
PartialTasks = dict[TaskKey, tuple[api.Task, Fit | None]]


async def list_tasks(
    backend: Backend, job_id: str, status: TaskStatus | None, paging: PageRequest
) -> api.Page[api.Task]:
    if paging.sort_by == "duration":
        return await _list_by_duration(backend, job_id, status, paging)
    must_see_all = paging.sort_by in ("name", "updated_at")

    def view(state: SchedulerState, job: Job) -> tuple[PartialTasks, int]:
        groups = list(_groups_in_order(job, status, paging.sort_by))
        total = sum(len(indices) for _, indices in groups)
        if must_see_all and total > MAX_TASKS_TO_SORT:
            raise InputError(
                f"sort_by={paging.sort_by} takes at most {MAX_TASKS_TO_SORT} tasks, and there are "
                f"{total}; filter by status, or sort by created_at or duration"
            )
        chosen = _page_of_groups(
            groups, total, PageRequest(limit=total) if must_see_all else paging
        )
        return _partial_tasks(state, chosen), total

    partial_tasks, total = await backend.view_job(job_id, view)
    tasks = await _complete(backend, partial_tasks)
    if must_see_all:
        tasks.sort(key=attrgetter(paging.sort_by), reverse=paging.descending)
        tasks = list(slice_page(tasks, paging))
    return page_of(tasks, total, paging)


async def _list_by_duration(
    backend: Backend, job_id: str, status: TaskStatus | None, paging: PageRequest
) -> api.Page[api.Task]:
    ranking = await _ranking(backend, job_id, status, paging.descending)
    chosen = ranking.window(paging.offset, paging.limit)

    def view(state: SchedulerState, job: Job) -> PartialTasks:
        return _partial_tasks(state, ((job.steps[order], index) for order, index in chosen))

    tasks = await _complete(backend, await backend.view_job(job_id, view))
    return page_of(tasks, ranking.total, paging)


async def _ranking(
    backend: Backend, job_id: str, status: TaskStatus | None, descending: bool
) -> Ranking:
    def view(_state: SchedulerState, job: Job) -> dict[int, IndexSet]:
        return {step.order: it.copy() for step, it in _groups_in_order(job, status, "duration")}

    def layout(_state: SchedulerState, job: Job) -> tuple[int, int]:
        return sum(it.task_count for it in job.steps), sum(len(it.retired) for it in job.steps)

    async def rank() -> Ranking:
        wanted = await backend.view_job(job_id, view)
        return await backend.query(rank_by_duration, job_id, wanted, time.time(), descending)

    key = RankingKey(job_id, await backend.view_job(job_id, layout), status, descending)
    return await backend.rankings.get(key, rank, keep_above=MAX_TASKS_TO_SORT)


async def get_task(backend: Backend, task_id: str) -> api.Task:
    task = parse_task_id(task_id)
    partial_tasks = await backend.view_job(
        task.job_id,
        lambda state, job: _partial_tasks(state, [(step_of(job, task), task.task_index)]),
    )
    return (await _complete(backend, partial_tasks))[0]


async def cancel_task(backend: Backend, caller: Principal, task_id: str) -> api.TaskChanged:
    task = parse_task_id(task_id)
    await authorize_change(backend, caller, task.job_id)
    await backend.loop.ask(events.TaskCanceled(*task))
    return api.TaskChanged(task_id=task_id, status=TaskStatus.CANCELED)


async def retry_task(backend: Backend, caller: Principal, task_id: str) -> api.TaskChanged:
    task = parse_task_id(task_id)
    await authorize_change(backend, caller, task.job_id)
    status = await backend.loop.ask(events.TaskRetried(*task))
    return api.TaskChanged(task_id=task_id, status=status)


def _groups_in_order(
    job: Job, wanted: TaskStatus | None, sort_by: str
) -> Iterator[tuple[Step, IndexSet]]:
    steps = job.steps
    if wanted is None and sort_by != "status":
        yield from ((step, step.all_tasks()) for step in steps)
        return
    by_step = {step: tasks_by_status(step) for step in steps}
    for status in [wanted] if wanted else sorted(TaskStatus):
        yield from ((step, by_step[step][status]) for step in steps)


def _page_of_groups(
    groups: list[tuple[Step, IndexSet]], total: int, paging: PageRequest
) -> list[tuple[Step, int]]:
    count = max(0, min(paging.limit, total - paging.offset))
    skip = total - paging.offset - count if paging.descending else paging.offset
    chosen: list[tuple[Step, int]] = []
    for step, indices in groups:
        chosen += [(step, index) for index in indices.window(max(0, skip), count - len(chosen))]
        skip -= len(indices)
    return chosen[::-1] if paging.descending else chosen


def _partial_tasks(state: SchedulerState, chosen: Iterable[tuple[Step, int]]) -> PartialTasks:
    tasks, now = list(chosen), time.time()
    steps = {step for step, _ in tasks}
    slow = {attempt for step in steps for attempt in slow_attempts(state, step, now)}
    return {
        step.task_key(index): _partial_task(step, index, step.running.get(index) in slow)
        for step, index in tasks
    }


def _partial_task(step: Step, task_index: int, is_slow: bool) -> tuple[api.Task, Fit | None]:
    """What the scheduler knows of a task. `_complete` adds what takes longer to find out."""
    attempt, retry = step.running.get(task_index), step.retry_states.get(task_index)
    is_delayed = retry is not None and task_index in step.delayed
    task = api.Task(
        id=str(step.task_key(task_index)),
        job_id=step.job.id,
        step_id=step_id(step.job.id, step.order),
        name=step.name,
        status=task_status(step, task_index),
        parameters={},
        assigned_worker_id=None,
        assigned_at=None,
        failure_reason=None,
        unschedulable_reason=None,
        failed_attempts=0,
        retry_after=to_datetime(retry.retry_at) if retry and is_delayed else None,
        progress_percent=attempt.progress_percent if attempt else None,
        status_message=(attempt.progress_status or None) if attempt else None,
        created_at=to_datetime(step.job.created_at),
        updated_at=to_datetime(step.job.created_at),
        is_transferring=bool(attempt and attempt.is_transferring),
        is_slow=is_slow,
        is_skipped=task_index in step.skipped,
    )
    return task, fit_of_task(step, task_index) if task_index in step.waiting else None


def _first_obstacle(state: SchedulerState, fit: Fit | None) -> str | None:
    obstacle = None if fit is None else next(obstacles(state, *fit, time.time()), None)
    return describe_reason(obstacle) if obstacle else None


async def _complete(backend: Backend, partial_tasks: PartialTasks) -> list[api.Task]:
    kinds = list({fit for _, fit in partial_tasks.values()})
    reasons = dict(zip(kinds, await backend.view_each(kinds, _first_obstacle), strict=True))
    for (job_id, order), group in groupby(sorted(partial_tasks), key=lambda task: task[:2]):
        keys = list(group)
        space = (await backend.contents.get(job_id, order)).tasks
        indices = [task.task_index for task in keys]
        history = await backend.task_attempts(job_id, order, indices)
        for key in keys:
            task, fit = partial_tasks[key]
            task.unschedulable_reason = reasons[fit]
            task.name = task_name(task.name, space, key.task_index)
            task.parameters = parameter_texts(space, key.task_index)
            if attempts := history[key.task_index]:
                _add_history(task, attempts)
    return [task for task, _ in partial_tasks.values()]


def _add_history(task: api.Task, attempts: list[AttemptRecord]) -> None:
    latest = attempts[-1]
    task.failed_attempts = sum(attempt.outcome == Outcome.FAILED for attempt in attempts)
    task.updated_at = to_datetime(latest.ended_at or latest.started_at)
    task.duration_seconds = round(latest.seconds_by(time.time()) / latest.task_count, 3)
    if task.status not in (TaskStatus.PENDING, TaskStatus.READY):
        task.assigned_worker_id, task.assigned_at = latest.worker_id, to_datetime(latest.started_at)
    if latest.outcome in (Outcome.FAILED, Outcome.LOST) and not task.is_skipped:
        task.failure_reason = latest.message
