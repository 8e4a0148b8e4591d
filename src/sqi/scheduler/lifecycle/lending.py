"""Workstations: the terms that an admin sets, what they say of themselves, and evicting one."""

from sqi.errors import ConflictError
from sqi.formatting import counted
from sqi.model.lending.terms import Lending, describe_terms
from sqi.scheduler import events
from sqi.scheduler.effects import SaveWorker, SendLending, SendStop
from sqi.scheduler.entities import Worker
from sqi.scheduler.lifecycle.availability import on_availability_changed
from sqi.scheduler.lifecycle.history import record_worker
from sqi.scheduler.state import SchedulerState

_EVICTED = "the worker was evicted"


def on_availability_told(
    state: SchedulerState, event: events.WorkerAvailabilityChanged, now: float
) -> None:
    worker = state.workers[event.worker_id]
    worker.availability, worker.updated_at = event.availability, now
    state.effects.append(SaveWorker(worker))
    on_availability_changed(state, worker)


def on_worker_lent(state: SchedulerState, event: events.WorkerLent, now: float) -> None:
    worker = state.worker(event.worker_id)
    if event.lending == worker.lending:
        return
    if event.lending != Lending() and not worker.profile.keeps_hours:
        raise ConflictError(f"worker {worker.profile.name} is too old to keep hours; upgrade it")
    worker.lending, worker.updated_at = event.lending, now
    detail = describe_terms(event.lending) or "its own hours apply"
    record_worker(state, worker, "changed", now, detail)
    state.effects.append(SaveWorker(worker))
    if worker.connection is not None and worker.availability:
        state.effects.append(SendLending(worker.connection, worker.lending))
    on_availability_changed(state, worker)


def on_worker_evicted(state: SchedulerState, event: events.WorkerEvicted, now: float) -> None:
    """It stays disabled, or it would take the same tasks again."""
    worker = state.worker(event.worker_id)
    attempts = [it for it in worker.attempts.values() if not it.is_evicted]
    if attempts or not worker.disabled:
        detail = f"it hands back {counted(len(attempts), 'task')}" if attempts else ""
        record_worker(state, worker, "evicted", now, detail)
    worker.disabled, worker.updated_at = True, now
    for attempt in (*attempts, *worker.lost_attempts.values()):  # it may come back with those
        for each in (attempt, *attempt.followers):  # one of those may have started just now
            each.is_evicted = True
    state.effects.append(SaveWorker(worker))
    send_evictions(state, worker)
    on_availability_changed(state, worker)


def send_evictions(state: SchedulerState, worker: Worker) -> None:
    for attempt in worker.attempts.values():
        for each in (attempt, *attempt.followers):
            if each.is_evicted and worker.connection is not None:
                state.effects.append(SendStop(worker.connection, each.id, _EVICTED, is_urgent=True))
