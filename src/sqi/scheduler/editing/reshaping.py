"""Changing which tasks a step has: first a plan, which may be refused, and then the change.

Indices are only appended. A task whose frames change is retired, and what is still wanted of it
goes to new tasks, in the state that it had.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from sqi.errors import ConflictError, InputError
from sqi.model.frames.frame_bands import Band, bands_of, joined_bands, tasks_in_bands
from sqi.model.frames.frame_runs import common, frame_count, refuse_if_scattered, without
from sqi.model.frames.frame_shapes import FrameShape
from sqi.model.frames.frames import extended, frame_ranges_of, run_count_of, shape_of
from sqi.model.ranges import IndexSet
from sqi.model.task_space import TaskSpace
from sqi.scheduler.effects import SaveSkips, SaveSpace, TasksMoved
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.lifecycle.successors import hold_successors
from sqi.scheduler.lifecycle.tasks import cancel_tasks
from sqi.scheduler.placement.ordering import mark_dirty_for
from sqi.scheduler.state import SchedulerState

MAX_PARTS = 2000  # of one step
MAX_TASKS_EVER = 1_000_000_000  # of one job, retired ones too

_MOST_SUCCESSORS = 100_000  # each is held on its own
_MOST_SINGLE_DROPS = 1000


class Place(Enum):
    """Where a new task starts out."""

    WAITING = auto()
    FAILED = auto()
    CANCELED = auto()
    ABANDONED = auto()
    SKIPPED = auto()


@dataclass(slots=True)
class Reshape:
    """What is to happen to one step."""

    step: Step
    space: TaskSpace
    retired: IndexSet = field(default_factory=IndexSet)
    placed: dict[Place, IndexSet] = field(default_factory=lambda: defaultdict(IndexSet))
    added: IndexSet = field(default_factory=IndexSet)  # the tasks of frames that are new to it
    new_frames: list[range] = field(default_factory=list)
    dropped_frames: list[range] = field(default_factory=list)
    growth: float | None = None  # of a task's work, if the chunks change

    def append(self, piece: TaskSpace, place: Place) -> IndexSet:
        tasks = IndexSet([range(self.space.count, self.space.count + piece.count)])
        self.space = extended(self.space, piece)
        self.placed[place].update(tasks)
        if len(self.space.parts) > MAX_PARTS:
            raise ConflictError(
                f"step {self.step.name}: edits and skips would leave its tasks in more than "
                f"{MAX_PARTS:,} parts; resubmit the job with the change instead"
            )
        return tasks

    def append_bands(self, shape: FrameShape, bands: Iterable[Band], place: Place) -> IndexSet:
        first = self.space.count
        for variants, frames in joined_bands(bands):
            if frames:
                self.append(shape.piece(frames, variants), place)
        return IndexSet([range(first, self.space.count)])


def space_of(step: Step) -> TaskSpace:
    assert step.space is not None
    return step.space


def by_place(step: Step, tasks: IndexSet) -> Iterator[tuple[Place, IndexSet]]:
    """None of the tasks may have succeeded."""
    yield Place.WAITING, tasks - step.failed - step.canceled
    yield Place.FAILED, tasks & step.failed
    yield Place.CANCELED, (tasks & step.canceled) - step.abandoned
    yield Place.ABANDONED, tasks & step.abandoned


def plan_reshape(step: Step, wanted: TaskSpace) -> Reshape | None:
    """How the step comes to have the wanted tasks. None if it has them. It changes nothing."""
    space = space_of(step)
    newest, _ = space.locate(space.count - 1)
    shape, present = shape_of(wanted), shape_of(newest)
    if shape and present and shape.has_variants_of(present):
        plan = _with_other_frames(step, shape, present)
        return plan if plan.retired or plan.added else None
    return None if newest == wanted else _with_other_tasks(step, wanted)


def within_limits(job: Job, plans: Iterable[Reshape]) -> list[Reshape]:
    """Each plan is checked before the next is made, so that a refusal comes quickly."""
    checked = []
    counts, run_count = {step: step.task_count for step in job.steps}, 0
    for plan in plans:
        checked.append(plan)
        step, space = plan.step, plan.space
        counts[step] = space.count
        if space is not step.space:
            refuse_if_scattered(run_count := run_count + run_count_of(space))
        retired = step.retired | plan.retired
        if writers := IndexSet.of(*sorted(step.running)) & retired:
            live = IndexSet([range(space.count)]) - retired
            if len(tasks_in_bands(space, bands_of(space, writers), live)) > _MOST_SUCCESSORS:
                raise ConflictError(
                    f"step {step.name}: a chunk that is being stopped would become more than "
                    f"{_MOST_SUCCESSORS:,} tasks; try again when it has stopped"
                )
    if sum(counts.values()) > MAX_TASKS_EVER:
        raise InputError(
            f"the job would have more than {MAX_TASKS_EVER:,} tasks, with those that edits "
            "have replaced; use larger chunks, or submit another job"
        )
    return checked


def reshape(state: SchedulerState, plan: Reshape, reason: str) -> None:
    """`reason` is for attempts that it stops. The caller has the step's dependents follow."""
    step = plan.step
    take_out(state, step, plan.retired, reason)
    step.retired.update(plan.retired)
    step.space, step.task_count = plan.space, plan.space.count
    adaptive = (piece.chunking for _, piece in plan.space.pieces() if piece.chunking)
    step.chunking = [None, *adaptive][-1]
    if plan.growth is not None:
        step.seconds_per_task *= plan.growth
        step.chunk_size = 0
    sets = {
        Place.WAITING: [step.waiting],
        Place.FAILED: [step.failed],
        Place.CANCELED: [step.canceled],
        Place.ABANDONED: [step.canceled, step.abandoned],
        Place.SKIPPED: [step.succeeded, step.skipped],
    }
    for place, tasks in plan.placed.items():
        state.effects.append(TasksMoved(step, tasks))
        for own in sets[place]:
            own.update(tasks)
    hold_successors(step)
    state.effects.append(SaveSpace(step, plan.retired))
    if plan.placed.get(Place.SKIPPED):
        state.effects.append(SaveSkips(step.job))
    mark_dirty_for(state, step)


