"""Starting and ending attempts. This is the only place where a result is recorded."""

from sqi.model.matching.capacity import Allotment, Usage
from sqi.model.matching.requirements import VCPU
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, Outcome, StepStatus
from sqi.model.task_report import TaskReport
from sqi.model.task_space import task_name
from sqi.model.time_limits import cause_of_timeout
from sqi.scheduler import effects
from sqi.scheduler.entities import Absence, Attempt, Step, Worker
from sqi.scheduler.events import AttemptFinished, AttemptProgressed
from sqi.scheduler.lifecycle import time_limits
from sqi.scheduler.lifecycle.availability import note_returned
from sqi.scheduler.lifecycle.failures import (
    excuse_outdated_timeouts,
    park_if_past_limit,
    record_unsuccessful,
)
from sqi.scheduler.lifecycle.fleets import note_fleet_result
from sqi.scheduler.lifecycle.frame_dependencies import follow_success
from sqi.scheduler.lifecycle.held_attempts import (
    drop_followers,
    drop_held,
    erase,
    find_held,
    stop_watching,
)
from sqi.scheduler.lifecycle.history import record_job
from sqi.scheduler.lifecycle.measuring import learn_from
from sqi.scheduler.lifecycle.quarantine import note_success
from sqi.scheduler.lifecycle.reports import remember_written_frames, save_report
from sqi.scheduler.lifecycle.status import set_job_status, update_step_status
from sqi.scheduler.lifecycle.successors import release_successors
from sqi.scheduler.lifecycle.tasks import forget_retry_state, wait_again
from sqi.scheduler.lifecycle.usage import count_usage, retract_usage
from sqi.scheduler.placement.allocations import note_unfinished_run
from sqi.scheduler.placement.cached_files import note_files
from sqi.scheduler.placement.choice import may_use, note_worker_added, note_worker_freed
from sqi.scheduler.placement.chunks import learn_from_success
from sqi.scheduler.placement.ordering import mark_all_dirty, mark_dirty, mark_dirty_for
from sqi.scheduler.placement.pools import free_seats, has_seats, take_seats
from sqi.scheduler.placement.queues import count_running, full_group
from sqi.scheduler.state import SchedulerState

_RETRIED_OUTCOMES = (Outcome.FAILED, Outcome.LOST, Outcome.DEFERRED)
_LONGEST_TASK_NAME = 200


def new_attempt(
    state: SchedulerState,
    step: Step,
    tasks: range,
    worker: Worker,
    allotment: Allotment,
    now: float,
) -> Attempt:
    state.attempt_count += 1
    return Attempt(
        id=f"{state.attempt_id_prefix}-{state.attempt_count}",
        step=step,
        task_index=tasks.start,
        task_count=len(tasks),
        worker_id=worker.id,
        worker_name=worker.profile.name,
        allotment=allotment,
        revision=step.job.revision,
        started_at=now,
    )


def start_attempt(
    state: SchedulerState,
    step: Step,
    tasks: range,
    worker: Worker,
    allotment: Allotment,
    now: float,
) -> None:
    assert worker.connection is not None
    attempt = new_attempt(state, step, tasks, worker, allotment, now)
    state.effects.append(effects.InsertAttempt(attempt))
    state.effects.append(effects.SendAssignment(worker.connection, attempt))
    if step.job.started_at is None:
        step.job.started_at = now
        set_job_status(state, step.job, JobStatus.RUNNING, now)
    _run(state, attempt, now)
    state.share_to_change(step.job.owner).last_dispatch = state.attempt_count
    if worker.holds_next_attempts and step.seconds_per_task:
        state.started_attempts[attempt] = None


def can_resume(state: SchedulerState, attempt: Attempt) -> bool:
    """Whether a lost attempt's tasks still wait, and its job, pools and queue caps allow it."""
    step = attempt.step
    retry_states = map(step.retry_states.get, attempt.task_indices)
    return (
        all(retry is not None and retry.lost_attempt is attempt for retry in retry_states)
        and not any(index in step.blocked for index in attempt.task_indices)
        and state.jobs.get(step.job.id) is step.job
        and may_use(step.job, state.workers[attempt.worker_id])
        and has_seats(state, attempt.allotment.pool_seats, attempt.worker_id)
        and full_group(state, step.job) is None
        and step.status != StepStatus.PENDING
    )


def resume_attempt(state: SchedulerState, attempt: Attempt, now: float) -> None:
    retract_usage(state, attempt)
    if attempt.is_asleep:  # its loss was not counted
        attempt.is_asleep = False
        attempt.asleep_s += now - (attempt.ended_at or now)
    else:
        for retry in (attempt.step.retry_states[index] for index in attempt.task_indices):
            retry.loss_count = max(0, retry.loss_count - 1)
    attempt.outcome, attempt.ended_at, attempt.message = None, None, ""
    state.effects.append(effects.SaveAttempt(attempt))
    _run(state, attempt, now)
    note_worker_added(state, attempt.step.job)


