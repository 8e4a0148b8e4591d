"""A job's scout frames, and what they predict of the others."""

import math
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

from sqi.model.frames.frames import spell_frames_of
from sqi.model.frames.scouts import rough_frame_count, spread
from sqi.model.ranges import IndexSet
from sqi.model.states import TaskStatus
from sqi.model.task_ids import parse_task_id
from sqi.protocol import api
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.explain.capacity import Capacity, capacity_for
from sqi.scheduler.lifecycle.progress import task_status
from sqi.scheduler.placement.scouts import scouts_of
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.store.revisions import load_parameters_at
from sqi.store.scouts import ScoutRecord, read_scouts

MAX_SCOUTS_SHOWN = 200


@dataclass(frozen=True, slots=True)
class _Scout:
    view: api.ScoutTask
    frame_count: float
    has_rendered: bool


@dataclass(frozen=True, slots=True)
class _StepFacts:
    name: str
    scouts: dict[int, _Scout]  # by task index
    task_count: int  # that have not ended
    frame_count: float  # of those
    seconds_per_task: float
    capacity: Capacity | None  # None until a task has succeeded; it takes a look at every worker


async def scouting_of(backend: Backend, job_id: str) -> api.Scouting | None:
    """None for a job without `scout`."""
    steps = await backend.view_job(job_id, _view_steps)
    if not steps:
        return None
    wanted = {order: list(step.scouts) for order, step in enumerate(steps) if step.scouts}
    records = await backend.query(read_scouts, job_id, wanted)
    scouting = api.Scouting(
        tasks=[scout.view for step in steps for scout in step.scouts.values()],
        remaining_task_count=0,
        unmeasured_steps=[],
        worker_count=0,
        predicted_seconds=None,
        predicted_core_hours=None,
    )
    for order, step in enumerate(steps):
        own = {index: records.get((order, index), ScoutRecord()) for index in step.scouts}
        for index, record in own.items():
            view = step.scouts[index].view
            view.seconds = record.seconds if step.scouts[index].has_rendered else None
            view.preview_ids, view.output_paths = record.preview_ids, record.output_paths
        _add_prediction(scouting, step, own)
    return scouting


async def changed_since_scouts(backend: Backend, job: api.JobDetail) -> dict[str, list[str]]:
    """By task id, the parameters that have changed since a scout's latest attempt began."""
    if not (job.revision and job.scouting):
        return {}
    keys = [parse_task_id(it.task_id) for it in job.scouting.tasks]
    revisions: dict[str, int] = {}
    for order, own in groupby(keys, key=lambda it: it.step_order):
        by_index = {it.task_index: str(it) for it in own}
        tried = await backend.task_attempts(job.id, order, list(by_index))
        revisions |= {key: tried[it][-1].revision for it, key in by_index.items() if tried[it]}
    values = await backend.query(
        load_parameters_at, job.id, set(revisions.values()) - {job.revision}
    )
    changed = {
        revision: [name for name, value in job.parameters.items() if earlier.get(name) != value]
        for revision, earlier in values.items()
    }
    return {key: changed[it] for key, it in revisions.items() if changed.get(it)}


def _add_prediction(
    scouting: api.Scouting, step: _StepFacts, records: dict[int, ScoutRecord]
) -> None:
    """By frames and not by tasks, since the chunk size may have changed since the scouts."""
    measured = [
        (scout.view.seconds, records[index].vcpu, scout.frame_count)
        for index, scout in step.scouts.items()
        if scout.view.seconds is not None
    ]
    if step.capacity and measured:
        scale = step.frame_count / sum(frame_count for _, _, frame_count in measured)
        work_s = scale * sum(seconds for seconds, _, _ in measured)
        core_s = scale * sum(seconds * vcpu for seconds, vcpu, _ in measured)
    elif step.capacity and step.seconds_per_task and step.task_count:
        work_s = step.task_count * step.seconds_per_task
        core_s = work_s * step.capacity.vcpu_per_task
    else:
        if step.task_count:
            scouting.unmeasured_steps.append(step.name)
        return
    rounds = math.ceil(step.task_count / step.capacity.task_count)
    seconds = rounds * work_s / max(1, step.task_count)
    scouting.predicted_seconds = (scouting.predicted_seconds or 0.0) + seconds
    scouting.predicted_core_hours = (scouting.predicted_core_hours or 0.0) + core_s / 3600
    scouting.remaining_task_count += step.task_count
    worker_count = min(step.capacity.worker_count, step.task_count)
    scouting.worker_count = max(scouting.worker_count, worker_count)


def _view_steps(state: SchedulerState, job: Job) -> list[_StepFacts]:
    if not job.options.scout:
        return []
    scouts = [scouts_of(step) or IndexSet() for step in job.steps]
    places = IndexSet.of(*spread([range(sum(map(len, scouts)))], MAX_SCOUTS_SHOWN))
    capacity, before, facts = cache(partial(capacity_for, state, job)), 0, []
    for step, tasks in zip(job.steps, scouts, strict=True):
        own = places.runs_in(range(before, before + len(tasks)))
        shown = [tasks.window(place - before, 1)[0] for run in own for place in run]
        before += len(tasks)
        is_measured = step.succeeded or step.seconds_per_task
        facts.append(
            _StepFacts(
                name=step.name,
                scouts={index: _view_scout(step, index) for index in shown},
                task_count=step.unended_count,
                frame_count=_frame_count(step, step.unended()),
                seconds_per_task=step.seconds_per_task,
                capacity=capacity(step.requirements) if is_measured else None,
            )
        )
    return facts


def _view_scout(step: Step, task_index: int) -> _Scout:
    task, status = IndexSet.of(task_index), task_status(step, task_index)
    view = api.ScoutTask(
        task_id=str(step.task_key(task_index)),
        step=step.name,
        frames=spell_frames_of(step.space, task) if step.space else "",
        status=status,
    )
    has_rendered = status is TaskStatus.SUCCEEDED and task_index not in step.skipped
    return _Scout(view, _frame_count(step, task), has_rendered)


def _frame_count(step: Step, tasks: IndexSet) -> float:
    return rough_frame_count(step.space, tasks) if step.space else len(tasks)
