"""A step's tasks at a glance."""

import math
from collections.abc import Sequence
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

_MAX_SPANS = 100
_LONGEST_VALUE_CHARS = 32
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
    for index, status, label in zip(indices, statuses, _labels(space, indices), strict=True):
        seconds = None
        if (attempts := history[index]) and (last := attempts[-1]).outcome == Outcome.SUCCEEDED:
            frame_count = last.task_count * _count_frames(space, index)
            seconds = ((last.ended_at or last.started_at) - last.started_at) / frame_count
        frames.append(Frame(str(first._replace(task_index=index)), label, status, seconds))
    return FramePage(frames, _spans(space, by_status, size) if space.count > size else [])


def _labels(space: TaskSpace, indices: Sequence[int]) -> list[str]:
    axis, rows = frame_axis(space), []
    for index in indices:
        texts = {name: parameter_text(value) for name, value in space.parameters(index).items()}
        if axis and len(ends := texts[axis.name].split("-")) == 2 and ends[0] == ends[1]:
            texts[axis.name] = ends[0]
        rows.append(list(texts.values()) or ["task"])
    columns = map(shortened, zip(*rows, strict=True))
    return [" ".join(row) for row in zip(*columns, strict=True)]


def shortened(values: Sequence[str]) -> list[str]:
    """Long values lose the start and the end that all share, and only then their middle."""
    if max(map(len, values)) <= _LONGEST_VALUE_CHARS:
        return list(values)
    half = _LONGEST_VALUE_CHARS // 2
    if len(set(values)) > 1:
        kept = half // 2  # of what they share, to show what kind of value it is
        start = max(0, _shared_length(values) - kept)
        end = max(0, _shared_length([it[start:][::-1] for it in values]) - kept)
        values = ["…" * (start > 0) + it[start : len(it) - end] + "…" * (end > 0) for it in values]
    return [it if len(it) <= 2 * half + 1 else f"{it[:half]}…{it[-half:]}" for it in values]


def _shared_length(texts: Sequence[str]) -> int:
    first, last = min(texts), max(texts)
    return next((place for place, it in enumerate(first) if it != last[place]), len(first))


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
                label = " to ".join(_labels(space, (tasks[0], tasks[-1])))
                spans.append(TaskSpan(found - found % size, label, status))
                break
    return spans
