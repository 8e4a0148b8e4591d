"""Telling a bad worker from a bad job.

A failure counts against a worker only once the same task has succeeded on another. That takes a
while, and a worker that fails at once could meanwhile spoil an attempt of every task. So one that
fails several tasks of a step in a row is braked first: it leaves that step to the others.
"""

import heapq

from sqi.model.quarantine import Failure, Quarantine, WorkKind, kind_of
from sqi.scheduler.classes import available_workers
from sqi.scheduler.effects import SaveSetback, SaveWorker
from sqi.scheduler.ordering import release_hold, stir_all, stir_for
from sqi.scheduler.state import Attempt, Farm, Step, Streak, Worker
from sqi.scheduler.status import save_job


def note_failure(farm: Farm, attempt: Attempt, now: float) -> None:
    step, limit = attempt.step, farm.policy.quarantine_after
    failed_on = step.setbacks[attempt.task_index].failed_on
    if others := [it for it in failed_on if it != attempt.worker_id]:
        for streak in filter(None, map(step.streaks.get, others)):
            streak.task_indices.discard(attempt.task_index)
    elif limit:
        streak = step.streaks.setdefault(attempt.worker_id, Streak())
        streak.task_indices.add(attempt.task_index)
        if len(streak.task_indices) >= limit and streak.braked_until is None:
            streak.braked_until = now + farm.policy.other_worker_wait_s
            heapq.heappush(farm.timers, (streak.braked_until, attempt.task_key))
    stir_for(farm, step)


def note_success(farm: Farm, attempt: Attempt, now: float) -> None:
    step, worker = attempt.step, farm.workers[attempt.worker_id]
    kind = kind_of(step.requirements)
    worker.succeeded_at[kind] = now
    worker.strikes.pop(kind, None)
    if step.streaks.pop(worker.id, None):
        stir_for(farm, step)
    setback = step.setbacks.get(attempt.task_index)
    if setback is None or not farm.policy.quarantine_after:
        return
    for failure in {it.worker_id: it for it in setback.failures if it.is_counted}.values():
        culprit = farm.workers.get(failure.worker_id)
        if culprit is not None and culprit.succeeded_at.get(kind, 0.0) < failure.at:
            _strike(farm, culprit, attempt, failure, now)


def is_braked(farm: Farm, step: Step, worker: Worker, now: float) -> bool:
    """Where every worker would be braked none is, so that a bad job gets to fail."""
    return _has_streak(farm, step, worker, now) and not all(
        _has_streak(farm, step, other, now) for other in available_workers(farm, step.requirements)
    )


def schedule_releases(farm: Farm, worker: Worker) -> None:
    for quarantine in worker.quarantines:
        heapq.heappush(farm.worker_timers, (quarantine.until, worker.id))


def release_when_due(farm: Farm, now: float) -> None:
    while farm.worker_timers and farm.worker_timers[0][0] <= now:
        if worker := farm.workers.get(heapq.heappop(farm.worker_timers)[1]):
            set_quarantines(
                farm, worker, tuple(q for q in worker.quarantines if q.until > now), now
            )


def set_quarantines(
    farm: Farm, worker: Worker, quarantines: tuple[Quarantine, ...], now: float
) -> None:
    if quarantines != worker.quarantines:
        worker.quarantines, worker.updated_at = quarantines, now
        farm.effects.append(SaveWorker(worker))
        release_hold(worker)
        stir_all(farm)


def _has_streak(farm: Farm, step: Step, worker: Worker, now: float) -> bool:
    streak = step.streaks.get(worker.id)
    if streak is None or streak.braked_until is None or streak.braked_until <= now:
        return False
    return len(streak.task_indices) >= farm.policy.quarantine_after


def _strike(farm: Farm, worker: Worker, success: Attempt, failure: Failure, now: float) -> None:
    kind = kind_of(success.step.requirements)
    strikes = worker.strikes.setdefault(kind, [])
    strikes.append((success.step.job.id, failure))
    if len(strikes) < farm.policy.quarantine_after:
        return
    del worker.strikes[kind]
    # The latest strike is still in its task's setback, and is refunded from there.
    for job_id, _ in strikes[:-1]:
        if job := farm.jobs.get(job_id):
            job.failed_attempts = max(0, job.failed_attempts - 1)
            save_job(farm, job, now)
    _refund_waiting_tasks(farm, worker, kind, now)
    quarantine = Quarantine(
        kind=kind,
        until=now + farm.policy.quarantine_s,
        failure_count=len(strikes),
        last_failure=failure.message,
    )
    others = (it for it in worker.quarantines if it.kind != kind)
    set_quarantines(farm, worker, (*others, quarantine), now)
    schedule_releases(farm, worker)


def _refund_waiting_tasks(farm: Farm, worker: Worker, kind: WorkKind, now: float) -> None:
    for job in farm.jobs.values():
        for step in (it for it in job.steps if it.setbacks and kind_of(it.requirements) == kind):
            step.streaks.pop(worker.id, None)
            for task_index, setback in step.setbacks.items():
                kept = tuple(it for it in setback.failures if it.worker_id != worker.id)
                if len(kept) < len(setback.failures):
                    refund = sum(it.is_counted for it in setback.failures if it not in kept)
                    setback.failures = kept
                    job.failed_attempts = max(0, job.failed_attempts - refund)
                    farm.effects.append(SaveSetback(step, task_index))
                    save_job(farm, job, now)
