"""Keeping the length of every wait when the server's clock is set."""

from msgspec.structs import replace

from sqi.scheduler.effects import SaveAttempt, SaveFleet, SaveJob, SaveRetryState, SaveWorker
from sqi.scheduler.entities import Job, Step, Worker
from sqi.scheduler.lifecycle.failures import retry_policy
from sqi.scheduler.state import SchedulerState


def follow_clock_step(state: SchedulerState, step_s: float) -> None:
    """Move each moment that a wait or a duration is measured from. `step_s` < 0 is backwards."""
    state.timers = sorted((at + step_s, task) for at, task in state.timers)
    state.worker_timers = sorted((at + step_s, key) for at, key in state.worker_timers)
    if state.timeout_check_at is not None:
        state.timeout_check_at += step_s
    for worker in state.workers.values():
        _move_worker(state, worker, step_s)
    for fleet in state.fleets.values():
        fleet.heard_at = fleet.heard_at and fleet.heard_at + step_s
        fleet.retry_at = fleet.retry_at and fleet.retry_at + step_s
        fleet.batches = tuple(replace(it, made_at=it.made_at + step_s) for it in fleet.batches)
        state.effects.append(SaveFleet(fleet))
    for job in state.jobs.values():
        if job.started_at is not None and job.completed_at is None:
            job.uncounted_s += step_s
            state.effects.append(SaveJob(job))
        for step in job.steps:
            _move_step(state, step, step_s)


def shorten_quarantines(state: SchedulerState, worker: Worker, now: float) -> None:
    """For a stored worker: the clock that timed it may have been ahead of this one."""
    if worker.updated_at > now:
        _move_worker(state, worker, now - worker.updated_at)


def shorten_retry_delays(state: SchedulerState, job: Job, now: float) -> None:
    """Likewise for a stored job, none of whose tasks need wait longer than its retry delay."""
    for step in (it for it in job.steps if it.retry_states):
        latest = now + retry_policy(state, job).retry_delay_s
        for task_index, retry in step.retry_states.items():
            if retry.retry_at > latest:
                retry.retry_at = latest
                state.effects.append(SaveRetryState(step, task_index))


def _move_worker(state: SchedulerState, worker: Worker, step_s: float) -> None:
    worker.succeeded_at = {kind: at + step_s for kind, at in worker.succeeded_at.items()}
    if worker.availability:
        worker.availability = worker.availability.moved(step_s)
    if worker.backoff:
        worker.backoff.move(step_s)
    if worker.quarantines:
        worker.updated_at += step_s
        worker.quarantines = tuple(
            replace(it, until=it.until + step_s) for it in worker.quarantines
        )
        state.effects.append(SaveWorker(worker))


def _move_step(state: SchedulerState, step: Step, step_s: float) -> None:
    for backoff in filter(None, [step.backoff, *(it.exclusion for it in step.streaks.values())]):
        backoff.move(step_s)
    for task_index, retry in step.retry_states.items():
        if retry.retry_at:
            retry.retry_at += step_s
            retry.failures = tuple(replace(it, at=it.at + step_s) for it in retry.failures)
            state.effects.append(SaveRetryState(step, task_index))
    lost = filter(None, (it.lost_attempt for it in step.retry_states.values()))
    for attempt in dict.fromkeys([*step.running.values(), *lost]):
        attempt.started_at += step_s
        if attempt.ended_at is not None:
            attempt.ended_at += step_s
        state.effects.append(SaveAttempt(attempt))
