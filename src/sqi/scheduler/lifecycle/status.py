"""Deriving the status of steps and jobs from their tasks."""

from collections import deque
from collections.abc import Iterable

from sqi.model.job_end import JobEnd
from sqi.model.states import JobStatus, StepStatus
from sqi.scheduler.effects import CheckOutputs, SaveJob, SaveStep, TasksMoved
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.lifecycle.tasks import cancel_tasks
from sqi.scheduler.placement.ordering import update_queue_position
from sqi.scheduler.state import SchedulerState

_WILL_NOT_COMPLETE = (StepStatus.FAILED, StepStatus.CANCELED)


def update_status(
    state: SchedulerState, job: Job, changed_steps: Iterable[Step], now: float
) -> None:
    """Recompute the status of these steps, of their dependents and of the job."""
    steps = deque(changed_steps)
    statuses_before = [step.status for step in steps]
    # First each on its own, so that no step is judged by a dependency's stale failure.
    for step in steps:
        _set_step_status(state, step, _step_status(step))
    moved = [step for step, was in zip(steps, statuses_before, strict=True) if step.status != was]
    steps.extend(dependent for step in moved for dependent in step.dependents)
    while steps:
        step = steps.popleft()
        if not step.status.is_terminal and any(
            job.steps[order].status in _WILL_NOT_COMPLETE for order in step.depends_on
        ):
            step.abandoned.update(step.unended())
            cancel_tasks(state, step, step.unended(), "a step that it depends on did not complete")
        if (status := _step_status(step)) != step.status:
            _set_step_status(state, step, status)
            moved.append(step)
            steps.extend(step.dependents)
        _save_step(state, step, now)
    if moved:
        set_job_status(state, job, job_status(job, paused=job.status == JobStatus.PAUSED), now)


def update_step_status(state: SchedulerState, step: Step, now: float) -> None:
    """`update_status` for one step, which is quick in the usual case that it goes on running."""
    if step.status is StepStatus.RUNNING and _step_status(step) is StepStatus.RUNNING:
        _save_step(state, step, now)
    else:
        update_status(state, step.job, [step], now)


def _save_step(state: SchedulerState, step: Step, now: float) -> None:
    step.updated_at = now
    state.effects.append(SaveStep(step))
    if step.job.options.hold:
        state.held_jobs[step.job] = None
    update_queue_position(state, step)


def job_status(job: Job, *, paused: bool) -> JobStatus:
    statuses = {step.status for step in job.steps}
    if statuses == {StepStatus.COMPLETED}:
        return JobStatus.COMPLETED
    if all(status.is_terminal for status in statuses):
        return JobStatus.FAILED if StepStatus.FAILED in statuses else JobStatus.CANCELED
    if paused:
        return JobStatus.PAUSED
    if job.awaiting:
        return JobStatus.BLOCKED
    return JobStatus.PENDING if job.started_at is None else JobStatus.RUNNING


def set_job_status(state: SchedulerState, job: Job, status: JobStatus, now: float) -> None:
    if status == job.status:
        return
    if JobStatus.BLOCKED in (status, job.status):
        unheld = (step for step in job.steps if step.status != StepStatus.PENDING)
        state.effects.extend(TasksMoved(step, step.unended()) for step in unheld)
    if job.started_at is not None and job.completed_at is not None:
        job.uncounted_s += now - job.completed_at
    job.status, job.park_reason, job.cancel_reason = status, None, None
    job.completed_at = now if status.is_terminal else None
    if status.is_terminal:
        state.ended_jobs[job] = None
        state.job_ends[job] = _end_of(job, now)
    save_job(state, job, now)
    for step in job.steps:
        update_queue_position(state, step)


def cancel_job(state: SchedulerState, job: Job, reason: str, now: float) -> None:
    for step in job.steps:
        cancel_tasks(state, step, step.unended(), reason)
    update_status(state, job, job.steps, now)
    set_job_status(state, job, JobStatus.CANCELED, now)


def save_job(state: SchedulerState, job: Job, now: float) -> None:
    job.updated_at = now
    state.effects.append(SaveJob(job))


def _end_of(job: Job, now: float) -> JobEnd:
    return JobEnd(
        job_id=job.id,
        name=job.name,
        status=job.status,
        owner=job.owner,
        project=job.options.project,
        farm_id=job.farm_id,
        queue_id=job.queue_id,
        created_at=job.created_at,
        started_at=job.started_at,
        completed_at=now,
        succeeded_count=sum(len(step.succeeded) for step in job.steps),
        failed_count=sum(len(step.failed) for step in job.steps),
        canceled_count=sum(len(step.canceled) for step in job.steps),
        warnings=job.warnings,
    )


def _set_step_status(state: SchedulerState, step: Step, status: StepStatus) -> None:
    if (status == StepStatus.PENDING) != (step.status == StepStatus.PENDING):
        state.effects.append(TasksMoved(step, step.unended()))
    if step.has_reports and status.is_terminal and not step.status.is_terminal:
        state.effects.append(CheckOutputs(step))
    step.status = status


def _step_status(step: Step) -> StepStatus:
    if not step.unended_count:
        if step.failed:
            return StepStatus.FAILED
        return StepStatus.CANCELED if step.canceled else StepStatus.COMPLETED
    for order in step.depends_on:
        if step.job.steps[order].status != StepStatus.COMPLETED:
            return StepStatus.PENDING
    has_begun = step.running or step.retry_states or step.ended_count
    return StepStatus.RUNNING if has_begun else StepStatus.READY
