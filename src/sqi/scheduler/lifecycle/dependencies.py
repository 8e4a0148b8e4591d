"""Jobs that wait for other jobs."""

from sqi.errors import ConflictError, InputError
from sqi.model.states import JobStatus
from sqi.scheduler.entities import Job
from sqi.scheduler.lifecycle.status import cancel_job, job_status, save_job, set_job_status
from sqi.scheduler.state import SchedulerState


def check_dependencies(state: SchedulerState, job: Job) -> None:
    for job_id in job.options.depends_on:
        other = state.jobs.get(job_id)
        if other is None:
            raise InputError(f"depends_on: there is no job {job_id!r}")
        if other.farm_id != job.farm_id:
            raise InputError(f"depends_on: job {job_id} is in another farm; submit to the same one")
        if _will_not_complete(other):
            raise InputError(
                f"depends_on: job {job_id} has ended as {other.status}; retry it first"
            )


def check_revivable(state: SchedulerState, job: Job) -> None:
    for job_id in job.awaiting:
        other = state.jobs.get(job_id)
        if other is None:
            raise ConflictError(
                f"job {job.id} waits for job {job_id[:8]}, which has been deleted; "
                "submit it again without that dependency"
            )
        if _will_not_complete(other):
            raise ConflictError(
                f"job {job.id} waits for job {other.name} ({other.id[:8]}), which has ended as "
                f"{other.status}; retry that one first"
            )


def unfinished(state: SchedulerState, job_ids: tuple[str, ...]) -> tuple[str, ...]:
    others = filter(None, map(state.jobs.get, job_ids))
    return tuple(other.id for other in others if other.status != JobStatus.COMPLETED)


def watch_dependencies(state: SchedulerState, job: Job) -> None:
    for job_id in job.awaiting:
        state.blocked_jobs.setdefault(job_id, {})[job] = None


def follow_ended_jobs(state: SchedulerState, now: float) -> None:
    """Start or cancel the jobs that wait for those which have just ended, down the whole chain."""
    ended = [job for job in state.ended_jobs if job.status.is_terminal]
    while ended:
        other = ended.pop()
        for job_id in other.awaiting:
            if (blocked := state.blocked_jobs.get(job_id)) is not None:
                blocked.pop(other, None)
                if not blocked:
                    del state.blocked_jobs[job_id]
        for job in state.blocked_jobs.pop(other.id, ()):
            if job.status.is_terminal or other.id not in job.awaiting:
                continue
            if other.status == JobStatus.COMPLETED:
                job.awaiting = tuple(it for it in job.awaiting if it != other.id)
                save_job(state, job, now)
                status = job_status(job, paused=job.status == JobStatus.PAUSED)
                set_job_status(state, job, status, now)
            else:
                reason = _cancel_reason(state, other)
                cancel_job(state, job, reason, now)
                job.cancel_reason = reason
                ended.append(job)


def _cancel_reason(state: SchedulerState, other: Job) -> str:
    if other.id in state.deleted_job_ids:
        ending = "was deleted"
    else:
        ending = "failed" if other.status == JobStatus.FAILED else "was canceled"
    return f"it depends on job {other.name} ({other.id[:8]}), which {ending}"


def _will_not_complete(job: Job) -> bool:
    return job.status in (JobStatus.FAILED, JobStatus.CANCELED)
