"""A step's tasks at a glance, and a job's failures by cause."""

import math
from collections import Counter
from dataclasses import dataclass

from sqi.model.frames import frame_axis
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome, TaskStatus
from sqi.model.task_ids import TaskKey
from sqi.model.task_space import TaskSpace, parameter_text
from sqi.scheduler.entities import Job, step_of
from sqi.scheduler.lifecycle.progress import task_status, tasks_by_status
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.store import queries

_MAX_SPANS = 100
_FAILURES_READ = 1000
# A stretch of tasks takes the first of these that any of them has.
_BY_INTEREST = ("failed", "running", "assigned", "ready", "pending", "canceled", "succeeded")


@dataclass(frozen=True, slots=True)
class Frame:
    task_id: str
    label: str
    status: TaskStatus
    seconds: float | None  # for each frame, in its last attempt, if that succeeded


@dataclass(frozen=True, slots=True)
class TaskSpan:
    first_index: int
    label: str
    status: TaskStatus


@dataclass(frozen=True)
class FramePage:
    frames: list[Frame]
    spans: list[TaskSpan]  # the whole step, when it does not fit on one sheet


@dataclass(frozen=True)
class Cause:
    message: str
    count: int
    workers: list[str]
    task_id: str  # the latest
    attempt_id: str


async def get_frame_page(backend: Backend, first: TaskKey, size: int) -> FramePage:
    space = (await backend.contents.get(first.job_id, first.step_order)).tasks
    indices = range(first.task_index, min(first.task_index + size, space.count))

    def view(
        _state: SchedulerState, job: Job
    ) -> tuple[list[TaskStatus], dict[TaskStatus, IndexSet]]:
        step = step_of(job, first)
        return [task_status(step, index) for index in indices], tasks_by_status(step)

    statuses, by_status = await backend.view_job(first.job_id, view)
    history = await backend.task_attempts(first.job_id, first.step_order, indices)
    frames = []
    for index, status in zip(indices, statuses, strict=True):
        label, seconds = _label(space, index), None
        if (attempts := history[index]) and (last := attempts[-1]).outcome == Outcome.SUCCEEDED:
            frame_count = last.task_count * _count_frames(space, index)
            seconds = ((last.ended_at or last.started_at) - last.started_at) / frame_count
        frames.append(Frame(str(first._replace(task_index=index)), label, status, seconds))
    return FramePage(frames, _spans(space, by_status, size) if space.count > size else [])


async def list_causes(backend: Backend, job_id: str) -> list[Cause]:
    """Of the latest failed attempts, the most frequent first."""
    failures = await backend.query(queries.list_latest_unsuccessful, job_id, _FAILURES_READ)
    causes = []
    for message, count in Counter(it.message for it in failures).most_common(10):
        alike = [it for it in failures if it.message == message]
        workers = [name for name, _ in Counter(it.worker_name for it in alike).most_common()]
        causes.append(Cause(message, count, workers, str(alike[0].task), alike[0].id))
    return causes


def _label(space: TaskSpace, index: int) -> str:
    axis, parameters = frame_axis(space), space.parameters(index)
    texts = {name: parameter_text(value) for name, value in parameters.items()}
    if axis and len(ends := texts[axis.name].split("-")) == 2 and ends[0] == ends[1]:
        texts[axis.name] = ends[0]
    return " ".join(texts.values())[:60] or "task"


def _count_frames(space: TaskSpace, index: int) -> int:
    axis = frame_axis(space)
    return axis.frame_count(index) if axis else 1


def _spans(space: TaskSpace, by_status: dict[TaskStatus, IndexSet], size: int) -> list[TaskSpan]:
    length = size * math.ceil(space.count / size / _MAX_SPANS)
    spans = []
    for start in range(0, space.count, length):
        tasks = range(start, min(start + length, space.count))
        for status in map(TaskStatus, _BY_INTEREST):
            if (found := by_status[status].first_in(tasks)) is not None:
                label = f"{_label(space, tasks[0])} to {_label(space, tasks[-1])}"
                spans.append(TaskSpan(found - found % size, label, status))
                break
    return spans
