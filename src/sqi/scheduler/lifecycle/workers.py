"""Workers coming and going, and reconciling with one that has come back."""

from sqi.errors import ConflictError
from sqi.formatting import counted
from sqi.model.profile import WorkerProfile
from sqi.model.profile_changes import KEPT_CHANGES, ProfileChange, describe_change
from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.scheduler.effects import (
    SaveRetryState,
    SaveWorker,
    SendLending,
    SendStop,
    SendWelcome,
    SendWithdrawal,
    WorkerLeft,
)
from sqi.scheduler.entities import Attempt, Worker
from sqi.scheduler.lifecycle import time_limits
from sqi.scheduler.lifecycle.attempts import can_resume, end_attempt, resume_attempt
from sqi.scheduler.lifecycle.availability import on_availability_changed
from sqi.scheduler.lifecycle.fleets import learn_from_worker
from sqi.scheduler.lifecycle.held_attempts import drop_held, held_on, stop_watching
from sqi.scheduler.lifecycle.history import record_attempts, record_worker
from sqi.scheduler.lifecycle.lending import send_evictions
from sqi.scheduler.lifecycle.quarantine import end_quarantines, schedule_releases
from sqi.scheduler.placement.cached_files import forget_files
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
        origin = f"from {event.ip_address}" if event.ip_address else ""
        record_worker(state, new, "joined", now, origin, by_farm=True)
    worker = state.workers[event.worker_id]
    if worker.is_away:
        worker.is_away = False
        record_worker(state, worker, "returned", now, by_farm=True)
    has_restarted = worker.incarnation != event.incarnation
    worker.connection, worker.incarnation = event.connection, event.incarnation
    worker.version, worker.ip_address = event.version, event.ip_address
    worker.data_dir_id, worker.holds_next_attempts = event.data_dir_id, event.holds_next_attempts
    worker.draining, worker.reported_problem = event.draining, event.problem
    if has_restarted:
        worker.backoff, worker.backoff_count = None, 0
    state.effects.append(SendWelcome(event.connection))
    worker.availability = event.availability
    if event.availability and event.availability.applied != worker.lending:
        state.effects.append(SendLending(event.connection, worker.lending))
    _set_profile(state, worker, event.profile, now)
    _reconcile(state, worker, event, now, has_restarted=has_restarted)
    send_evictions(state, worker)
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
    if has_left:
        _note_away(state, worker, "left", now, "it was shut down")
        if worker.profile.is_short_lived:
            _forget_short_lived(state, worker, now)


def on_worker_lost(state: SchedulerState, event: events.WorkerLost, now: float) -> None:
    if worker := state.workers.get(event.worker_id):
        may_return_with_work = bool(worker.attempts)
        if event.refusal:
            _note_away(state, worker, "disconnected", now, event.refusal)
        elif worker.terms.is_workstation:
            _note_away(state, worker, "left", now, "it is asleep, off or out of reach")
        else:
            busy = f" while it ran {counted(len(worker.attempts), 'task')}"
            detail = "it stopped answering" + (busy if worker.attempts else "")
            _note_away(state, worker, "lost", now, detail)
        _lose(state, worker, now, "was disconnected" if event.refusal else "stopped answering")
        if worker.profile.is_short_lived and not may_return_with_work:
            _forget_short_lived(state, worker, now)


def _note_away(state: SchedulerState, worker: Worker, action: str, now: float, why: str) -> None:
    """Once for each absence: the lease of a worker that has left runs out as well."""
    if not worker.is_away:
        worker.is_away = True
        state.effects.append(SaveWorker(worker))
        record_worker(state, worker, action, now, why, by_farm=True)


def _lose(state: SchedulerState, worker: Worker, now: float, how: str) -> None:
    _disconnect(state, worker)
    cause = f"worker {worker.profile.name} {how}"
    record_attempts(state, worker.attempts.values(), "interrupted", now, cause)
    message = "the worker stopped answering"
    if worker.terms.is_workstation:
        message = "the workstation went to sleep, or was switched off"
    for attempt in list(worker.attempts.values()):
        attempt.is_asleep = worker.terms.is_workstation
        end_attempt(state, attempt, Outcome.LOST, message, now)
        for task_index in attempt.task_indices:
            retry = attempt.step.retry_states.get(task_index)
            if retry is not None and attempt.outcome == Outcome.LOST:
                retry.lost_attempt = worker.lost_attempts[attempt.id] = attempt
                state.effects.append(SaveRetryState(attempt.step, task_index))
    on_availability_changed(state, worker)


