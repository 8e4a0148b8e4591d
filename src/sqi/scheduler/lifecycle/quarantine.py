"""Quarantining a worker that fails tasks which other workers complete.

A failure counts against a worker only once the same task has succeeded on another. That takes a
while, and a worker that fails at once could meanwhile spoil an attempt of every task. So one that
fails several tasks of a step in a row is first excluded from that step, for a while.
After that it is on trial, with one task at a time, and each further failure excludes it for longer.

Tasks that have no attempt left never show whether they or the worker were at fault. Then only a
trial can, so it comes as soon as the other workers have a few successes.
"""

import heapq

from sqi.backoff import backoff_s
from sqi.formatting import counted, duration
from sqi.model.matching.wording import describe_work
from sqi.model.quarantine import Failure, Quarantine, WorkKind, kind_of
from sqi.scheduler.effects import SaveRetryState, SaveWorker
from sqi.scheduler.entities import Attempt, Backoff, FailureStreak, Worker
from sqi.scheduler.lifecycle.alerts import tell_of_quarantine
from sqi.scheduler.lifecycle.history import record_worker
from sqi.scheduler.lifecycle.status import save_job
from sqi.scheduler.placement.ordering import mark_all_dirty, mark_dirty_for, release_hold
from sqi.scheduler.state import SchedulerState

_LONGEST_EXCLUSION_S = 3600.0
# Trials come after 1, 4, 16... successes, so that a broken worker spoils few tasks of a long job.
_TRIAL_SPACING = 4


def note_failure(state: SchedulerState, attempt: Attempt, now: float, *, is_retried: bool) -> None:
    step, limit = attempt.step, state.policy.quarantine_after
    failed_on = step.retry_states[attempt.task_index].failed_on
    if others := [it for it in failed_on if it != attempt.worker_id]:
        for streak in filter(None, map(step.streaks.get, others)):
            streak.task_indices.discard(attempt.task_index)
    elif limit:
        streak = step.streaks.setdefault(attempt.worker_id, FailureStreak())
        streak.task_indices.add(attempt.task_index)
        if len(streak.task_indices) >= limit and not streak.excludes(now):
            count, first_s = streak.exclusion_count, state.policy.other_worker_wait_s
            length_s = backoff_s(count, first_s, _LONGEST_EXCLUSION_S)
            streak.exclusion = Backoff(began_at=now, length_s=length_s, cause=attempt.message)
            streak.exclusion_count += 1
            streak.successes_left = 0 if is_retried else _TRIAL_SPACING**count
            heapq.heappush(state.timers, (streak.exclusion.ends_at, attempt.task_key))
    mark_dirty_for(state, step)


def note_success(state: SchedulerState, attempt: Attempt, now: float) -> None:
    step, worker = attempt.step, state.workers[attempt.worker_id]
    kind = kind_of(step.requirements)
    worker.succeeded_at[kind] = now
    worker.strikes.pop(kind, None)
    if step.streaks.pop(worker.id, None):
        mark_dirty_for(state, step)
    for streak in step.streaks.values():
        if streak.exclusion and streak.successes_left:
            streak.successes_left -= 1
            if not streak.successes_left:
                streak.exclusion.is_over = True
                mark_dirty_for(state, step)
    retry = step.retry_states.get(attempt.task_index)
    if retry is None or not state.policy.quarantine_after:
        return
    for failure in {it.worker_id: it for it in retry.failures if it.is_counted}.values():
        failing_worker = state.workers.get(failure.worker_id)
        if failing_worker is not None and failing_worker.succeeded_at.get(kind, 0.0) < failure.at:
            _strike(state, failing_worker, attempt, failure, now)


def schedule_releases(state: SchedulerState, worker: Worker) -> None:
    for quarantine in worker.quarantines:
        heapq.heappush(state.worker_timers, (quarantine.until, worker.id))


def end_quarantines(state: SchedulerState, worker: Worker, now: float, *, early: bool) -> None:
    """End those whose time is over, or else all of them."""
    if ended := [it for it in worker.quarantines if early or it.until <= now]:
        work = " and ".join(describe_work(it.kind) for it in ended)
        detail = f"for {work}" if early else f"for {work}, as the quarantine's time is over"
        record_worker(state, worker, "released", now, detail, by_farm=not early)
        lasting = tuple(it for it in worker.quarantines if it not in ended)
        _set_quarantines(state, worker, lasting, now)


def _set_quarantines(
    state: SchedulerState, worker: Worker, quarantines: tuple[Quarantine, ...], now: float
) -> None:
    worker.quarantines, worker.updated_at = quarantines, now
    state.effects.append(SaveWorker(worker))
    release_hold(state, worker)
    mark_all_dirty(state)


def _strike(
    state: SchedulerState, worker: Worker, success: Attempt, failure: Failure, now: float
) -> None:
    kind = kind_of(success.step.requirements)
    strikes = worker.strikes.setdefault(kind, [])
    strikes.append((success.step.job.id, failure))
    if len(strikes) < state.policy.quarantine_after:
        return
    del worker.strikes[kind]
    # The latest strike is still in its task's retry state, and is refunded from there.
    for job_id, _ in strikes[:-1]:
        if job := state.jobs.get(job_id):
            job.failed_attempts = max(0, job.failed_attempts - 1)
            save_job(state, job, now)
    _refund_waiting_tasks(state, worker, kind, now)
    quarantine = Quarantine(
        kind=kind,
        until=now + state.policy.quarantine_s,
        failure_count=len(strikes),
        last_failure=failure.message,
        last_task_id=str(success.task_key),
    )
    others = (it for it in worker.quarantines if it.kind != kind)
    _set_quarantines(state, worker, (*others, quarantine), now)
    schedule_releases(state, worker)
    # A failure's message is a task's own output, so it stays with the task, and goes with it.
    detail = (
        f"from {describe_work(kind)}, for {duration(state.policy.quarantine_s)}: it failed "
        f"{counted(len(strikes), 'task')} that then succeeded elsewhere, "
        f"the last being {quarantine.last_task_id}"
    )
    record_worker(state, worker, "quarantined", now, detail, by_farm=True)
    tell_of_quarantine(state, worker, f"it is kept {detail} ({failure.message})", now)


def _refund_waiting_tasks(
    state: SchedulerState, worker: Worker, kind: WorkKind, now: float
) -> None:
    for job in state.jobs.values():
        for step in (
            it for it in job.steps if it.retry_states and kind_of(it.requirements) == kind
        ):
            step.streaks.pop(worker.id, None)
            for task_index, retry in step.retry_states.items():
                kept = tuple(it for it in retry.failures if it.worker_id != worker.id)
                if len(kept) < len(retry.failures):
                    refund = sum(it.is_counted for it in retry.failures if it not in kept)
                    retry.failures = kept
                    job.failed_attempts = max(0, job.failed_attempts - refund)
                    state.effects.append(SaveRetryState(step, task_index))
                    save_job(state, job, now)
