"""A step's tasks at a glance."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

from sqi.model.frames.frames import frame_axis
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.model.task_ids import TaskKey
from sqi.model.task_space import TaskSpace, parameter_texts
from sqi.scheduler.entities import Job, Step, step_of
from sqi.scheduler.lifecycle.progress import slow_attempts, tasks_by_status
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.runtime.large_work import in_thread
from sqi.server.service.results.frame_order import FrameOrder, first_frame
from sqi.store.queries import AttemptRecord

_MAX_SPANS = 100
_LONGEST_VALUE_CHARS = 32
# A stretch of tasks takes the first of these that any of them has.
_BY_INTEREST = (
    *("failed", "slow", "running", "assigned", "ready", "blocked", "pending", "canceled"),
    *("skipped", "succeeded"),
)


@dataclass(frozen=True, slots=True)
class Frame:
    task_id: str
    label: str
    status: str  # a task's, or else slow, blocked or skipped
    # These are of its last attempt, if that succeeded. Times are for each of its frames.
    seconds: float | None = None
    cpu_seconds: float | None = None
    peak_memory_mb: int | None = None  # also if it ran out of memory
    peak_gpu_memory_mb: int | None = None
    is_out_of_memory: bool = False


@dataclass(frozen=True, slots=True)
class TaskSpan:
    first_index: int
    label: str
    status: str


@dataclass(frozen=True, kw_only=True)
class FramePage:
    frames: list[Frame]
    spans: list[TaskSpan]  # the whole step, when it does not fit on one sheet
    has_frames: bool
    indices: list[int]  # of `frames`
    lowest_index: int  # of its tasks and those of later sheets
    earlier_count: int  # tasks before its first
    previous_index: int | None  # where the sheets beside it start
    next_index: int | None


async def get_frame_page(
    backend: Backend, job_id: str, step_order: int, task_index: int | None, size: int
) -> FramePage:
    """The sheet that has this task, or else the first."""
    first = TaskKey(job_id, step_order, 0)

    def view(state: SchedulerState, job: Job) -> tuple[IndexSet, dict[str, IndexSet]]:
        step = step_of(job, first)
        return step.all_tasks(), _tasks_by_shown_status(state, step)

    tasks, by_status = await backend.view_job(job_id, view)
    # Read last, since an edit only adds to it.
    space = (await backend.contents.get(job_id, step_order)).tasks
    order = await in_thread(partial(FrameOrder, space, tasks))
    start = 0 if task_index is None else order.place_of(task_index) // size * size
    indices = [order.index_at(place) for place in range(start, min(start + size, len(tasks)))]
    if space.parts:  # for the steps that FrameOrder leaves as they are
        indices.sort(key=partial(first_frame, space))
    history = await backend.task_attempts(job_id, step_order, sorted(indices))
    frames = []
    for index, label in zip(indices, _labels(space, indices), strict=True):
        status = next(it for it in _BY_INTEREST if index in by_status[it])
        frame = Frame(str(first._replace(task_index=index)), label, status)
        if attempts := history[index]:
            frame = _with_usage(frame, attempts[-1], _count_frames(space, index))
        frames.append(frame)
    return FramePage(
        frames=frames,
        spans=_spans(space, order, len(tasks), by_status, size) if len(tasks) > size else [],
        has_frames=frame_axis(space) is not None,
        indices=indices,
        lowest_index=min((it[0] for it in order.indices_at(range(start, len(tasks)))), default=0),
        earlier_count=start,
        previous_index=order.index_at(start - size) if start else None,
        next_index=order.index_at(start + size) if start + size < len(tasks) else None,
    )


def _with_usage(frame: Frame, attempt: AttemptRecord, frames_per_task: int) -> Frame:
    if attempt.is_out_of_memory:
        return replace(frame, peak_memory_mb=attempt.peak_memory_mb, is_out_of_memory=True)
    if attempt.outcome != Outcome.SUCCEEDED:
        return frame
    count = attempt.task_count * frames_per_task
    return replace(
        frame,
        seconds=attempt.seconds_by(attempt.started_at) / count,
        cpu_seconds=None if attempt.cpu_seconds is None else attempt.cpu_seconds / count,
        peak_memory_mb=attempt.peak_memory_mb,
        peak_gpu_memory_mb=attempt.peak_gpu_memory_mb,
    )


async def has_frames(backend: Backend, task: TaskKey) -> bool:
    return frame_axis((await backend.contents.get(task.job_id, task.step_order)).tasks) is not None


def _tasks_by_shown_status(state: SchedulerState, step: Step) -> dict[str, IndexSet]:
    sets = {status.value: tasks.copy() for status, tasks in tasks_by_status(step).items()}
    slow = IndexSet(it.task_indices for it in slow_attempts(state, step, time.time()))
    return sets | {
        "slow": slow,
        "blocked": step.blocked.copy(),
        "skipped": step.skipped.copy(),
        "succeeded": step.succeeded - step.skipped,
    }


def _labels(space: TaskSpace, indices: Sequence[int]) -> list[str]:
    rows = []
    for index in indices:
        axis = frame_axis(space.locate(index)[0])
        texts = parameter_texts(space, index)
        if axis and len(ends := texts[axis.name].split("-")) == 2 and ends[0] == ends[1]:
            texts[axis.name] = ends[0]
        rows.append(list(texts.values()) or ["task"])
    columns = map(shortened, zip_longest(*rows, fillvalue=""))
    return [" ".join(row).strip() for row in zip(*columns, strict=True)]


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
    piece, index = space.locate(index)
    axis = frame_axis(piece)
    return axis.frame_count(index) if axis else 1


def _spans(
    space: TaskSpace, order: FrameOrder, count: int, by_status: dict[str, IndexSet], size: int
) -> list[TaskSpan]:
    """Each opens at the sheet of its most telling task."""
    length = size * math.ceil(count / size / _MAX_SPANS)
    statuses = [it for it in _BY_INTEREST if by_status[it]]
    spans = []
    for start in range(0, count, length):
        places = range(start, min(start + length, count))
        runs = list(order.indices_at(places))
        label = " to ".join(_labels(space, (runs[0][0], runs[-1][-1])))
        firsts = ((by_status[status].first_in(run), status) for status in statuses for run in runs)
        for found, status in firsts:
            if found is not None:
                first_index = order.index_at(order.place_of(found) // size * size)
                spans.append(TaskSpan(first_index, label, status))
                break
    return spans