def reserve_resources(state: SchedulerState, attempt: Attempt) -> None:
    worker = state.workers[attempt.worker_id]
    worker.attempts[attempt.id] = attempt
    worker.usage.add(attempt.allotment)
    take_seats(state, attempt)
    count_running(state, attempt.step.job, 1)
    attempt.step.job.attempts_by_worker[worker.id] += 1
    share = state.share_to_change(attempt.step.job.owner)
    share.vcpu = round(share.vcpu + attempt.allotment.reserved[VCPU], 6)
    time_limits.watch(state, attempt)
    if snapshot := attempt.step.job.snapshot:
        note_files(state, worker, snapshot.marks)
    mark_dirty(state, worker)


def on_attempt_progressed(state: SchedulerState, event: AttemptProgressed, now: float) -> None:
    if attempt := state.workers[event.worker_id].attempts.get(event.attempt_id):
        if not attempt.has_reported:
            state.effects.append(effects.AttemptBegan(attempt))
        attempt.has_reported = True
        attempt.progress_percent, attempt.progress_status = event.percent, event.status
        if attempt.step.job.snapshot:
            attempt.is_transferring, attempt.transfer_s = event.is_transferring, event.transfer_s
            time_limits.watch(state, attempt)


def on_attempt_finished(state: SchedulerState, event: AttemptFinished, now: float) -> None:
    worker = state.workers[event.worker_id]
    attempt = worker.attempts.get(event.attempt_id)
    if attempt and event.session_is_open and _is_last_of_session(attempt, worker):
        state.started_attempts.pop(attempt, None)
        state.effects.append(effects.SendSessionEnd(event.connection, attempt.id))
        return
    was_last = attempt is not None and attempt.step.unended_count <= attempt.task_count
    # Workers resend until acknowledged, so a stale report needs its answer too.
    state.effects.append(effects.SendAcknowledgement(event.connection, event.attempt_id, was_last))
    if attempt and event.was_only_held:
        _take_back_start(state, attempt, now)
    elif attempt:
        attempt.exit_code = event.exit_code
        attempt.is_out_of_memory = event.is_out_of_memory and event.outcome == Outcome.FAILED
        if usage := event.usage:
            attempt.run_seconds, attempt.cpu_seconds = usage.run_seconds, usage.cpu_seconds
            attempt.cpu_wait_seconds = usage.cpu_wait_seconds
            attempt.peak_memory_mb = usage.peak_memory_mb
            attempt.peak_gpu_memory_mb = usage.peak_gpu_memory_mb
        if worker.ends_at and event.outcome == Outcome.RETURNED and not attempt.stopping:
            note_unfinished_run(attempt, now)
        if worker.launch:
            note_fleet_result(state, worker, event.outcome, now)
        end_attempt(
            state, attempt, event.outcome, event.message, now, event.report, event.is_stalled
        )
        if attempt.outcome == Outcome.RETURNED:
            if not (attempt.is_evicted or worker.absence is Absence.UNAVAILABLE):
                note_returned(state, attempt, now)
        elif worker.backoff and worker.backoff.is_over and not attempt.stopping:
            worker.backoff, worker.backoff_count = None, 0
    elif event.attempt_id in worker.stray_attempt_ids:
        worker.stray_attempt_ids.remove(event.attempt_id)
        mark_dirty(state, worker)
    elif held := find_held(worker, event.attempt_id):
        # One that ran is reported out of turn only by a worker that has restarted. It runs again.
        drop_held(state, held, now)


def _is_last_of_session(attempt: Attempt, worker: Worker) -> bool:
    """A follower has taken the session over already, even one that is no longer wanted."""
    return not attempt.followers and (attempt.step.queued_rank is None or worker.disabled)


def _take_back_start(state: SchedulerState, attempt: Attempt, now: float) -> None:
    """Its worker has handed it back, though the one before it succeeded."""
    drop_followers(state, attempt, now)
    _release_resources(state, attempt)
    retract_usage(state, attempt)
    state.effects.append(effects.TasksMoved(attempt.step, IndexSet([attempt.task_indices])))
    erase(state, attempt, now)


