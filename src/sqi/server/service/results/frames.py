"""A step's tasks at a glance."""

import math
import re
import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest

from sqi.model.frames import frame_axis
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.model.task_ids import TaskKey
from sqi.model.task_space import TaskSpace, parameter_text
from sqi.scheduler.entities import Job, Step, step_of
from sqi.scheduler.lifecycle.progress import slow_attempts, tasks_by_status
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend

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
    seconds: float | None  # for each frame, in its last attempt, if that succeeded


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
    indices: range  # from its first task to its last; retired ones may lie between
    earlier_count: int  # tasks before its first
    previous_index: int | None  # where the sheets beside it start
    next_index: int | None


async def get_frame_page(backend: Backend, first: TaskKey, size: int) -> FramePage:
    def view(state: SchedulerState, job: Job) -> tuple[IndexSet, dict[str, IndexSet]]:
        step = step_of(job, first)
        return step.all_tasks(), _tasks_by_shown_status(state, step)

    tasks, by_status = await backend.view_job(first.job_id, view)
    # Read last, since an edit only adds to it.
    space = (await backend.contents.get(first.job_id, first.step_order)).tasks
    earlier_count = _count_before(tasks, first.task_index)
    if earlier_count == len(tasks):  # an edit has retired all from there on
        earlier_count = max(0, earlier_count - 1) // size * size
    indices = tasks.window(earlier_count, size)
    history = await backend.task_attempts(first.job_id, first.step_order, indices)
    frames = []
    # The tasks that edits and skips have added come last in a step, whatever their frames.
    shown = sorted(indices, key=lambda it: _first_frame(space, it)) if space.parts else indices
    for index, label in zip(shown, _labels(space, shown), strict=True):
        seconds = None
        status = next(it for it in _BY_INTEREST if index in by_status[it])
        if (attempts := history[index]) and (last := attempts[-1]).outcome == Outcome.SUCCEEDED:
            frame_count = last.task_count * _count_frames(space, index)
            seconds = ((last.ended_at or last.started_at) - last.started_at) / frame_count
        frames.append(Frame(str(first._replace(task_index=index)), label, status, seconds))
    return FramePage(
        frames=frames,
        spans=_spans(space, tasks, by_status, size) if len(tasks) > len(indices) else [],
        has_frames=_has_frames(space),
        indices=range(indices[0], indices[-1] + 1) if indices else range(0),
        earlier_count=earlier_count,
        previous_index=tasks.window(max(0, earlier_count - size), 1)[0] if earlier_count else None,
        next_index=next(iter(tasks.window(earlier_count + size, 1)), None),
    )


async def has_frames(backend: Backend, task: TaskKey) -> bool:
    return _has_frames((await backend.contents.get(task.job_id, task.step_order)).tasks)


def _has_frames(space: TaskSpace) -> bool:
    return frame_axis(space.locate(space.count - 1)[0]) is not None


def _tasks_by_shown_status(state: SchedulerState, step: Step) -> dict[str, IndexSet]:
    sets = {status.value: tasks.copy() for status, tasks in tasks_by_status(step).items()}
    slow = IndexSet(it.task_indices for it in slow_attempts(state, step, time.time()))
    return sets | {
        "slow": slow,
        "blocked": step.blocked.copy(),
        "skipped": step.skipped.copy(),
        "succeeded": step.succeeded - step.skipped,
    }


def _count_before(tasks: IndexSet, index: int) -> int:
    return sum(map(len, tasks.runs_in(range(index))))


def _labels(space: TaskSpace, indices: Sequence[int]) -> list[str]:
    rows = []
    for index in indices:
        axis = frame_axis(space.locate(index)[0])
        texts = {name: parameter_text(value) for name, value in space.parameters(index).items()}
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


def _first_frame(space: TaskSpace, index: int) -> int:
    axis = frame_axis(space.locate(index)[0])
    text = parameter_text(space.parameters(index)[axis.name]) if axis else ""
    return int(found[0]) if (found := re.match(r"-?[0-9]+", text)) else 0


def _count_frames(space: TaskSpace, index: int) -> int:
    piece, index = space.locate(index)
    axis = frame_axis(piece)
    return axis.frame_count(index) if axis else 1


def _spans(
    space: TaskSpace, tasks: IndexSet, by_status: dict[str, IndexSet], size: int
) -> list[TaskSpan]:
    """Each opens at a whole number of sheets from the step's first task."""
    ranks = _Ranks(tasks)
    length = size * math.ceil(len(tasks) / size / _MAX_SPANS)
    spans = []
    for start in range(0, len(tasks), length):
        ends = ranks.index_at(start), ranks.index_at(min(start + length, len(tasks)) - 1)
        for status in _BY_INTEREST:
            if (found := by_status[status].first_in(range(ends[0], ends[1] + 1))) is not None:
                first_index = ranks.index_at(ranks.rank_of(found) // size * size)
                spans.append(TaskSpan(first_index, " to ".join(_labels(space, ends)), status))
                break
    return spans


class _Ranks:
    """Between a task's index and its place among those that are not retired."""

    def __init__(self, tasks: IndexSet) -> None:
        self._starts = [run.start for run in tasks.runs()]
        self._counts_before = list(accumulate(map(len, tasks.runs()), initial=0))

    def index_at(self, rank: int) -> int:
        run = bisect_right(self._counts_before, rank) - 1
        return self._starts[run] + rank - self._counts_before[run]

    def rank_of(self, index: int) -> int:
        run = bisect_right(self._starts, index) - 1
        return self._counts_before[run] + index - self._starts[run]
