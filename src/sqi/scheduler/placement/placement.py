"""Giving waiting tasks to workers that have room."""

from collections.abc import Callable

from sqi.model.matching.capacity import Allotment
from sqi.scheduler.entities import Step, Worker
from sqi.scheduler.placement.allocations import within_allocation
from sqi.scheduler.placement.cached_files import holders_for
from sqi.scheduler.placement.checks import first_task_for
from sqi.scheduler.placement.choice import note_worker_added, wake_for_freed_jobs
from sqi.scheduler.placement.chunks import chunk_from
from sqi.scheduler.placement.ordering import hold, release_hold
from sqi.scheduler.placement.scouts import scouts_of
from sqi.scheduler.placement.search import choose, first_key, lane_with_room
from sqi.scheduler.placement.turns import Turns
from sqi.scheduler.state import SchedulerState

StartAttempt = Callable[[SchedulerState, Step, range, Worker, Allotment, float], None]


def place_work(state: SchedulerState, now: float, start: StartAttempt) -> None:
    if state.dirty_uploads:
        _place_near_files(state, now, start)
    _place_on_dirty_workers(state, now, start)
    if state.freed_jobs:
        wake_for_freed_jobs(state)
        _place_on_dirty_workers(state, now, start)


def _place_near_files(state: SchedulerState, now: float, start: StartAttempt) -> None:
    """Workers that have a step's files look first. Each still takes what is most urgent."""
    steps, state.dirty_uploads = state.dirty_uploads, {}
    for step in steps:
        for worker in holders_for(state, step):
            if step.queued_rank is None:
                break
            verdict = worker in worker.worker_class.candidates and choose(state, worker, now)
            if verdict and verdict[0] and verdict[0][0] is step:
                _give_one_task(state, worker, now, start)


def _place_on_dirty_workers(state: SchedulerState, now: float, start: StartAttempt) -> None:
    """Give each dirty worker one task a round, which spreads a small job over the farm."""
    turns = None
    while state.dirty_workers or state.dirty_classes:
        workers, state.dirty_workers = state.dirty_workers, {}
        if state.dirty_classes:
            turns = turns or Turns(state)
            worker_classes, state.dirty_classes = state.dirty_classes, {}
            for worker_class in turns.classes_of(worker_classes):
                for worker in turns.members_of(worker_class, workers):
                    workers.pop(worker, None)
                    if _give_one_task(state, worker, now, start):
                        turns.note_start()
                        if not first_key(state, worker_class):
                            break
        for worker in workers:
            if worker in worker.worker_class.candidates and _give_one_task(
                state, worker, now, start
            ):
                turns = None


def _give_one_task(state: SchedulerState, worker: Worker, now: float, start: StartAttempt) -> bool:
    work = None
    if verdict := choose(state, worker, now):
        work, ahead = verdict
        if worker.held_for is not None:
            release_hold(state, worker)
        if ahead is not None:
            hold(worker, ahead)
    if work is None:
        _check_room(state, worker)
        return False
    step, allotment = work
    task_index = first_task_for(state, step, worker, now)
    assert task_index is not None
    is_scout = step.chunking and task_index in (scouts_of(step) or ())
    tasks = range(task_index, task_index + 1) if is_scout else chunk_from(step, task_index)
    start(state, step, within_allocation(step, tasks, worker, now), worker, allotment, now)
    if step.job.options.max_workers:
        note_worker_added(state, step.job)
    return True


def _check_room(state: SchedulerState, worker: Worker) -> None:
    worker_class = worker.worker_class
    if lane := lane_with_room(state, worker):
        worker_class.room_bits |= lane.bit
        if worker in state.dirty_workers:  # it has another turn to come
            return
    else:
        worker_class.candidates.pop(worker, None)
    worker_class.unchecked.pop(worker, None)