def end_attempt(
    state: SchedulerState,
    attempt: Attempt,
    outcome: Outcome,
    message: str,
    now: float,
    report: TaskReport | None = None,
    is_stalled: bool = False,
) -> None:
    step = attempt.step
    # The worker goes by its own outcome, whatever that is recorded as below.
    if attempt.followers and outcome == Outcome.SUCCEEDED:
        _hand_over(state, attempt, now)
    else:
        if attempt.followers:
            drop_followers(state, attempt, now)
        _release_resources(state, attempt)
    # Only if the stop is what ended it. One that ended by itself first, or was lost, stays so.
    was_stopped_at_timeout = attempt.is_timed_out and outcome == Outcome.CANCELED
    if attempt.stopping:
        outcome, message = Outcome.CANCELED, attempt.message
    elif was_stopped_at_timeout:
        outcome, message = Outcome.FAILED, attempt.message
    elif outcome == Outcome.CANCELED:
        outcome = Outcome.RETURNED  # only the server cancels tasks
    attempt.is_timed_out = outcome == Outcome.FAILED and (was_stopped_at_timeout or is_stalled)
    attempt.outcome, attempt.message, attempt.ended_at = outcome, message, now
    count_usage(state, attempt, now)
    if state.jobs.get(step.job.id) is not step.job:
        return  # deleted while this attempt was being stopped
    state.effects.append(effects.SaveAttempt(attempt))
    save_report(state, attempt, report)
    if outcome == Outcome.SUCCEEDED:
        _record_success(state, attempt, now)
    else:
        _fail_or_wait_again(state, attempt, now)
    learn_from(state, attempt, now)
    # Frames that were written with earlier parameters are rendered again with the rest.
    if report and outcome in _RETRIED_OUTCOMES and attempt.revision == step.job.revision:
        remember_written_frames(state, attempt, report)
    if attempt.stopping and step.retired:
        release_successors(state, attempt, now)
    update_step_status(state, step, now)
    if step.job.status.is_terminal:
        state.ended_jobs[step.job] = None
    elif outcome in (Outcome.FAILED, Outcome.DEFERRED):
        park_if_past_limit(state, step, now)


def _record_success(state: SchedulerState, attempt: Attempt, now: float) -> None:
    step = attempt.step
    step.backoff, step.backoff_count = None, 0
    excuse_outdated_timeouts(state, attempt)
    note_success(state, attempt, now)
    learn_from_success(attempt, now)
    for task_index in attempt.task_indices:
        step.succeeded.add(task_index)
        step.unfinished_runs_s.pop(task_index, None)
        forget_retry_state(state, step, task_index)
    if step.frame_targets:
        follow_success(state, attempt, now)


def _fail_or_wait_again(state: SchedulerState, attempt: Attempt, now: float) -> None:
    step = attempt.step
    if attempt.is_timed_out:
        detail = _describe(attempt, cause_of_timeout(attempt.message))
        record_job(state, step.job, "timed-out", now, detail, by_farm=True)
    elif attempt.is_out_of_memory and attempt.outcome == Outcome.FAILED:
        detail = _describe(attempt, attempt.message)
        record_job(state, step.job, "out-of-memory", now, detail, by_farm=True)
    for task_index in attempt.task_indices:
        if step.is_settled(task_index):
            continue  # canceled, skipped or retired while it ran
        if attempt.outcome in _RETRIED_OUTCOMES and not record_unsuccessful(
            state, attempt, task_index, now
        ):
            step.failed.add(task_index)
            forget_retry_state(state, step, task_index)
        else:
            wait_again(state, step, task_index, now)


def _describe(attempt: Attempt, cause: str) -> str:
    step = attempt.step
    assert step.space is not None
    task = task_name(step.name, step.space, attempt.task_index, attempt.task_count)
    return f"{task[:_LONGEST_TASK_NAME]} on {attempt.worker_name}: {cause}"


def _run(state: SchedulerState, attempt: Attempt, now: float) -> None:
    step = attempt.step
    for task_index in attempt.task_indices:
        step.waiting.discard(task_index)
        step.delayed.discard(task_index)
        step.running[task_index] = attempt
        if (retry := step.retry_states.get(task_index)) and retry.lost_attempt:
            retry.lost_attempt = None
            state.effects.append(effects.SaveRetryState(step, task_index))
    reserve_resources(state, attempt)
    update_step_status(state, step, now)
    if attempt.worker_id in step.streaks:
        mark_dirty_for(state, step)  # others may have been leaving the step to this worker


def _hand_over(state: SchedulerState, ended: Attempt, now: float) -> None:
    """The first follower has started in the same room, so nothing that is counted changes."""
    worker, step, held = state.workers[ended.worker_id], ended.step, ended.followers[0]
    held.followers, ended.followers = ended.followers[1:], ()
    held.follows_id, held.started_at = None, now
    stop_watching(state, held)
    del worker.attempts[ended.id]
    worker.attempts[held.id] = held
    for task_index in ended.task_indices:
        del step.running[task_index]
    state.attempt_count += 1
    state.share_to_change(step.job.owner).last_dispatch = state.attempt_count
    state.started_attempts[held] = None
    state.effects.append(effects.StartHeldAttempt(held))
    time_limits.watch(state, held)


def _release_resources(state: SchedulerState, attempt: Attempt) -> None:
    worker = state.workers[attempt.worker_id]
    del worker.attempts[attempt.id]
    for task_index in attempt.task_indices:
        del attempt.step.running[task_index]
    if full_group(state, attempt.step.job):
        mark_all_dirty(state)
    count_running(state, attempt.step.job, -1)
    by_worker = attempt.step.job.attempts_by_worker
    by_worker[worker.id] -= 1
    if not by_worker[worker.id]:
        del by_worker[worker.id]
        note_worker_freed(state, attempt.step.job)
    free_seats(state, attempt)
    worker.usage = Usage.of(other.allotment for other in worker.attempts.values())
    share = state.share_to_change(attempt.step.job.owner)
    share.vcpu = round(share.vcpu - attempt.allotment.reserved[VCPU], 6)
    mark_dirty(state, worker)
