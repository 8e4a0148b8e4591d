"""The scheduler's front door."""

from collections.abc import Callable, Iterable
from typing import Any

from sqi.scheduler import attempts, events, jobs, records, workers
from sqi.scheduler.dependencies import follow_ended_jobs
from sqi.scheduler.effects import Effect, JobEnded, QueueWebhook
from sqi.scheduler.placement import place_work
from sqi.scheduler.quarantine import release_when_due
from sqi.scheduler.state import Farm, Job, Worker
from sqi.scheduler.tasks import fire_timers

_HANDLERS: dict[type[events.Event], Callable[[Farm, Any, float], object]] = {
    events.JobSubmitted: jobs.on_job_submitted,
    events.JobCanceled: jobs.on_job_canceled,
    events.JobRetried: jobs.on_job_retried,
    events.JobDeleted: jobs.on_job_deleted,
    events.JobChanged: jobs.on_job_changed,
    events.TasksRequeued: jobs.on_tasks_requeued,
    events.TaskCanceled: jobs.on_task_canceled,
    events.TaskRetried: jobs.on_task_retried,
    events.WorkerConnected: workers.on_worker_connected,
    events.WorkerDisconnected: workers.on_worker_disconnected,
    events.WorkerDraining: workers.on_worker_draining,
    events.WorkerChanged: workers.on_worker_changed,
    events.WorkerLost: workers.on_worker_lost,
    events.WorkerSwitched: workers.on_worker_switched,
    events.WorkerReleased: workers.on_worker_released,
    events.WorkerDeleted: workers.on_worker_deleted,
    events.RecordSaved: records.on_record_saved,
    events.RecordDeleted: records.on_record_deleted,
    events.AttemptProgressed: attempts.on_attempt_progressed,
    events.AttemptFinished: attempts.on_attempt_finished,
}


def restore(
    farm: Farm, stored_workers: Iterable[Worker], stored_jobs: Iterable[Job], now: float
) -> None:
    for worker in stored_workers:
        workers.admit_worker(farm, worker)
    for job in stored_jobs:
        jobs.admit_job(farm, job, now)


def absent_job_ids(farm: Farm, batch: Iterable[events.Event]) -> set[str]:
    """What to load and `restore` before a batch. Ask again afterwards, for what those await."""
    named = {job_id for event in batch for job_id in event.job_ids}
    present = filter(None, map(farm.jobs.get, named))
    awaited = {job_id for job in present for job_id in job.awaiting}
    return {job_id for job_id in named | awaited if job_id not in farm.jobs}


def apply(farm: Farm, event: events.Event, now: float) -> object:
    """Apply one event and return its answer. A SqiError means that nothing has changed."""
    if isinstance(event, events.LinkEvent):
        worker = farm.workers.get(event.worker_id)
        if worker is None or worker.connection != event.connection:
            return None
    return _HANDLERS[type(event)](farm, event, now)


def conclude(farm: Farm, now: float) -> list[Effect]:
    """End a batch: place what can be placed, and hand over the effects."""
    fire_timers(farm, now)
    release_when_due(farm, now)
    follow_ended_jobs(farm, now)
    place_work(farm, now)
    for job in farm.ended_jobs:
        if job.status.is_terminal and not any(step.running for step in job.steps):
            farm.jobs.pop(job.id, None)
    for end in farm.job_ends.values():
        farm.effects.append(JobEnded(end))
        if farm.policy.has_webhook:
            farm.effects.append(QueueWebhook(end))
    farm.job_ends.clear()
    farm.ended_jobs.clear()
    farm.deleted_job_ids.clear()
    effects, farm.effects = farm.effects, []
    return effects


def next_timer_at(farm: Farm) -> float | None:
    """When `conclude` will have work to do even without an event."""
    return min((heap[0][0] for heap in (farm.timers, farm.worker_timers) if heap), default=None)
