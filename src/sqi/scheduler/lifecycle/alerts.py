"""Raising alerts. Each is committed with its cause, for whoever wants to hear of it."""

from sqi.formatting import counted, duration
from sqi.model.job_end import JobEnd
from sqi.model.notifications import WEBHOOK_TYPES, Alert, JobFacts, Occasion
from sqi.model.states import Approval, JobStatus
from sqi.scheduler.effects import QueueAlert, QueueWebhook, SaveJob
from sqi.scheduler.entities import Job, Worker
from sqi.scheduler.events import StepsFoundUnmatched
from sqi.scheduler.state import SchedulerState


def tell_of_end(state: SchedulerState, job: Job, end: JobEnd) -> None:
    if job.is_errand:
        return
    if state.policy.has_webhook:
        state.effects.append(QueueWebhook(end))
    if end.status is JobStatus.CANCELED:
        return
    counts = {
        "failed": end.failed_count,
        "succeeded": end.succeeded_count - end.skipped_count,
        "skipped": end.skipped_count,
        "canceled": end.canceled_count,
    }
    cause = ", ".join(f"{counted(count, 'task')} {how}" for how, count in counts.items() if count)
    if run_s := job.run_seconds(end.completed_at):
        cause += f", in {duration(run_s)}"
    occasion = Occasion.FAILED if end.status is JobStatus.FAILED else Occasion.COMPLETED
    _tell_of_job(state, job, occasion, cause, end.completed_at)


def tell_of_pauses(state: SchedulerState, now: float) -> None:
    """At the end of a batch, in which a job that paused itself may yet have ended."""
    for job in state.parked_jobs:
        if job.park_reason and job.id not in state.deleted_job_ids:
            is_held = job.approval is Approval.AWAITED
            occasion = Occasion.APPROVAL if is_held else Occasion.PAUSED
            _tell_of_job(state, job, occasion, job.park_reason, now)
    state.parked_jobs.clear()


def tell_of_quarantine(state: SchedulerState, worker: Worker, cause: str, now: float) -> None:
    alert = Alert(
        occasion=Occasion.QUARANTINED,
        at=now,
        subject_id=worker.id,
        subject_name=worker.profile.name,
        cause=cause,
    )
    _queue(state, alert, None)


def on_steps_found_unmatched(state: SchedulerState, event: StepsFoundUnmatched, now: float) -> None:
    for job_id, (orders, cause) in event.by_job_id.items():
        job = state.jobs.get(job_id)
        if job is None or job.status.is_terminal:
            continue
        if new := [it for it in orders if it not in job.told_unmatched]:
            job.told_unmatched += tuple(new)
            state.effects.append(SaveJob(job))
            _tell_of_job(state, job, Occasion.UNMATCHED, cause, now)


def _tell_of_job(
    state: SchedulerState, job: Job, occasion: Occasion, cause: str, now: float
) -> None:
    if job.is_errand:
        return
    facts = JobFacts(
        status=job.status,
        owner=job.owner,
        project=job.options.project,
        farm_id=job.farm_id,
        queue_id=job.queue_id,
    )
    alert = Alert(
        occasion=occasion, at=now, subject_id=job.id, subject_name=job.name, cause=cause, job=facts
    )
    _queue(state, alert, job)


def _queue(state: SchedulerState, alert: Alert, job: Job | None) -> None:
    is_for_webhook = WEBHOOK_TYPES.get(alert.occasion) in state.policy.webhook_types
    state.effects.append(QueueAlert(alert, job, is_for_webhook))