def take_out(state: SchedulerState, step: Step, tasks: IndexSet, reason: str) -> None:
    """Stop tasks that have not succeeded, and leave them in none of the step's sets."""
    if tasks:
        cancel_tasks(state, step, tasks, reason)
        for own in (step.failed, step.canceled, step.abandoned, step.blocked):
            own.subtract(tasks)


def _with_other_frames(step: Step, shape: FrameShape, present: FrameShape) -> Reshape:
    space, live = space_of(step), step.all_tasks()
    plan, wanted = Reshape(step, space), frame_ranges_of(shape.source)
    movable = live - step.succeeded - step.going()
    bands = bands_of(space, live, shape.all_variants)
    refuse_if_scattered(len(bands) * len(wanted))

    dropped = [Band(it.variants, _coarse(without(it.frames, wanted))) for it in bands]
    plan.retired = tasks_in_bands(space, [it for it in dropped if it.frames], movable)
    plan.dropped_frames = without(frame_ranges_of(space, plan.retired), wanted)
    if not plan.dropped_frames:
        plan.retired = IndexSet()
    for start, piece in space.pieces():
        own = IndexSet(movable.runs_in(range(start, start + piece.count)))
        if own and (old := shape_of(piece)) and old.chunk_rule != shape.chunk_rule:
            plan.retired.update(own)
    if present.chunk_rule != shape.chunk_rule:
        new_size, size = (
            min(it.most_frames_per_task, frame_count(wanted)) for it in (shape, present)
        )
        plan.growth = new_size / size

    for place, tasks in by_place(step, plan.retired):
        kept = (Band(it.variants, common(it.frames, wanted)) for it in bands_of(space, tasks))
        plan.append_bands(shape, kept, place)
    new = (Band(it.variants, without(wanted, it.frames)) for it in bands)
    plan.added = plan.append_bands(shape, new, Place.WAITING)
    plan.new_frames = frame_ranges_of(plan.space, plan.added)
    return plan


def _coarse(frames: list[range]) -> list[range]:
    """To drop every other frame of a million, it is less work to replace all their tasks."""
    if frame_count(run for run in frames if run.step > 1) <= _MOST_SINGLE_DROPS:
        return frames
    return [range(run[0], run[-1] + 1) for run in frames]


def _with_other_tasks(step: Step, wanted: TaskSpace) -> Reshape:
    if step.running or step.retry_states or step.succeeded or step.failed:
        raise ConflictError(
            f"step {step.name} has begun, and this would change its tasks in more than their "
            "frames and chunks; resubmit the job with the change instead"
        )
    plan = Reshape(step, space_of(step), step.all_tasks())
    if step.unended_count:
        plan.added = plan.append(wanted, Place.WAITING)
    else:
        plan.append(wanted, Place.CANCELED if step.canceled - step.abandoned else Place.ABANDONED)
    return plan
