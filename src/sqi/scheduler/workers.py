"""Workers coming and going, and reconciling with one that has come back."""

from sqi.errors import ConflictError
from sqi.model.offer import make_offer
from sqi.model.profile import WorkerProfile
from sqi.model.profile_changes import KEPT_CHANGES, ProfileChange, describe_change
from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.scheduler.attempts import can_resume, end_attempt, resume_attempt
from sqi.scheduler.classes import join_class, leave_class
from sqi.scheduler.effects import SaveSetback, SaveWorker, SendStop, SendWelcome, WorkerLeft
from sqi.scheduler.ordering import release_hold, stir, stir_all, stir_for, stir_pools
from sqi.scheduler.quarantine import schedule_releases, set_quarantines
from sqi.scheduler.state import Farm, Worker


def admit_worker(farm: Farm, worker: Worker) -> None:
    farm.workers[worker.id] = worker
    join_class(farm, worker)
    schedule_releases(farm, worker)


def on_worker_connected(farm: Farm, event: events.WorkerConnected, now: float) -> None:
    if event.worker_id not in farm.workers:
        new = Worker(id=event.worker_id, profile=event.profile, registered_at=now, updated_at=now)
        admit_worker(farm, new)
    worker = farm.workers[event.worker_id]
    has_restarted = worker.incarnation != event.incarnation
    worker.connection, worker.incarnation = event.connection, event.incarnation
    worker.version, worker.ip_address = event.version, event.ip_address
    worker.draining = event.draining
    farm.effects.append(SendWelcome(event.connection))
    _set_profile(farm, worker, event.profile, now)
    _reconcile(farm, worker, event, now, has_restarted=has_restarted)
    reconsider(farm, worker)


def on_worker_changed(farm: Farm, event: events.WorkerChanged, now: float) -> None:
    worker = farm.workers[event.worker_id]
    _set_profile(farm, worker, event.profile, now)
    reconsider(farm, worker)


def on_worker_draining(farm: Farm, event: events.WorkerDraining, now: float) -> None:
    worker = farm.workers[event.worker_id]
    worker.draining = True
    reconsider(farm, worker)


def on_worker_disconnected(farm: Farm, event: events.WorkerDisconnected, now: float) -> None:
    """It keeps rendering, so its attempts stand until its lease runs out."""
    worker = farm.workers[event.worker_id]
    has_left = worker.draining and not worker.attempts
    _disconnect(farm, worker)
    reconsider(farm, worker)
    if has_left and worker.profile.is_short_lived:
        _forget(farm, worker)


def on_worker_lost(farm: Farm, event: events.WorkerLost, now: float) -> None:
    if worker := farm.workers.get(event.worker_id):
        may_return_with_work = bool(worker.attempts)
        _lose(farm, worker, now)
        if worker.profile.is_short_lived and not may_return_with_work:
            _forget(farm, worker)


def _lose(farm: Farm, worker: Worker, now: float) -> None:
    _disconnect(farm, worker)
    for attempt in list(worker.attempts.values()):
        end_attempt(farm, attempt, Outcome.LOST, "the worker stopped answering", now)
        for task_index in attempt.task_indices:
            setback = attempt.step.setbacks.get(task_index)
            if setback is not None and attempt.outcome == Outcome.LOST:
                setback.lost_attempt = worker.lost_attempts[attempt.id] = attempt
                farm.effects.append(SaveSetback(attempt.step, task_index))
    reconsider(farm, worker)


def on_worker_switched(farm: Farm, event: events.WorkerSwitched, now: float) -> None:
    worker = farm.worker(event.worker_id)
    worker.disabled, worker.updated_at = event.disabled, now
    farm.effects.append(SaveWorker(worker))
    reconsider(farm, worker)


def on_worker_released(farm: Farm, event: events.WorkerReleased, now: float) -> None:
    worker = farm.worker(event.worker_id)
    worker.strikes.clear()
    set_quarantines(farm, worker, (), now)


def on_worker_deleted(farm: Farm, event: events.WorkerDeleted, now: float) -> None:
    worker = farm.worker(event.worker_id)
    if worker.connection is not None:
        raise ConflictError(f"worker {worker.profile.name} is connected; stop it first")
    _lose(farm, worker, now)
    _forget(farm, worker)


def _forget(farm: Farm, worker: Worker) -> None:
    _give_up_lost_attempts(farm, worker)
    leave_class(farm, worker)
    del farm.workers[worker.id]
    worker.is_deleted = True
    farm.effects.append(SaveWorker(worker))


def reconsider(farm: Farm, worker: Worker) -> None:
    """Follow up a change in what the worker can or will take."""
    if worker.held_for is not None:
        stir_for(farm, worker.held_for)
    release_hold(worker)
    stir(farm, worker)
    stir_pools(farm, farm.pool_uses)
    if farm.timers:
        # A failed task may have been holding out for this worker; each such task has a timer.
        stir_all(farm)


def _disconnect(farm: Farm, worker: Worker) -> None:
    if worker.connection is not None:
        worker.connection = None
        farm.effects.append(WorkerLeft(worker))


def _set_profile(farm: Farm, worker: Worker, profile: WorkerProfile, now: float) -> None:
    if profile != worker.profile:
        if description := describe_change(worker.profile, profile):
            worker.changes = (ProfileChange(now, description), *worker.changes)[:KEPT_CHANGES]
        leave_class(farm, worker)
        worker.profile, worker.offer = profile, make_offer(profile)
        join_class(farm, worker)
    worker.updated_at = now
    farm.effects.append(SaveWorker(worker))


def _reconcile(
    farm: Farm, worker: Worker, event: events.WorkerConnected, now: float, *, has_restarted: bool
) -> None:
    reported = dict.fromkeys(event.attempt_ids)
    for attempt in [it for it in worker.attempts.values() if it.id not in reported]:
        if has_restarted:
            end_attempt(farm, attempt, Outcome.LOST, "the worker was restarted", now)
        else:
            end_attempt(farm, attempt, Outcome.RETURNED, "it never reached the worker", now)
    worker.stray_attempt_ids.clear()
    for attempt_id in reported:
        if running := worker.attempts.get(attempt_id):
            if running.stopping:
                farm.effects.append(SendStop(event.connection, attempt_id, running.message))
        elif (lost := worker.lost_attempts.get(attempt_id)) and can_resume(farm, lost):
            resume_attempt(farm, lost, now)
        else:
            worker.stray_attempt_ids.add(attempt_id)
            reason = "the task was reassigned or canceled while this worker was away"
            farm.effects.append(SendStop(event.connection, attempt_id, reason))
    _give_up_lost_attempts(farm, worker)


def _give_up_lost_attempts(farm: Farm, worker: Worker) -> None:
    """In the store too, or a reload would resume one whose room has gone to another task."""
    for attempt in worker.lost_attempts.values():
        for task_index in attempt.task_indices:
            setback = attempt.step.setbacks.get(task_index)
            if setback is not None and setback.lost_attempt is attempt:
                setback.lost_attempt = None
                farm.effects.append(SaveSetback(attempt.step, task_index))
    worker.lost_attempts.clear()
