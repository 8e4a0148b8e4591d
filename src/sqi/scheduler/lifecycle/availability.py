"""Whether a connected worker takes work: its own trouble, and tasks that it hands back."""

import heapq

from sqi.backoff import backoff_s
from sqi.scheduler.effects import SaveWorker
from sqi.scheduler.entities import Attempt, Backoff, Worker
from sqi.scheduler.events import WorkerProblemChanged
from sqi.scheduler.lifecycle.quarantine import end_quarantines
from sqi.scheduler.placement.ordering import (
    mark_all_dirty,
    mark_dirty,
    mark_dirty_for,
    mark_pools_dirty,
    release_hold,
)
from sqi.scheduler.state import SchedulerState

_SHORTEST_BACKOFF_S = 1.0
_LONGEST_BACKOFF_S = 60.0


def on_availability_changed(state: SchedulerState, worker: Worker) -> None:
    """Follow up a change in what the worker can or will take."""
    if worker.held_for is not None:
        mark_dirty_for(state, worker.held_for)
    release_hold(state, worker)
    mark_dirty(state, worker)
    mark_pools_dirty(state, state.pool_uses)
    if worker.takes_work and worker.closes_at:
        state.closing_workers[worker] = None
    else:
        state.closing_workers.pop(worker, None)
    if worker.closes_at or not worker.takes_work:  # they may have been leaving long tasks to it
        for other in state.closing_workers:
            mark_dirty(state, other)
    if state.timers:
        # A failed task may have been waiting for this worker; each such task has a timer.
        mark_all_dirty(state)


def on_problem_changed(state: SchedulerState, event: WorkerProblemChanged, now: float) -> None:
    worker = state.workers[event.worker_id]
    # A text that gives the free space may differ at each heartbeat, which is no news.
    is_news = bool(event.problem) != bool(worker.reported_problem)
    worker.reported_problem = event.problem
    if is_news:
        _announce(state, worker, now)


def note_returned(state: SchedulerState, attempt: Attempt, now: float) -> None:
    """Pause a worker that hands tasks back round after round. They cost nothing, so nothing else
    would stop it from going through them as fast as its link allows."""
    worker = state.workers[attempt.worker_id]
    if worker.backoff is not None and attempt.started_at < worker.backoff.began_at:
        return
    count, worker.backoff_count = worker.backoff_count, worker.backoff_count + 1
    length_s = backoff_s(count - 1, _SHORTEST_BACKOFF_S, _LONGEST_BACKOFF_S) if count else 0.0
    worker.backoff = Backoff(
        began_at=now, length_s=length_s, cause=attempt.message, is_over=not length_s
    )
    if length_s:
        heapq.heappush(state.worker_timers, (worker.backoff.ends_at, worker.id))
        _announce(state, worker, now)


def fire_worker_timers(state: SchedulerState, now: float) -> None:
    while state.worker_timers and state.worker_timers[0][0] <= now:
        if worker := state.workers.get(heapq.heappop(state.worker_timers)[1]):
            end_quarantines(state, worker, now, early=False)
            if (backoff := worker.backoff) and not backoff.is_over and backoff.ends_at <= now:
                backoff.is_over = True
                _announce(state, worker, now)


def _announce(state: SchedulerState, worker: Worker, now: float) -> None:
    worker.updated_at = now
    state.effects.append(SaveWorker(worker))
    on_availability_changed(state, worker)
