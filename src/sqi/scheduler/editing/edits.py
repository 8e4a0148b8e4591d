"""Changing a job that has been submitted. A refusal is raised before anything has changed."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from dataclasses import replace as with_fields

from msgspec.structs import replace

from sqi.errors import ConflictError, InputError
from sqi.formatting import some_of
from sqi.model.catalog import Queue
from sqi.model.frames.frames import spell_runs
from sqi.model.history import spell_change
from sqi.model.job_options import OPTIONS, JobOptions
from sqi.model.states import Approval, JobStatus
from sqi.scheduler import events
from sqi.scheduler.editing.priorities import standing_after
from sqi.scheduler.editing.reshaping import (
    Reshape,
    plan_reshape,
    reshape,
    space_of,
    within_limits,
)
from sqi.scheduler.effects import ReviseJob, SaveRetryState, SaveStep
from sqi.scheduler.entities import Job, JobContent, StepContent
from sqi.scheduler.graph.frame_ties import frame_source_ids
from sqi.scheduler.graph.prerequisites import check_revivable
from sqi.scheduler.lifecycle import dependencies, measuring, scouts, time_limits
from sqi.scheduler.lifecycle.clock import shorten_retry_delays
from sqi.scheduler.lifecycle.frame_dependencies import follow_changes
from sqi.scheduler.lifecycle.history import record_job
from sqi.scheduler.lifecycle.jobs import refuse_if_ended
from sqi.scheduler.lifecycle.status import job_status, save_job, set_job_status
from sqi.scheduler.lifecycle.tasks import wait_again
from sqi.scheduler.placement.ordering import leave_queue, mark_all_dirty, update_queue_position
from sqi.scheduler.placement.paths import paths_to_map
from sqi.scheduler.placement.queues import count_running, follow_queue
from sqi.scheduler.state import SchedulerState

MAX_REVISIONS = 10_000


@dataclass(frozen=True, slots=True, kw_only=True)
class _Edit:
    """A change that has been checked."""

    options: JobOptions
    priority_set_by: str | None
    name: str
    queue: Queue | None  # if the job moves
    replan: events.Replan | None
    reshapes: list[Reshape]
    has_new_values: bool  # which may need other amounts, as more frames alone do not


def on_job_changed(state: SchedulerState, event: events.JobChanged, now: float) -> bool:
    job, paused = state.job(event.job_id), event.patch.paused
    edit = _checked(state, job, event)
    changes = list(_describe(state, job, edit))
    if edit.replan and not changes:
        changes = ["its steps were prepared again"]
    if changes:
        record_job(state, job, "edited", now, "; ".join(changes))
        _apply(state, job, edit, now)
    # Dropping its last frames may have ended it.
    if paused is not None and not job.status.is_terminal:
        _set_paused(state, job, paused, now)
    return bool(changes) or paused is not None


def _checked(state: SchedulerState, job: Job, event: events.JobChanged) -> _Edit:
    patch, replan = event.patch, event.replan
    queue = _checked_queue(state, job, patch.queue_id)
    standing = standing_after(state, job, event, queue)
    options = with_fields(patch.apply_to(job.options), priority=standing.priority)
    if options != job.options:
        scouts.check_options(options)
        dependencies.check_edit(state, job, options)
    reshapes = _checked_reshapes(job, replan) if replan else []
    reopens = job.status.is_terminal and any(it.added for it in reshapes)
    if reopens:
        check_revivable(state, _as_edited(job, options, queue))
    if patch.paused is not None and not reopens:
        refuse_if_ended(job, "changed")
    if patch.paused == (job.status == JobStatus.PAUSED):
        raise ConflictError(f"job {job.id} is {'already' if patch.paused else 'not'} paused")
    name = job.name if patch.name is None else patch.name
    return _Edit(
        options=options,
        priority_set_by=standing.set_by,
        name=name,
        queue=queue,
        replan=replan,
        reshapes=reshapes,
        has_new_values=replan is not None and bool(patch.parameters or not patch.add_frames),
    )


def _as_edited(job: Job, options: JobOptions, queue: Queue | None) -> Job:
    """A copy to check, since the edit may itself remove what keeps the job from running again."""
    edited = copy(job)
    edited.options, edited.queue_id = options, queue.id if queue else job.queue_id
    edited.awaiting = tuple(it for it in job.awaiting if it in options.depends_on)
    edited.lacking = tuple(it for it in job.lacking if it in frame_source_ids(options))
    return edited


def _checked_queue(state: SchedulerState, job: Job, queue_id: str | None) -> Queue | None:
    if queue_id is None or queue_id == job.queue_id:
        return None
    queue = state.catalog.get(Queue, queue_id)
    if queue.farm_id != job.farm_id:
        raise InputError(f"queue_id: queue {queue.name} is in another farm; resubmit the job to it")
    return queue


def _checked_reshapes(job: Job, replan: events.Replan) -> list[Reshape]:
    if replan.base_revision != job.revision:
        raise ConflictError(f"job {job.id} has been edited meanwhile; make the change again")
    if job.revision >= MAX_REVISIONS:
        raise ConflictError(
            f"job {job.id} has had its parameters or frames changed {MAX_REVISIONS:,} times; "
            "resubmit it with the change instead"
        )
    wanted = zip(job.steps, replan.steps, strict=True)
    plans = (plan_reshape(step, it.content.tasks) for step, it in wanted)
    return within_limits(job, filter(None, plans))


def _apply(state: SchedulerState, job: Job, edit: _Edit, now: float) -> None:
    earlier_options = job.options
    if edit.queue or edit.replan:
        for step in job.steps:
            leave_queue(state, step)  # it is found there by its requirements
    job.name, job.options, job.priority_set_by = edit.name, edit.options, edit.priority_set_by
    if edit.queue:
        _move(state, job, edit.queue)
    if edit.replan:
        for step, wanted in zip(job.steps, edit.replan.steps, strict=True):
            step.requirements = replace(
                wanted.requirements, farm_id=job.farm_id, queue_id=job.queue_id
            )
    measuring.follow_edit(state, job, has_new_values=edit.has_new_values)
    _follow_retry_delay(state, job, now)
    save_job(state, job, now)
    dependencies.follow_edit(state, job, earlier_options, now)
    for plan in edit.reshapes:
        reshape(state, plan, "its frames were changed")
    if edit.replan:
        _revise(state, job, edit.replan)
    if edit.reshapes:
        follow_changes(state, job, {plan.step: plan.added for plan in edit.reshapes}, now)
    scouts.follow_edit(state, job, earlier_options, now)
    time_limits.follow_edit(state, job)
    for step in job.steps:
        update_queue_position(state, step)


def _move(state: SchedulerState, job: Job, queue: Queue) -> None:
    """Its running tasks go on, and count against the cap of the queue that it moves to."""
    running_count = job.attempts_by_worker.total()
    count_running(state, job, -running_count)
    job.queue_id = queue.id
    count_running(state, job, running_count)
    follow_queue(state, job)
    for step in job.steps:
        step.requirements = replace(step.requirements, queue_id=queue.id)
        state.effects.append(SaveStep(step))
    mark_all_dirty(state)


def _revise(state: SchedulerState, job: Job, replan: events.Replan) -> None:
    job.revision += 1
    contents = {}
    for step, wanted in zip(job.steps, replan.steps, strict=True):
        step.unfinished_runs_s, step.least_task_s = {}, 0.0
        contents[step.order] = StepContent(space_of(step), wanted.content.plan)
        for task_index, retry in step.retry_states.items():
            if retry.written_frames:  # with the earlier values, so a retry renders them again
                retry.written_frames = ""
                state.effects.append(SaveRetryState(step, task_index))
        state.effects.append(SaveStep(step))
    job.paths = paths_to_map(job, JobContent("", replan.parameters, tuple(contents.values())))
    job.unmapped.clear()
    state.effects.append(
        ReviseJob(job, job.revision, replan.parameters, contents, replan.template, replan.inputs)
    )


def _follow_retry_delay(state: SchedulerState, job: Job, now: float) -> None:
    """A task that waits out a delay waits no longer than the job's present one."""
    due = {(step, it): step.retry_states[it].retry_at for step in job.steps for it in step.delayed}
    shorten_retry_delays(state, job, now)
    for (step, task_index), retry_at in due.items():
        if step.retry_states[task_index].retry_at != retry_at:
            wait_again(state, step, task_index, now)