def on_worker_switched(state: SchedulerState, event: events.WorkerSwitched, now: float) -> None:
    worker = state.worker(event.worker_id)
    if worker.disabled != event.disabled:
        record_worker(state, worker, "disabled" if event.disabled else "enabled", now)
    worker.disabled, worker.updated_at = event.disabled, now
    state.effects.append(SaveWorker(worker))
    on_availability_changed(state, worker)


def on_worker_released(state: SchedulerState, event: events.WorkerReleased, now: float) -> None:
    worker = state.worker(event.worker_id)
    worker.strikes.clear()
    end_quarantines(state, worker, now, early=True)


def on_worker_deleted(state: SchedulerState, event: events.WorkerDeleted, now: float) -> None:
    worker = state.worker(event.worker_id)
    if worker.connection is not None:
        raise ConflictError(f"worker {worker.profile.name} is connected; stop it first")
    _lose(state, worker, now, "was removed")
    record_worker(state, worker, "removed", now)
    _forget(state, worker)


def _forget_short_lived(state: SchedulerState, worker: Worker, now: float) -> None:
    record_worker(state, worker, "forgotten", now, "it was a short-lived worker", by_farm=True)
    _forget(state, worker)


def _forget(state: SchedulerState, worker: Worker) -> None:
    _give_up_lost_attempts(state, worker)
    leave_class(state, worker)
    forget_files(state, worker)
    del state.workers[worker.id]
    worker.is_deleted = True
    state.effects.append(SaveWorker(worker))


def _disconnect(state: SchedulerState, worker: Worker) -> None:
    if worker.connection is not None:
        worker.connection = None
        state.effects.append(WorkerLeft(worker))


def _set_profile(state: SchedulerState, worker: Worker, profile: WorkerProfile, now: float) -> None:
    if profile != worker.profile:
        earlier_name = worker.profile.name
        if description := describe_change(worker.profile, profile):
            worker.changes = (ProfileChange(now, description), *worker.changes)[:KEPT_CHANGES]
        leave_class(state, worker)
        worker.set_profile(profile)
        join_class(state, worker)
        if profile.name != earlier_name:
            detail = f"{earlier_name} -> {profile.name}"
            record_worker(state, worker, "renamed", now, detail, by_farm=True)
    worker.updated_at = now
    state.effects.append(SaveWorker(worker))
    learn_from_worker(state, worker, now)


def _reconcile(
    state: SchedulerState,
    worker: Worker,
    event: events.WorkerConnected,
    now: float,
    *,
    has_restarted: bool,
) -> None:
    reported = dict.fromkeys(event.attempt_ids)
    missing = [it for it in worker.attempts.values() if it.id not in reported]
    subject = f"worker {worker.profile.name}"
    if has_restarted:
        record_attempts(state, missing, "interrupted", now, f"{subject} was restarted")
    for attempt in missing:
        if has_restarted:
            end_attempt(state, attempt, Outcome.LOST, "the worker was restarted", now)
        else:
            end_attempt(state, attempt, Outcome.RETURNED, "it never reached the worker", now)
    for attempt in reversed(held_on(worker)):
        if attempt.id not in reported:
            drop_held(state, attempt, now)
    held = {it.id: it for it in held_on(worker)}
    worker.stray_attempt_ids.clear()
    resumed = []
    for attempt_id in reported:
        if known := worker.attempts.get(attempt_id) or held.get(attempt_id):
            _remind_of(state, known, event.connection)
        elif (lost := worker.lost_attempts.get(attempt_id)) and can_resume(state, lost):
            resume_attempt(state, lost, now)
            time_limits.remind(state, lost)
            resumed.append(lost)
        else:
            worker.stray_attempt_ids.add(attempt_id)
            reason = "the task was reassigned or canceled while this worker was away"
            state.effects.append(SendStop(event.connection, attempt_id, reason))
    record_attempts(state, resumed, "recovered", now, f"{subject} came back with the work")
    _give_up_lost_attempts(state, worker)


def _remind_of(state: SchedulerState, attempt: Attempt, connection: int) -> None:
    """What was sent on an earlier link may never have arrived."""
    if attempt.stopping:
        state.effects.append(SendStop(connection, attempt.id, attempt.message))
        return
    time_limits.remind(state, attempt)
    if attempt.is_held:
        stop_watching(state, attempt)
        state.effects.append(SendWithdrawal(connection, attempt.id))


def _give_up_lost_attempts(state: SchedulerState, worker: Worker) -> None:
    """Store that they cannot resume, or a reload would resume one whose slot is taken."""
    for attempt in worker.lost_attempts.values():
        for task_index in attempt.task_indices:
            retry = attempt.step.retry_states.get(task_index)
            if retry is not None and retry.lost_attempt is attempt:
                retry.lost_attempt = None
                state.effects.append(SaveRetryState(attempt.step, task_index))
    worker.lost_attempts.clear()
