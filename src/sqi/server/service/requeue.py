"""Rendering frames again."""

from sqi.errors import InputError
from sqi.formatting import some_of
from sqi.model.frames import frame_axis, parse_frames, tasks_of_frames
from sqi.model.ranges import IndexSet
from sqi.model.task_ids import parse_task_id
from sqi.protocol import api
from sqi.scheduler.entities import Job, step_of
from sqi.scheduler.events import TasksRequeued
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.server.service.jobs import authorize_change


async def requeue(
    backend: Backend, caller: Principal, job_id: str, request: api.RequeueRequest
) -> api.JobRetried:
    await authorize_change(backend, caller, job_id)
    if not (request.frames or request.task_ids):
        raise InputError(
            "nothing is named to run again; give frames, such as 12,40-45, or task_ids"
        )
    tasks_by_step: dict[int, IndexSet] = {}

    def add_named_tasks(_state: SchedulerState, job: Job) -> list[str]:
        for task in map(parse_task_id, request.task_ids):
            if task.job_id != job.id:
                raise InputError(f"task_ids: {task} is a task of another job")
            tasks_by_step.setdefault(step_of(job, task).order, IndexSet()).add(task.task_index)
        return [step.name for step in job.steps]

    step_names = await backend.view_job(job_id, add_named_tasks)
    if request.step is not None and request.step not in step_names:
        raise InputError(f"step: the job has no {request.step!r}; it has {some_of(step_names, 10)}")
    if request.frames:
        frames = parse_frames(request.frames)
        missing = set(frames)
        for order, name in enumerate(step_names):
            space = (await backend.contents.get(job_id, order)).tasks
            if request.step in (None, name) and (axis := frame_axis(space)):
                tasks, found = tasks_of_frames(space, axis, frames)
                if tasks:
                    tasks_by_step.setdefault(order, IndexSet()).update(tasks)
                missing -= found
        if missing:
            shown = some_of([str(frame) for frame in sorted(missing)], 5)
            raise InputError(f"frames: no task renders {shown}; `sqi tasks` lists what there is")
    count = await backend.loop.ask(TasksRequeued(job_id, tasks_by_step))
    return api.JobRetried(job_id=job_id, retried=count)