def _set_paused(state: SchedulerState, job: Job, paused: bool, now: float) -> None:
    is_approval = not paused and job.approval is Approval.AWAITED
    if not is_approval:
        record_job(state, job, "paused" if paused else "resumed", now)
    if not paused:
        scouts.on_resumed(state, job, now)
        if job.park_reason and not is_approval:
            job.failed_attempts = 0
        for step in (it for it in job.steps if it.backoff_count):
            step.backoff_count = 0
            state.effects.append(SaveStep(step))
    set_job_status(state, job, job_status(job, paused=paused), now)


def _describe(state: SchedulerState, job: Job, edit: _Edit) -> Iterator[str]:
    pairs: list[tuple[str, object, object]] = [("name", job.name, edit.name)]
    if edit.queue:
        earlier = state.catalog.find(Queue, job.queue_id)
        pairs.append(("queue", earlier.name if earlier else job.queue_id, edit.queue.name))
    pairs += [
        (it.name, getattr(job.options, it.name), getattr(edit.options, it.name)) for it in OPTIONS
    ]
    if replan := edit.replan:
        earlier_values = replan.earlier_parameters
        pairs += [(name, earlier_values.get(name), it) for name, it in replan.parameters.items()]
    yield from (spell_change(name, old, new) for name, old, new in pairs if old != new)
    if job.priority_set_by and not edit.priority_set_by:
        yield "its owner may set its priority again"
    for verb, changed in (
        ("added", [(it.step, it.new_frames) for it in edit.reshapes if it.new_frames]),
        ("dropped", [(it.step, it.dropped_frames) for it in edit.reshapes if it.dropped_frames]),
    ):
        if changed:
            named = [f"{spell_runs(frames)} of {step.name}" for step, frames in changed[:3]]
            yield f"{verb} frames {some_of(named, 3, len(changed))}"
