"""Quarantining a worker that fails tasks which other workers complete.

A failure counts against a worker only once the same task has succeeded on another. That takes a
while, and a worker that fails at once could meanwhile spoil an attempt of every task. So one that
fails several tasks of a step in a row is first excluded from that step, for a while.
"""

import heapq

from sqi.model.quarantine import Failure, Quarantine, WorkKind, kind_of
from sqi.scheduler.effects import SaveRetryState, SaveWorker
from sqi.scheduler.entities import Attempt, FailureStreak, Worker
from sqi.scheduler.lifecycle.status import save_job
from sqi.scheduler.placement.ordering import mark_all_dirty, mark_dirty_for, release_hold
from sqi.scheduler.state import SchedulerState


def note_failure(state: SchedulerState, attempt: Attempt, now: float) -> None:
    step, limit = attempt.step, state.policy.quarantine_after
    failed_on = step.retry_states[attempt.task_index].failed_on
    if others := [it for it in failed_on if it != attempt.worker_id]:
        for streak in filter(None, map(step.streaks.get, others)):
            streak.task_indices.discard(attempt.task_index)
    elif limit:
        streak = step.streaks.setdefault(attempt.worker_id, FailureStreak())
        streak.task_indices.add(attempt.task_index)
        if len(streak.task_indices) >= limit and streak.excluded_until is None:
            streak.excluded_until = now + state.policy.other_worker_wait_s
            heapq.heappush(state.timers, (streak.excluded_until, attempt.task_key))
    mark_dirty_for(state, step)


def note_success(state: SchedulerState, attempt: Attempt, now: float) -> None:
    step, worker = attempt.step, state.workers[attempt.worker_id]
    kind = kind_of(step.requirements)
    worker.succeeded_at[kind] = now
    worker.strikes.pop(kind, None)
    if step.streaks.pop(worker.id, None):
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


def release_when_due(state: SchedulerState, now: float) -> None:
    while state.worker_timers and state.worker_timers[0][0] <= now:
        if worker := state.workers.get(heapq.heappop(state.worker_timers)[1]):
            set_quarantines(
                state, worker, tuple(q for q in worker.quarantines if q.until > now), now
            )


def set_quarantines(
    state: SchedulerState, worker: Worker, quarantines: tuple[Quarantine, ...], now: float
) -> None:
    if quarantines != worker.quarantines:
        worker.quarantines, worker.updated_at = quarantines, now
        state.effects.append(SaveWorker(worker))
        release_hold(worker)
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
    set_quarantines(state, worker, (*others, quarantine), now)
    schedule_releases(state, worker)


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
