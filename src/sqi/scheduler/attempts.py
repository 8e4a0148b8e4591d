"""Starting and ending attempts. This is the only place where a result is recorded."""

from sqi.model.allotment import Allotment
from sqi.model.capacity import Usage
from sqi.model.requirements import VCPU
from sqi.model.states import JobStatus, Outcome, StepStatus
from sqi.scheduler import effects
from sqi.scheduler.chunks import learn_from_success
from sqi.scheduler.events import AttemptFinished, AttemptProgressed
from sqi.scheduler.ordering import stir, stir_all
from sqi.scheduler.pools import free_seats, has_seats, take_seats
from sqi.scheduler.quarantine import note_success
from sqi.scheduler.queues import count_running, full_group
from sqi.scheduler.setbacks import charge, park_if_past_limit
from sqi.scheduler.state import Attempt, Farm, Share, Step, Worker
from sqi.scheduler.status import set_job_status, settle_step
from sqi.scheduler.tasks import forget_setback, wait_again

_SETBACKS = (Outcome.FAILED, Outcome.LOST, Outcome.DEFERRED)


def start_attempt(
    farm: Farm, step: Step, tasks: range, worker: Worker, allotment: Allotment, now: float
) -> None:
    assert worker.connection is not None
    farm.attempt_count += 1
    attempt = Attempt(
        id=f"{farm.attempt_id_prefix}-{farm.attempt_count}",
        step=step,
        task_index=tasks.start,
        task_count=len(tasks),
        worker_id=worker.id,
        worker_name=worker.profile.name,
        allotment=allotment,
        started_at=now,
    )
    farm.effects.append(effects.InsertAttempt(attempt))
    farm.effects.append(effects.SendAssignment(worker.connection, attempt))
    if step.job.started_at is None:
        step.job.started_at = now
        set_job_status(farm, step.job, JobStatus.RUNNING, now)
    _run(farm, attempt, now)
    farm.shares[step.job.owner].last_turn = farm.attempt_count


def can_resume(farm: Farm, attempt: Attempt) -> bool:
    """Whether a lost attempt's tasks, seats and place under the caps are all still to be had."""
    step = attempt.step
    setbacks = map(step.setbacks.get, attempt.task_indices)
    return (
        all(setback is not None and setback.lost_attempt is attempt for setback in setbacks)
        and farm.jobs.get(step.job.id) is step.job
        and has_seats(farm, attempt.allotment.pool_seats, attempt.worker_id)
        and full_group(farm, step.job) is None
        and step.status != StepStatus.PENDING
    )


def resume_attempt(farm: Farm, attempt: Attempt, now: float) -> None:
    attempt.outcome, attempt.ended_at, attempt.message = None, None, ""
    for task_index in attempt.task_indices:
        attempt.step.setbacks[task_index].loss_count -= 1
    farm.effects.append(effects.SaveAttempt(attempt))
    _run(farm, attempt, now)


def occupy(farm: Farm, attempt: Attempt) -> None:
    worker = farm.workers[attempt.worker_id]
    worker.attempts[attempt.id] = attempt
    worker.usage.add(attempt.allotment)
    take_seats(farm, attempt)
    count_running(farm, attempt.step.job, 1)
    share = farm.shares.setdefault(attempt.step.job.owner, Share())
    share.vcpu = round(share.vcpu + attempt.allotment.reserved[VCPU], 6)
    stir(farm, worker)


def on_attempt_progressed(farm: Farm, event: AttemptProgressed, now: float) -> None:
    if attempt := farm.workers[event.worker_id].attempts.get(event.attempt_id):
        if not attempt.has_reported:
            farm.effects.append(effects.AttemptBegan(attempt))
        attempt.has_reported = True
        attempt.progress_percent, attempt.progress_status = event.percent, event.status


def on_attempt_finished(farm: Farm, event: AttemptFinished, now: float) -> None:
    worker = farm.workers[event.worker_id]
    attempt = worker.attempts.get(event.attempt_id)
    if attempt and event.session_is_open and (attempt.step.queued_rank is None or worker.disabled):
        farm.effects.append(effects.SendSessionEnd(event.connection, attempt.id))
        return
    # Workers resend until acknowledged, so a stale report needs its answer too.
    farm.effects.append(effects.SendAcknowledgement(event.connection, event.attempt_id))
    if attempt:
        attempt.exit_code = event.exit_code
        end_attempt(farm, attempt, event.outcome, event.message, now)
    elif event.attempt_id in worker.stray_attempt_ids:
        worker.stray_attempt_ids.remove(event.attempt_id)
        stir(farm, worker)


def end_attempt(farm: Farm, attempt: Attempt, outcome: Outcome, message: str, now: float) -> None:
    step = attempt.step
    _vacate(farm, attempt)
    if attempt.stopping:
        outcome, message = Outcome.CANCELED, attempt.message
    elif outcome == Outcome.CANCELED:
        outcome = Outcome.RETURNED  # only the server cancels tasks
    attempt.outcome, attempt.message, attempt.ended_at = outcome, message, now
    if farm.jobs.get(step.job.id) is not step.job:
        return  # deleted while this attempt was being stopped
    farm.effects.append(effects.SaveAttempt(attempt))
    if outcome == Outcome.SUCCEEDED:
        step.backoff = None
        note_success(farm, attempt, now)
        learn_from_success(attempt, now)
    for task_index in attempt.task_indices:
        if outcome == Outcome.SUCCEEDED:
            step.succeeded.add(task_index)
            forget_setback(farm, step, task_index)
        elif outcome in _SETBACKS and not charge(farm, attempt, task_index, now):
            step.failed.add(task_index)
            forget_setback(farm, step, task_index)
        elif task_index not in step.canceled:
            wait_again(farm, step, task_index, now)
    settle_step(farm, step, now)
    if step.job.status.is_terminal:
        farm.ended_jobs[step.job] = None
    elif outcome == Outcome.FAILED:
        park_if_past_limit(farm, step.job, now)


def _run(farm: Farm, attempt: Attempt, now: float) -> None:
    step = attempt.step
    for task_index in attempt.task_indices:
        step.waiting.discard(task_index)
        step.delayed.discard(task_index)
        step.running[task_index] = attempt
        if (setback := step.setbacks.get(task_index)) and setback.lost_attempt:
            setback.lost_attempt = None
            farm.effects.append(effects.SaveSetback(step, task_index))
    occupy(farm, attempt)
    settle_step(farm, step, now)


def _vacate(farm: Farm, attempt: Attempt) -> None:
    worker = farm.workers[attempt.worker_id]
    del worker.attempts[attempt.id]
    for task_index in attempt.task_indices:
        del attempt.step.running[task_index]
    if full_group(farm, attempt.step.job):
        stir_all(farm)
    count_running(farm, attempt.step.job, -1)
    free_seats(farm, attempt)
    worker.usage = Usage.of(other.allotment for other in worker.attempts.values())
    share = farm.shares[attempt.step.job.owner]
    share.vcpu = round(share.vcpu - attempt.allotment.reserved[VCPU], 6)
    stir(farm, worker)
