"""Stopping attempts at their timeout, and telling workers of stall timeouts, which they enforce.

Attempts have no timers of their own, which millions of short tasks would pile up. The state holds
one moment, before which none is due, and all that run are looked at then.
"""

from collections.abc import Iterator
from functools import cache, partial

from sqi.model.catalog import WorkGroup
from sqi.model.job_options import JobOptions
from sqi.model.time_limits import TaskLimits, timeout_message
from sqi.scheduler.effects import SaveAttempt, SendStallLimit, SendStop
from sqi.scheduler.entities import Attempt, Job
from sqi.scheduler.placement.queues import groups_of
from sqi.scheduler.state import SchedulerState

_SHORTEST_CHECK_INTERVAL_S = 0.5


def limits_of(state: SchedulerState, job: Job) -> TaskLimits:
    """The job's own, else its queue's, then its farm's."""
    timeout_s = stall_s = None
    sources: list[JobOptions | WorkGroup] = [job.options, *groups_of(state, job)]
    for source in sources:
        if timeout_s is None:
            timeout_s = source.timeout_seconds
        if stall_s is None:
            stall_s = source.stall_timeout_seconds
    return TaskLimits(timeout_s or 0, stall_s or 0)


def watch(state: SchedulerState, attempt: Attempt) -> None:
    if timeout_s := limits_of(state, attempt.step.job).timeout_s:
        _check_by(state, _due_at(attempt, timeout_s))


def remind(state: SchedulerState, attempt: Attempt) -> None:
    """Tell the attempt's worker where its limits stand. They have changed, or it has been away."""
    connection = state.workers[attempt.worker_id].connection
    if connection is None or attempt.stopping:
        return
    if attempt.is_timed_out:
        state.effects.append(SendStop(connection, attempt.id, attempt.message))
    else:
        state.effects.append(SendStallLimit(connection, attempt))
        watch(state, attempt)


def follow_edit(state: SchedulerState, job: Job) -> None:
    for step in job.steps:
        for attempt in dict.fromkeys(step.running.values()):
            remind(state, attempt)


def on_group_saved(state: SchedulerState, group: WorkGroup) -> None:
    for _, attempt in _within_reach(state):
        if group.id in (attempt.step.job.queue_id, attempt.step.job.farm_id):
            for each in (attempt, *attempt.followers):
                remind(state, each)


def next_at(state: SchedulerState) -> float | None:
    return state.timeout_check_at


def fire(state: SchedulerState, now: float) -> None:
    """Stop what is overdue. It holds its share, and its tasks run, until its worker reports."""
    if state.timeout_check_at is None or now < state.timeout_check_at:
        return
    state.timeout_check_at = None
    limits = cache(partial(limits_of, state))
    for connection, attempt in _within_reach(state):
        timeout_s = limits(attempt.step.job).timeout_s
        if not timeout_s or attempt.stopping or attempt.is_timed_out:
            continue
        if attempt.is_transferring or (attempt.step.job.snapshot and not attempt.has_reported):
            continue  # its next report has it watched again
        if now < (due_at := _due_at(attempt, timeout_s)):
            _check_by(state, max(due_at, now + _SHORTEST_CHECK_INTERVAL_S))
            continue
        attempt.is_timed_out = True
        attempt.message = timeout_message(timeout_s, attempt.task_count)
        state.effects.append(SaveAttempt(attempt))
        state.effects.append(SendStop(connection, attempt.id, attempt.message))


def _within_reach(state: SchedulerState) -> Iterator[tuple[int, Attempt]]:
    """With their workers' connections. One that is away is judged when it is back."""
    for worker in state.workers.values():
        if worker.connection is not None:
            for attempt in worker.attempts.values():
                yield worker.connection, attempt


def _due_at(attempt: Attempt, timeout_s: int) -> float:
    return (
        attempt.started_at + attempt.transfer_s + attempt.asleep_s + timeout_s * attempt.task_count
    )


def _check_by(state: SchedulerState, moment: float) -> None:
    if state.timeout_check_at is None or moment < state.timeout_check_at:
        state.timeout_check_at = moment
