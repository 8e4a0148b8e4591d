"""Deriving the status of steps and jobs from their tasks."""

from collections import deque
from collections.abc import Iterable

from sqi.model.job_end import JobEnd
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, StepStatus
from sqi.scheduler.effects import CheckOutputs, SaveJob, SaveStep, TasksMoved
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.graph.frame_ties import (
    dependents_of,
    source_jobs,
    ties_to_other_jobs,
    unready_by,
    whole_dependencies,
)
from sqi.scheduler.graph.prerequisites import describe_job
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
        if not step.status.is_terminal:
            _abandon_hopeless_tasks(state, step, now)
        if (status := _step_status(step)) != step.status:
            _set_step_status(state, step, status)
            moved.append(step)
            steps.extend(step.dependents)
        _save_step(state, step, now)
    if moved or (job.options.depends_on_frames and not job.status.is_terminal):
        refresh_job_status(state, job, now)


def refresh_job_status(state: SchedulerState, job: Job, now: float) -> None:
    # One that the farm has canceled comes back as it was.
    paused = job.status is JobStatus.PAUSED or (job.was_paused and job.cancel_reason is not None)
    set_job_status(state, job, job_status(job, paused=paused), now)


def update_step_status(state: SchedulerState, step: Step, now: float) -> None:
    """`update_status` for one step, which is quick in the usual case that it goes on running."""
    goes_on = step.status is StepStatus.RUNNING and _step_status(step) is StepStatus.RUNNING
    if goes_on and not (step.blocked and _has_lost_source(state, step)):
        _save_step(state, step, now)
    else:
        update_status(state, step.job, [step], now)


def _abandon_hopeless_tasks(state: SchedulerState, step: Step, now: float) -> None:
    job = step.job

    def abandon(tasks: IndexSet, reason: str) -> None:
        step.abandoned.update(tasks)
        cancel_tasks(state, step, tasks, reason)

    if any(job.steps[order].status in _WILL_NOT_COMPLETE for order in whole_dependencies(step)):
        abandon(step.unended(), "a step that it depends on did not complete")
    if not step.blocked:
        return
    for tie in step.frame_sources:
        other = tie.source.job
        if (
            other is not job
            and _is_gone(state, other)
            and (tasks := step.blocked & unready_by(tie))
        ):
            abandon(tasks, "a frame that it needs will not be rendered")
            if other.id not in job.lacking:
                job.lacking += (other.id,)
                save_job(state, job, now)
    # Within a job they wait for a failed frame as long as the step has anything else to do.
    if len(step.blocked) == step.unended_count:
        hopeless = IndexSet()
        for tie in step.frame_sources:
            if tie.source.job is job and tie.source.status in _WILL_NOT_COMPLETE:
                hopeless.update(dependents_of(tie, tie.source.failed | tie.source.canceled))
        if hopeless and not step.blocked - hopeless:
            abandon(step.blocked.copy(), "a frame that it needs was not rendered")


def _has_lost_source(state: SchedulerState, step: Step) -> bool:
    for tie in step.frame_sources:
        if tie.source.job is not step.job:
            if _is_gone(state, tie.source.job):
                return True
        elif tie.source.status in _WILL_NOT_COMPLETE and len(step.blocked) == step.unended_count:
            return True
    return False


def _is_gone(state: SchedulerState, job: Job) -> bool:
    return job.status is JobStatus.CANCELED or job.id in state.deleted_job_ids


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
    if job.started_at is not None:
        return JobStatus.RUNNING
    may_start = (it.status is not StepStatus.PENDING and it.waiting for it in job.steps)
    is_blocked = job.options.depends_on_frames and not any(may_start)
    return JobStatus.BLOCKED if is_blocked else JobStatus.PENDING


def set_job_status(state: SchedulerState, job: Job, status: JobStatus, now: float) -> None:
    if status == job.status:
        return
    if JobStatus.BLOCKED in (status, job.status):
        unheld = (step for step in job.steps if step.status != StepStatus.PENDING)
        state.effects.extend(TasksMoved(step, step.unended()) for step in unheld)
    if job.started_at is not None and job.completed_at is not None:
        job.uncounted_s += now - job.completed_at
    if job.status in (JobStatus.FAILED, JobStatus.CANCELED) and status is not JobStatus.CANCELED:
        state.reopened_jobs[job] = None
    if not job.status.is_terminal:
        job.was_paused = job.status is JobStatus.PAUSED and not job.park_reason
    job.status, job.park_reason, job.cancel_reason = status, None, None
    job.completed_at = now if status.is_terminal else None
    if status.is_terminal:
        _note_lacking_frames(state, job)
        job.told_unmatched = ()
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
    job.cancel_reason = None


def describe_end(state: SchedulerState, job: Job) -> str:
    if job.id in state.deleted_job_ids:
        return f"{describe_job(job)}, which was deleted"
    ending = "failed" if job.status == JobStatus.FAILED else "was canceled"
    return f"{describe_job(job)}, which {ending}"


def _note_lacking_frames(state: SchedulerState, job: Job) -> None:
    """For a job that ends. It may be retried when the other job can no longer be asked."""
    if not job.options.depends_on_frames:
        return
    ties = ties_to_other_jobs(job)
    lacked = (it.source.job.id for it in ties if unready_by(it) - it.target.succeeded)
    job.lacking = tuple(dict.fromkeys([*job.lacking, *lacked]))
    if job.status is JobStatus.CANCELED and any(step.abandoned for step in job.steps):
        sources = source_jobs(job)
        for job_id in job.lacking:
            if job_id not in sources:
                job.cancel_reason = f"it needs frames of job {job_id[:8]}, which was deleted"
            elif _is_gone(state, sources[job_id]):
                job.cancel_reason = f"it needs frames of {describe_end(state, sources[job_id])}"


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
        skipped_count=sum(len(step.skipped) for step in job.steps),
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
    for order in whole_dependencies(step):
        if step.job.steps[order].status != StepStatus.COMPLETED:
            return StepStatus.PENDING
    has_begun = step.running or step.retry_states or step.ended_count
    if has_begun:
        return StepStatus.RUNNING
    return StepStatus.PENDING if len(step.blocked) == step.unended_count else StepStatus.READY
