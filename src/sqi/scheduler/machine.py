"""The entry points: load stored state, apply an event, and end a batch."""

from collections.abc import Callable, Iterable
from typing import Any, cast

from sqi.scheduler import events
from sqi.scheduler.editing import edits, skips
from sqi.scheduler.effects import Effect, JobEnded
from sqi.scheduler.entities import Job, Worker
from sqi.scheduler.lifecycle import (
    alerts,
    attempts,
    availability,
    clock,
    dependencies,
    fleets,
    history,
    jobs,
    lending,
    lookahead,
    records,
    scouts,
    time_limits,
    workers,
)
from sqi.scheduler.lifecycle.tasks import fire_timers
from sqi.scheduler.placement.placement import place_work
from sqi.scheduler.state import SchedulerState

_HANDLERS: dict[type[events.Event[Any]], Callable[[SchedulerState, Any, float], Any]] = {
    events.Tick: lambda *_: None,
    events.JobSubmitted: jobs.on_job_submitted,
    events.JobCanceled: jobs.on_job_canceled,
    events.JobRetried: jobs.on_job_retried,
    events.JobDeleted: jobs.on_job_deleted,
    events.JobChanged: edits.on_job_changed,
    events.TasksRequeued: jobs.on_tasks_requeued,
    events.RequeuePreviewed: jobs.on_requeue_previewed,
    events.FramesSkipped: skips.on_frames_skipped,
    events.StepsFoundUnmatched: alerts.on_steps_found_unmatched,
    events.TaskCanceled: jobs.on_task_canceled,
    events.TaskRetried: jobs.on_task_retried,
    events.WorkerConnected: workers.on_worker_connected,
    events.WorkerDisconnected: workers.on_worker_disconnected,
    events.WorkerDraining: workers.on_worker_draining,
    events.WorkerChanged: workers.on_worker_changed,
    events.WorkerProblemChanged: availability.on_problem_changed,
    events.WorkerAvailabilityChanged: lending.on_availability_told,
    events.WorkerLent: lending.on_worker_lent,
    events.WorkerEvicted: lending.on_worker_evicted,
    events.WorkerLost: workers.on_worker_lost,
    events.WorkerSwitched: workers.on_worker_switched,
    events.WorkerReleased: workers.on_worker_released,
    events.WorkerDeleted: workers.on_worker_deleted,
    events.FleetClaimed: fleets.on_fleet_claimed,
    events.FleetReported: fleets.on_fleet_reported,
    events.FleetForgotten: fleets.on_fleet_forgotten,
    events.RecordSaved: records.on_record_saved,
    events.RecordDeleted: records.on_record_deleted,
    events.AttemptProgressed: attempts.on_attempt_progressed,
    events.AttemptFinished: attempts.on_attempt_finished,
}


def restore(
    state: SchedulerState, stored_workers: Iterable[Worker], stored_jobs: Iterable[Job], now: float
) -> None:
    for worker in stored_workers:
        clock.shorten_quarantines(state, worker, now)
        workers.admit_worker(state, worker)
    # First all, since a job finds out which of its tasks must wait by looking at others.
    loaded = {job.id: job for job in stored_jobs}
    state.jobs |= loaded
    for job in loaded.values():
        clock.shorten_retry_delays(state, job, now)
        jobs.admit_job(state, job, now)


def apply(
    state: SchedulerState, event: events.Event[events.Answer], now: float, actor: str | None = None
) -> events.Answer:
    """Apply one event and return its answer. A SqiError means that nothing has changed."""
    if isinstance(event, events.LinkEvent):
        worker = state.workers.get(event.worker_id)
        if worker is None or worker.connection != event.connection:
            return cast("events.Answer", None)
    state.actor = actor
    answer = _HANDLERS[type(event)](state, event, now)
    if not isinstance(event, events.LinkEvent):
        lookahead.follow_request(state, event)
    if state.reopened_jobs:
        dependencies.follow_reopened_jobs(state, now)
    return cast("events.Answer", answer)


def conclude(state: SchedulerState, now: float) -> list[Effect]:
    """End a batch: place what can be placed, and return the effects."""
    state.actor = None
    fire_timers(state, now)
    time_limits.fire(state, now)
    availability.fire_worker_timers(state, now)
    dependencies.follow_ended_jobs(state, now)
    if state.held_jobs:
        scouts.pause_for_approval(state, now)
    place_work(state, now, attempts.start_attempt)
    lookahead.review(state, now)
    lookahead.top_up(state, now)
    for job in state.ended_jobs:
        is_done = job.status.is_terminal and not any(step.running for step in job.steps)
        if is_done and state.jobs.get(job.id) is job:
            dependencies.forget_job(state, job)
    history.record_ends(state, now)
    alerts.tell_of_pauses(state, now)
    for job, end in state.job_ends.items():
        state.effects.append(JobEnded(end))
        alerts.tell_of_end(state, job, end)
    state.job_ends.clear()
    state.ended_jobs.clear()
    state.deleted_job_ids.clear()
    effects, state.effects = state.effects, []
    return effects


def next_timer_at(state: SchedulerState) -> float | None:
    """When `conclude` will have work to do even without an event."""
    moments = [heap[0][0] for heap in (state.timers, state.worker_timers) if heap]
    deadlines = time_limits.next_at(state), lookahead.next_at(state)
    moments += (it for it in deadlines if it is not None)
    return min(moments, default=None)
