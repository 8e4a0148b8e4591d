"""What an attempt that went wrong costs its task, and when the task is tried again."""

import heapq

from sqi.model.quarantine import Failure
from sqi.model.sentences import counted
from sqi.model.states import JobStatus, Outcome
from sqi.scheduler.effects import SaveSetback
from sqi.scheduler.quarantine import note_failure
from sqi.scheduler.retries import retry_policy
from sqi.scheduler.state import Attempt, Backoff, Farm, Job, Setback
from sqi.scheduler.status import save_job, set_job_status

_SHORTEST_BACKOFF_S = 1.0
_LONGEST_BACKOFF_S = 300.0


def charge(farm: Farm, attempt: Attempt, task_index: int, now: float) -> bool:
    """Count a failure, loss or deferral, and say whether the task may be tried again."""
    step = attempt.step
    setback = step.setbacks.setdefault(task_index, Setback())
    farm.effects.append(SaveSetback(step, task_index))
    if attempt.outcome == Outcome.LOST:
        setback.loss_count += 1
        return setback.loss_count < farm.policy.max_lost_attempts
    policy = retry_policy(farm, step.job)
    setback.retry_at = now + policy.retry_delay_s
    if attempt.worker_id not in setback.failed_on:
        setback.failed_on += (attempt.worker_id,)
    if attempt.outcome == Outcome.DEFERRED:
        _back_off(farm, attempt, policy.retry_delay_s, now)
        return True
    if farm.workers[attempt.worker_id].quarantine_for(step.requirements):
        return True
    is_counted = task_index == attempt.task_index
    setback.failures += (Failure(attempt.worker_id, now, attempt.message, is_counted),)
    if is_counted:
        step.job.failed_attempts += 1
        save_job(farm, step.job, now)
        note_failure(farm, attempt, now)
    return len(setback.failures) < policy.max_attempts


def park_if_past_limit(farm: Farm, job: Job, now: float) -> None:
    limit = retry_policy(farm, job).failure_limit
    if 0 < limit <= job.failed_attempts and job.status != JobStatus.PAUSED:
        set_job_status(farm, job, JobStatus.PAUSED, now)
        job.park_reason = f"it has reached its failure limit of {counted(limit, 'failed attempt')}"


def _back_off(farm: Farm, attempt: Attempt, first_length_s: float, now: float) -> None:
    """The whole step waits: its other tasks would find no licence either."""
    earlier = attempt.step.backoff
    if earlier is not None and attempt.started_at <= earlier.began_at:
        return
    length_s = max(first_length_s, _SHORTEST_BACKOFF_S)
    if earlier is not None:
        length_s = max(length_s, min(2 * earlier.length_s, _LONGEST_BACKOFF_S))
    attempt.step.backoff = Backoff(began_at=now, length_s=length_s, cause=attempt.message)
    heapq.heappush(farm.timers, (now + length_s, attempt.task_key))
