"""Counting a task's failed attempts, and deciding when it is retried."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

from sqi.backoff import backoff_s
from sqi.formatting import counted
from sqi.model.catalog import WorkGroup
from sqi.model.job_options import JobOptions
from sqi.model.quarantine import Failure
from sqi.model.states import JobStatus, Outcome
from sqi.scheduler.effects import SaveRetryState
from sqi.scheduler.entities import Attempt, Backoff, Job, RetryState, Step
from sqi.scheduler.lifecycle.history import record_job
from sqi.scheduler.lifecycle.measuring import learn_from_exhaustion
from sqi.scheduler.lifecycle.quarantine import note_failure
from sqi.scheduler.lifecycle.status import save_job, set_job_status
from sqi.scheduler.lifecycle.time_limits import limits_of
from sqi.scheduler.placement.queues import groups_of
from sqi.scheduler.state import SchedulerState

_SHORTEST_BACKOFF_S = 1.0
_LONGEST_BACKOFF_S = 300.0


def record_unsuccessful(
    state: SchedulerState, attempt: Attempt, task_index: int, now: float
) -> bool:
    """Count a failure, loss or deferral, and say whether the task may be tried again."""
    step = attempt.step
    retry = step.retry_states.setdefault(task_index, RetryState())
    state.effects.append(SaveRetryState(step, task_index))
    if attempt.outcome == Outcome.LOST:
        retry.loss_count += not attempt.is_asleep
        return retry.loss_count < state.policy.max_lost_attempts
    policy = retry_policy(state, step.job)
    retry.retry_at = now + policy.retry_delay_s
    if attempt.is_out_of_memory and attempt.outcome == Outcome.FAILED:
        _record_exhaustion(state, attempt, task_index, now)
        return len(retry.failures) < policy.max_attempts
    if attempt.worker_id not in retry.failed_on:
        retry.failed_on += (attempt.worker_id,)
    if attempt.outcome == Outcome.DEFERRED:
        _back_off(state, attempt, policy.retry_delay_s, now)
        return True
    if state.workers[attempt.worker_id].quarantine_for(step.requirements):
        return True
    is_counted = task_index == attempt.task_index
    limits = limits_of(state, step.job) if attempt.is_timed_out else None
    retry.failures += (Failure(attempt.worker_id, now, attempt.message, is_counted, limits),)
    may_retry = len(retry.failures) < policy.max_attempts
    if is_counted:
        step.job.failed_attempts += 1
        save_job(state, step.job, now)
        note_failure(state, attempt, now, is_retried=may_retry)
    return may_retry


def excuse_outdated_timeouts(state: SchedulerState, success: Attempt) -> None:
    """A success under other time limits proves nothing against a worker that passed the old."""
    if retry := success.step.retry_states.get(success.task_index):
        present = (None, limits_of(state, success.step.job))
        retry.failures = tuple(it for it in retry.failures if it.time_limits in present)


def park_if_past_limit(state: SchedulerState, step: Step, now: float) -> None:
    job, limit = step.job, retry_policy(state, step.job).failure_limit
    if job.status == JobStatus.PAUSED:
        return
    if 0 < limit <= job.failed_attempts:
        reason = f"it has reached its failure limit of {counted(limit, 'failed attempt')}"
    elif step.backoff and step.backoff_count >= state.policy.max_backoffs:
        times = counted(step.backoff_count, "time")
        reason = f"step {step.name} was deferred {times} in a row ({step.backoff.cause})"
    else:
        return
    set_job_status(state, job, JobStatus.PAUSED, now)
    job.park_reason = reason
    state.parked_jobs[job] = None
    record_job(state, job, "paused", now, reason, by_farm=True)


def _record_exhaustion(
    state: SchedulerState, attempt: Attempt, task_index: int, now: float
) -> None:
    """The task ran out of memory, which says nothing against the worker."""
    step, retry = attempt.step, attempt.step.retry_states[task_index]
    is_first = task_index == attempt.task_index
    had_mb = learn_from_exhaustion(state, attempt) if is_first else 0
    # Of a chunk, nobody knows which task is the heavy one, until each has run alone.
    if attempt.task_count == 1:
        retry.exhausted_memory_mb = max(retry.exhausted_memory_mb, had_mb)
        if 0 < had_mb < state.workers[attempt.worker_id].memory_mb:
            return  # the farm gave it too small a share, so that costs no attempt
    retry.failures += (Failure(attempt.worker_id, now, attempt.message, is_counted=False),)
    if is_first:
        step.job.failed_attempts += 1
        save_job(state, step.job, now)


def _back_off(state: SchedulerState, attempt: Attempt, first_length_s: float, now: float) -> None:
    """Delay the whole step, since its other tasks would find no licence either."""
    step = attempt.step
    if step.backoff is not None and attempt.started_at <= step.backoff.began_at:
        return
    first_length_s = max(first_length_s, _SHORTEST_BACKOFF_S)
    length_s = backoff_s(step.backoff_count, first_length_s, _LONGEST_BACKOFF_S)
    step.backoff = Backoff(began_at=now, length_s=length_s, cause=attempt.message)
    step.backoff_count += 1
    heapq.heappush(state.timers, (step.backoff.ends_at, attempt.task_key))


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    max_attempts: int
    retry_delay_s: int
    failure_limit: int  # 0 for none


def retry_policy(state: SchedulerState, job: Job) -> RetryPolicy:
    """The job's own settings, else its queue's, its farm's, then the server's."""
    sources: list[JobOptions | WorkGroup] = [job.options, *groups_of(state, job)]
    layers = [
        *((it.max_attempts, it.retry_delay_seconds, it.failure_limit) for it in sources),
        (state.policy.max_attempts, state.policy.retry_delay_s, state.policy.failure_limit),
    ]
    return RetryPolicy(*map(_first_set, zip(*layers, strict=True)))


def _first_set(values: Iterable[int | None]) -> int:
    return next(value for value in values if value is not None)
