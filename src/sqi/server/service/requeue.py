"""Rendering frames again."""

import asyncio
from collections import defaultdict

from sqi.errors import InputError, NotFoundError
from sqi.formatting import some_of
from sqi.model.frames import FrameSearch, parse_frames, spell_frames_of
from sqi.model.ranges import IndexSet
from sqi.model.task_ids import parse_task_id
from sqi.model.task_space import TaskSpace
from sqi.protocol import api
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.events import TasksRequeued
from sqi.scheduler.lifecycle.jobs import check_queue_exists
from sqi.scheduler.lifecycle.requeue_plan import StepRequeue, plan_requeue
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.server.service.jobs import authorize_change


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

    def make_plans(state: SchedulerState, job: Job) -> dict[Step, StepRequeue]:
        check_queue_exists(state, job)
        return plan_requeue(job, tasks_by_step)

    plans = await backend.view_job(job_id, make_plans)
    touched = [
        (step.name, plan, (await backend.contents.get(job_id, step.order)).tasks)
        for step, plan in plans.items()
        if plan.tasks
    ]
    steps = await asyncio.to_thread(
        lambda: [
            api.RequeuedStep(
                name=name,
                task_count=len(plan.tasks),
                frames=spell_frames_of(space, plan.tasks),
                is_dependent=bool(plan.stale),
                running_count=len(plan.running),
            )
            for name, plan, space in touched
        ]
    )
    return api.RequeuePreview(task_count=sum(it.task_count for it in steps), steps=steps)


async def _named_tasks(
    backend: Backend, caller: Principal, job_id: str, request: api.RequeueRequest
) -> dict[int, IndexSet]:
    await authorize_change(backend, caller, job_id)
    if not (request.frames or request.task_ids):
        raise InputError(
            "nothing is named to run again; give frames, such as 12,40-45, or task_ids"
        )
    steps = await backend.view_job(
        job_id, lambda _, job: [(step.name, step.task_count) for step in job.steps]
    )
    names = [name for name, _ in steps]
    if request.step is not None and request.step not in names:
        raise InputError(f"step: the job has no {request.step!r}; it has {some_of(names, 10)}")
    task_counts = [count for _, count in steps]
    tasks_by_step = await asyncio.to_thread(_tasks_of_ids, job_id, task_counts, request.task_ids)
    if request.frames:
        spaces = {
            order: (await backend.contents.get(job_id, order)).tasks
            for order, name in enumerate(names)
            if request.step in (None, name)
        }
        await asyncio.to_thread(_add_tasks_of_frames, tasks_by_step, spaces, request.frames)
    return tasks_by_step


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
    tasks_by_step: dict[int, IndexSet], spaces: dict[int, TaskSpace], frames: str
) -> None:
    search = FrameSearch(parse_frames(frames))
    for order, space in spaces.items():
        if tasks := search.tasks_in(space):
            tasks_by_step.setdefault(order, IndexSet()).update(tasks)
    if search.missing:
        shown = some_of(list(map(str, sorted(search.missing)[:5])), 5, len(search.missing))
        raise InputError(f"frames: no task renders {shown}; `sqi tasks` lists what there is")
