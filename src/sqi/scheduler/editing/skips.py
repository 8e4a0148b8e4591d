"""Skipping frames: they count as done without having been rendered."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter

from sqi.errors import InputError
from sqi.formatting import some_of
from sqi.model.frames.frame_bands import Band, bands_of, tasks_in_bands
from sqi.model.frames.frame_runs import common, frame_count, united, without
from sqi.model.frames.frames import (
    FrameSearch,
    frame_ranges_of,
    parse_frames,
    shape_of,
    spell_runs,
    tasks_by_piece,
)
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus
from sqi.scheduler import events
from sqi.scheduler.editing.reshaping import (
    Place,
    Reshape,
    by_place,
    reshape,
    space_of,
    take_out,
    within_limits,
)
from sqi.scheduler.effects import SaveSkips
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.graph.prerequisites import check_revivable
from sqi.scheduler.lifecycle.frame_dependencies import follow_changes
from sqi.scheduler.lifecycle.history import record_job
from sqi.scheduler.lifecycle.status import save_job
from sqi.scheduler.state import SchedulerState

_MOST_RUNS_WORKED = 300_000  # in all steps together
_REASON = "a frame of it was skipped"


@dataclass(frozen=True, slots=True)
class _Skip:
    frames: list[range]
    whole: IndexSet  # the tasks that have no other frames
    split: Reshape  # of the rest


def on_frames_skipped(state: SchedulerState, event: events.FramesSkipped, now: float) -> int:
    job = state.job(event.job_id)
    steps = job.steps if event.step_order is None else [job.steps[event.step_order]]
    skips = list(_plan(job, steps, parse_frames(event.frames)))
    if not skips:
        return 0
    within_limits(job, [it.split for it in skips])
    if job.status == JobStatus.FAILED:
        check_revivable(state, job)

    for skip in skips:
        step = skip.split.step
        take_out(state, step, skip.whole, _REASON)
        step.succeeded.update(skip.whole)
        step.skipped.update(skip.whole)
        if skip.split.retired:
            reshape(state, skip.split, _REASON)
    state.effects.append(SaveSkips(job))
    save_job(state, job, now)
    named = [f"{spell_runs(it.frames)} of {it.split.step.name}" for it in skips[:3]]
    frames = united(run for it in skips for run in it.frames)
    noun = "frame" if frame_count(frames) == 1 else "frames"
    record_job(state, job, "skipped", now, f"{noun} {some_of(named, 3, len(skips))}")
    follow_changes(state, job, {it.split.step: IndexSet() for it in skips}, now)
    return frame_count(frames)


def _plan(job: Job, steps: list[Step], numbers: list[int]) -> Iterator[_Skip]:
    """A frame that is skipped in one step is left to go on in those that depend on it.

    So is one that was skipped there before, unless it has failed since: a repeat changes nothing.
    """
    search = FrameSearch(numbers)
    found = {step: search.tasks_in(space_of(step), step.retired) for step in steps}
    search.refuse_missing()
    named = united(IndexSet.of(*sorted(numbers)).runs())
    left: dict[int, list[range]] = {}  # of the named frames, for the dependents of each step
    skipped_before: dict[int, list[range]] = {}  # in each step or those that it depends on
    work = 0
    for order in TopologicalSorter({it.order: it.depends_on for it in job.steps}).static_order():
        step, frames = job.steps[order], named
        for earlier in {id(left[it]): left[it] for it in step.depends_on}.values():
            if earlier is not named:
                _refuse_past_limit(work := work + len(earlier))
                frames = earlier if frames is named else common(frames, earlier)
        left[order] = frames
        tasks, space = found.get(step, IndexSet()), space_of(step)
        spared = united(run for it in step.depends_on for run in skipped_before[it])
        skipped_before[order] = united([*spared, *frame_ranges_of(space, tasks & step.skipped)])
        _refuse_past_limit(work := work + len(skipped_before[order]))
        if tasks := tasks - step.succeeded:
            _refuse_past_limit(work := work + len(frames))
            if spared := without(spared, frame_ranges_of(space, tasks & step.failed)):
                frames = without(frames, spared)
            if own := common(frame_ranges_of(space, tasks), frames):
                work += sum(len(run) if run.step > 1 else 1 for run in own)
                _refuse_past_limit(work)
                left[order] = without(left[order], own)
                yield _plan_step(step, own, tasks if frames is named else None)


def _refuse_past_limit(run_count: int) -> None:
    if run_count > _MOST_RUNS_WORKED:
        raise InputError(
            f"frames: in all steps together they lie in more than {_MOST_RUNS_WORKED:,} separate "
            "runs; name fewer frames at a time, or one step"
        )


def _plan_step(step: Step, frames: list[range], tasks: IndexSet | None) -> _Skip:
    space = space_of(step)
    if tasks is None:
        search = FrameSearch(frame for run in frames for frame in run)
        tasks = search.tasks_in(space, step.retired) - step.succeeded
    split = Reshape(step, space)
    for start, piece, _ in tasks_by_piece(space, tasks):
        shape = shape_of(piece)  # chunks are never paired with another parameter
        if shape is None or shape.most_frames_per_task == 1:
            continue
        own = IndexSet(tasks.runs_in(range(start, start + piece.count)))
        others = without(frame_ranges_of(space, own), frames)
        mixed = tasks_in_bands(space, [Band(shape.variants, others)], own)
        split.retired.update(mixed)
        skipped = (Band(it.variants, common(it.frames, frames)) for it in bands_of(space, mixed))
        split.append_bands(shape, skipped, Place.SKIPPED)
        for place, some in by_place(step, mixed):
            # The skipped frame is most likely what failed the chunk, so the rest runs again.
            if place is Place.FAILED and step.job.status != JobStatus.CANCELED:
                place = Place.WAITING
            rest = (Band(it.variants, without(it.frames, frames)) for it in bands_of(space, some))
            split.append_bands(shape, rest, place)
    return _Skip(frames, tasks - split.retired, split)
