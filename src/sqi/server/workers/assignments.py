"""What a worker is told about an attempt that it is to run."""

import itertools

from sqi.model.frames.frame_runs import contiguous
from sqi.model.frames.frame_sets import spell_frames
from sqi.model.frames.frames import frame_ranges_of
from sqi.model.paths import place_of
from sqi.model.ranges import IndexSet
from sqi.model.task_ids import step_id
from sqi.model.task_report import MAX_WRITTEN_RUNS, only_frame
from sqi.model.task_space import TaskSpace
from sqi.protocol.link import Assign
from sqi.scheduler.entities import Attempt, Step, StepContent
from sqi.scheduler.lifecycle.reports import written_frames
from sqi.scheduler.lifecycle.time_limits import limits_of
from sqi.scheduler.placement.paths import rules_at
from sqi.scheduler.state import SchedulerState


def assignment_of(
    state: SchedulerState, attempt: Attempt, content: StepContent, number: int
) -> Assign:
    task = attempt.task_key
    return Assign(
        attempt_id=attempt.id,
        job_id=task.job_id,
        step_id=_session_identity(attempt),
        task_id=str(task),
        plan=content.plan,
        task_parameters=content.tasks.parameters(task.task_index, attempt.task_count),
        allotment=attempt.allotment,
        requirements=attempt.step.requirements,
        path_rules=rules_at(state, place_of(state.workers[attempt.worker_id].profile)),
        frame=only_frame(content.tasks, task.task_index) if attempt.task_count == 1 else None,
        written_frames=_written_frames(attempt, content.tasks),
        skipped_frames=_skipped_frames(attempt.step),
        stall_timeout_s=limits_of(state, attempt.step.job).stall_s,
        job_name=attempt.step.job.name,
        job_owner=attempt.step.job.owner,
        job_project=attempt.step.job.options.project or "",
        attempt_number=number,
        follows_id=attempt.follows_id or "",
        snapshot_id=attempt.step.job.snapshot_id or "",
    )


def _session_identity(attempt: Attempt) -> str:
    """A session keeps the script and the parameters that it began with, so an edit must end it."""
    step = step_id(attempt.step.job.id, attempt.step.order)
    return f"{step}@{attempt.revision}" if attempt.revision else step


def _written_frames(attempt: Attempt, space: TaskSpace) -> str:
    if not (written := written_frames(attempt)):
        return ""
    piece, _ = space.locate(attempt.task_index)
    if piece.chunking:  # the chunk that failed may have been a larger one
        own = [only_frame(space, index) for index in attempt.task_indices]
        written = IndexSet.of(*(it for it in own if it is not None and it in written))
    return spell_frames(written, MAX_WRITTEN_RUNS)


def _skipped_frames(step: Step) -> str:
    """So that a movie can do without their images."""
    frames = IndexSet()
    for earlier in map(step.job.steps.__getitem__, step.depends_on):
        if earlier.skipped and earlier.space:
            tasks = IndexSet(itertools.islice(earlier.skipped.runs(), MAX_WRITTEN_RUNS))
            runs = contiguous(frame_ranges_of(earlier.space, tasks))
            frames.update(IndexSet(itertools.islice(runs, MAX_WRITTEN_RUNS)))
    return spell_frames(frames, MAX_WRITTEN_RUNS)
