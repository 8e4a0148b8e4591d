"""Workers coming and going, and reconciling with one that has come back."""

from sqi.errors import ConflictError
from sqi.model.profile import WorkerProfile
from sqi.model.profile_changes import KEPT_CHANGES, ProfileChange, describe_change
from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.scheduler.effects import SaveRetryState, SaveWorker, SendStop, SendWelcome, WorkerLeft
from sqi.scheduler.entities import Worker
from sqi.scheduler.lifecycle.attempts import can_resume, end_attempt, resume_attempt
from sqi.scheduler.lifecycle.availability import on_availability_changed
from sqi.scheduler.lifecycle.quarantine import schedule_releases, set_quarantines
from sqi.scheduler.placement.classes import join_class, leave_class
from sqi.scheduler.state import SchedulerState


def admit_worker(state: SchedulerState, worker: Worker) -> None:
    state.workers[worker.id] = worker
    join_class(state, worker)
    schedule_releases(state, worker)


def may_be_copy(worker: Worker, newcomer: events.WorkerConnected) -> bool:
    """Whether another process with a busy worker's identity may not be the same one, restarted.

    It must then not be let in while the worker's lease lasts: the earlier process may still be
    rendering, and about to come back. An idle worker has nothing to lose, and a container that is
    made again looks just like a copy.
    """
    if newcomer.incarnation == worker.incarnation or not worker.attempts:
        return False
    if newcomer.ip_address != worker.ip_address:
        return True
    if newcomer.data_dir_id and worker.data_dir_id:
        return newcomer.data_dir_id != worker.data_dir_id
    return not worker.attempts.keys() <= set(newcomer.attempt_ids)


def on_worker_connected(state: SchedulerState, event: events.WorkerConnected, now: float) -> None:
    if event.worker_id not in state.workers:
        new = Worker(id=event.worker_id, profile=event.profile, registered_at=now, updated_at=now)
        admit_worker(state, new)
    worker = state.workers[event.worker_id]
    has_restarted = worker.incarnation != event.incarnation
    worker.connection, worker.incarnation = event.connection, event.incarnation
    worker.version, worker.ip_address = event.version, event.ip_address
    worker.data_dir_id = event.data_dir_id
    worker.draining, worker.reported_problem = event.draining, event.problem
    if has_restarted:
        worker.backoff, worker.backoff_count = None, 0
    state.effects.append(SendWelcome(event.connection))
    _set_profile(state, worker, event.profile, now)
    _reconcile(state, worker, event, now, has_restarted=has_restarted)
    on_availability_changed(state, worker)


def on_worker_changed(state: SchedulerState, event: events.WorkerChanged, now: float) -> None:
    worker = state.workers[event.worker_id]
    _set_profile(state, worker, event.profile, now)
    on_availability_changed(state, worker)


def on_worker_draining(state: SchedulerState, event: events.WorkerDraining, now: float) -> None:
    worker = state.workers[event.worker_id]
    worker.draining = True
    on_availability_changed(state, worker)


def on_worker_disconnected(
    state: SchedulerState, event: events.WorkerDisconnected, now: float
) -> None:
    """The worker keeps rendering, so its attempts stay open until its lease expires."""
    worker = state.workers[event.worker_id]
    has_left = worker.draining and not worker.attempts
    _disconnect(state, worker)
    on_availability_changed(state, worker)
    if has_left and worker.profile.is_short_lived:
        _forget(state, worker)


def on_worker_lost(state: SchedulerState, event: events.WorkerLost, now: float) -> None:
    if worker := state.workers.get(event.worker_id):
        may_return_with_work = bool(worker.attempts)
        _lose(state, worker, now)
        if worker.profile.is_short_lived and not may_return_with_work:
            _forget(state, worker)


def _lose(state: SchedulerState, worker: Worker, now: float) -> None:
    _disconnect(state, worker)
    for attempt in list(worker.attempts.values()):
        end_attempt(state, attempt, Outcome.LOST, "the worker stopped answering", now)
        for task_index in attempt.task_indices:
            retry = attempt.step.retry_states.get(task_index)
            if retry is not None and attempt.outcome == Outcome.LOST:
                retry.lost_attempt = worker.lost_attempts[attempt.id] = attempt
                state.effects.append(SaveRetryState(attempt.step, task_index))
    on_availability_changed(state, worker)


def on_worker_switched(state: SchedulerState, event: events.WorkerSwitched, now: float) -> None:
    worker = state.worker(event.worker_id)
    worker.disabled, worker.updated_at = event.disabled, now
    state.effects.append(SaveWorker(worker))
    on_availability_changed(state, worker)


def on_worker_released(state: SchedulerState, event: events.WorkerReleased, now: float) -> None:
    worker = state.worker(event.worker_id)
    worker.strikes.clear()
    set_quarantines(state, worker, (), now)


def on_worker_deleted(state: SchedulerState, event: events.WorkerDeleted, now: float) -> None:
    worker = state.worker(event.worker_id)
    if worker.connection is not None:
        raise ConflictError(f"worker {worker.profile.name} is connected; stop it first")
    _lose(state, worker, now)
    _forget(state, worker)


def _forget(state: SchedulerState, worker: Worker) -> None:
    _give_up_lost_attempts(state, worker)
    leave_class(state, worker)
    del state.workers[worker.id]
    worker.is_deleted = True
    state.effects.append(SaveWorker(worker))


def _disconnect(state: SchedulerState, worker: Worker) -> None:
    if worker.connection is not None:
        worker.connection = None
        state.effects.append(WorkerLeft(worker))


def _set_profile(state: SchedulerState, worker: Worker, profile: WorkerProfile, now: float) -> None:
    if profile != worker.profile:
        if description := describe_change(worker.profile, profile):
            worker.changes = (ProfileChange(now, description), *worker.changes)[:KEPT_CHANGES]
        leave_class(state, worker)
        worker.set_profile(profile)
        join_class(state, worker)
    worker.updated_at = now
    state.effects.append(SaveWorker(worker))


def _reconcile(
    state: SchedulerState,
    worker: Worker,
    event: events.WorkerConnected,
    now: float,
    *,
    has_restarted: bool,
) -> None:
    reported = dict.fromkeys(event.attempt_ids)
    for attempt in [it for it in worker.attempts.values() if it.id not in reported]:
        if has_restarted:
            end_attempt(state, attempt, Outcome.LOST, "the worker was restarted", now)
        else:
            end_attempt(state, attempt, Outcome.RETURNED, "it never reached the worker", now)
    worker.stray_attempt_ids.clear()
    for attempt_id in reported:
        if running := worker.attempts.get(attempt_id):
            if running.stopping:
                state.effects.append(SendStop(event.connection, attempt_id, running.message))
        elif (lost := worker.lost_attempts.get(attempt_id)) and can_resume(state, lost):
            resume_attempt(state, lost, now)
        else:
            worker.stray_attempt_ids.add(attempt_id)
            reason = "the task was reassigned or canceled while this worker was away"
            state.effects.append(SendStop(event.connection, attempt_id, reason))
    _give_up_lost_attempts(state, worker)


def _give_up_lost_attempts(state: SchedulerState, worker: Worker) -> None:
    """Store that they cannot resume, or a reload would resume one whose slot is taken."""
    for attempt in worker.lost_attempts.values():
        for task_index in attempt.task_indices:
            retry = attempt.step.retry_states.get(task_index)
            if retry is not None and retry.lost_attempt is attempt:
                retry.lost_attempt = None
                state.effects.append(SaveRetryState(attempt.step, task_index))
    worker.lost_attempts.clear()
