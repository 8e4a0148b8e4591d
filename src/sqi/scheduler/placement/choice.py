"""A job's own say in its workers: `only`, `exclude` and `max_workers`."""

from sqi.scheduler.entities import Job, Worker
from sqi.scheduler.placement.lanes import is_at_limit
from sqi.scheduler.placement.ordering import mark_dirty_for, update_queue_position
from sqi.scheduler.state import SchedulerState


def may_use(job: Job, worker: Worker) -> bool:
    """Whether a further task of the job may start there."""
    return job.choice.allows(worker.profile.name) and not is_kept_off(job, worker)


def is_kept_off(job: Job, worker: Worker) -> bool:
    """Past a limit that was lowered nothing starts, or workers that refill would never leave."""
    limit, in_use = job.options.max_workers, job.attempts_by_worker
    return 0 < (limit or 0) < len(in_use) + (worker.id not in in_use)


def may_hold(job: Job, worker: Worker) -> bool:
    """Whether the job could use this worker besides those that it has, or that are held for it."""
    if not job.options.max_workers:
        return True
    held = (it.id for step in job.steps for it in step.held_workers)
    return (
        worker.id in job.attempts_by_worker
        or len({worker.id, *job.attempts_by_worker, *held}) <= job.options.max_workers
    )


def note_worker_added(state: SchedulerState, job: Job) -> None:
    if len(job.attempts_by_worker) == job.options.max_workers:
        _update_queued_steps(state, job)


def note_worker_freed(state: SchedulerState, job: Job) -> None:
    if len(job.attempts_by_worker) + 1 == job.options.max_workers:
        _update_queued_steps(state, job)
        state.freed_jobs[job] = None
    elif len(job.attempts_by_worker) == job.options.max_workers:
        for step in job.steps:
            mark_dirty_for(state, step)


def wake_for_freed_jobs(state: SchedulerState) -> None:
    """Mostly the worker that left such a job has taken its next task, and no other need look."""
    for job in state.freed_jobs:
        for step in () if is_at_limit(job) else job.steps:
            mark_dirty_for(state, step)
    state.freed_jobs.clear()


def _update_queued_steps(state: SchedulerState, job: Job) -> None:
    for step in job.steps:
        if step.queued_rank is not None:
            update_queue_position(state, step)
