"""Deriving the status of steps and jobs from their tasks."""

from collections import deque
from collections.abc import Iterable

from sqi.model.states import JobStatus, StepStatus
from sqi.scheduler.effects import SaveJob, SaveStep
from sqi.scheduler.ordering import requeue
from sqi.scheduler.state import Farm, Job, Step
from sqi.scheduler.tasks import cancel_tasks

_WILL_NOT_COMPLETE = (StepStatus.FAILED, StepStatus.CANCELED)


def settle(farm: Farm, job: Job, changed_steps: Iterable[Step], now: float) -> None:
    """Follow a change of tasks through their steps, those steps' dependents and the job."""
    steps = deque(changed_steps)
    statuses_before = [step.status for step in steps]
    # First each on its own, so that no step is judged by a dependency's stale failure.
    for step in steps:
        step.status = _step_status(step)
    moved = [step for step, was in zip(steps, statuses_before, strict=True) if step.status != was]
    steps.extend(dependent for step in moved for dependent in step.dependents)
    while steps:
        step = steps.popleft()
        if not step.status.is_terminal and any(
            job.steps[order].status in _WILL_NOT_COMPLETE for order in step.depends_on
        ):
            step.skipped.update(step.unended())
            cancel_tasks(farm, step, step.unended(), "a step that it depends on did not complete")
        if (status := _step_status(step)) != step.status:
            step.status = status
            moved.append(step)
            steps.extend(step.dependents)
        step.updated_at = now
        farm.effects.append(SaveStep(step))
        requeue(farm, step)
    if moved:
        set_job_status(farm, job, job_status(job, paused=job.status == JobStatus.PAUSED), now)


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


def set_job_status(farm: Farm, job: Job, status: JobStatus, now: float) -> None:
    if status == job.status:
        return
    job.status, job.park_reason = status, None
    job.completed_at = now if status.is_terminal else None
    if status.is_terminal:
        farm.ended_jobs[job] = None
    save_job(farm, job, now)
    for step in job.steps:
        requeue(farm, step)


def cancel_job(farm: Farm, job: Job, reason: str, now: float) -> None:
    for step in job.steps:
        cancel_tasks(farm, step, step.unended(), reason)
    settle(farm, job, job.steps, now)
    set_job_status(farm, job, JobStatus.CANCELED, now)


def save_job(farm: Farm, job: Job, now: float) -> None:
    job.updated_at = now
    farm.effects.append(SaveJob(job))


def _step_status(step: Step) -> StepStatus:
    if step.ended_count == step.task_count:
        if step.failed:
            return StepStatus.FAILED
        return StepStatus.CANCELED if step.canceled else StepStatus.COMPLETED
    if any(step.job.steps[order].status != StepStatus.COMPLETED for order in step.depends_on):
        return StepStatus.PENDING
    has_begun = step.running or step.setbacks or step.ended_count
    return StepStatus.RUNNING if has_begun else StepStatus.READY
