"""Rendering frames again."""

import asyncio
from collections import defaultdict
from typing import NamedTuple

from sqi.errors import InputError, NotFoundError
from sqi.model.frames.frames import FrameSearch, parse_frames, spell_frames_of
from sqi.model.ranges import IndexSet
from sqi.model.task_ids import parse_task_id
from sqi.model.task_space import TaskSpace
from sqi.protocol import api
from sqi.scheduler.entities import Step
from sqi.scheduler.events import RequeuedTasks, RequeuePreviewed, TasksRequeued
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.server.service.jobs import authorize_change
from sqi.server.service.steering.step_names import order_of_step


class _Layout(NamedTuple):
    name: str
    task_count: int
    space: TaskSpace
    retired: IndexSet


async def requeue(
    backend: Backend, caller: Principal, job_id: str, request: api.RequeueRequest
) -> api.JobRetried:
    tasks_by_step = await _named_tasks(backend, caller, job_id, request)
    count = await backend.loop.ask(TasksRequeued(job_id, tasks_by_step))
    return api.JobRetried(job_id=job_id, retried=count)


async def preview_requeue(
    backend: Backend, caller: Principal, job_id: str, request: api.RequeueRequest
) -> api.RequeuePreview:
    """What `requeue` would touch just now. It changes nothing."""
    tasks_by_step = await _named_tasks(backend, caller, job_id, request)
    touched = await backend.loop.ask(RequeuePreviewed(job_id, tasks_by_step))
    steps = await asyncio.to_thread(lambda: [_view(it, job_id) for it in touched])
    return api.RequeuePreview(task_count=sum(it.task_count for it in steps), steps=steps)


def _view(touched: RequeuedTasks, job_id: str) -> api.RequeuedStep:
    is_elsewhere = touched.job_id != job_id
    return api.RequeuedStep(
        name=touched.step_name,
        task_count=len(touched.tasks),
        frames=spell_frames_of(touched.space, touched.tasks),
        is_dependent=touched.is_dependent,
        running_count=touched.running_count,
        job_id=touched.job_id if is_elsewhere else None,
        job_name=touched.job_name if is_elsewhere else None,
    )


async def _named_tasks(
    backend: Backend, caller: Principal, job_id: str, request: api.RequeueRequest
) -> dict[int, IndexSet]:
    await authorize_change(backend, caller, job_id)
    if not (request.frames or request.task_ids):
        raise InputError(
            "nothing is named to run again; give frames, such as 12,40-45, or task_ids"
        )
    steps = await backend.view_job(job_id, lambda _, job: list(map(_layout_of, job.steps)))
    meant = dict(enumerate(steps))
    if request.step is not None:
        order = order_of_step(request.step, [step.name for step in steps])
        meant = {order: steps[order]}
    task_counts = [step.task_count for step in steps]
    tasks_by_step = await asyncio.to_thread(_tasks_of_ids, job_id, task_counts, request.task_ids)
    if request.frames:
        await asyncio.to_thread(_add_tasks_of_frames, tasks_by_step, meant, request.frames)
    return tasks_by_step


def _layout_of(step: Step) -> _Layout:
    assert step.space is not None
    return _Layout(step.name, step.task_count, step.space, step.retired.copy())


def _tasks_of_ids(job_id: str, task_counts: list[int], task_ids: list[str]) -> dict[int, IndexSet]:
    indices = defaultdict(list)
    for task in map(parse_task_id, task_ids):
        if task.job_id != job_id:
            raise InputError(f"task_ids: {task} is a task of another job")
        if task.step_order >= len(task_counts) or task.task_index >= task_counts[task.step_order]:
            raise NotFoundError(f"there is no task {str(task)!r}")
        indices[task.step_order].append(task.task_index)
    return {order: IndexSet.of(*sorted(found)) for order, found in indices.items()}


def _add_tasks_of_frames(
    tasks_by_step: dict[int, IndexSet], steps: dict[int, _Layout], frames: str
) -> None:
    search = FrameSearch(parse_frames(frames))
    for order, step in steps.items():
        if tasks := search.tasks_in(step.space, step.retired):
            tasks_by_step.setdefault(order, IndexSet()).update(tasks)
    search.refuse_missing()
