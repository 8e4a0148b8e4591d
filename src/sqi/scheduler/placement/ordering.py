"""The queue: who goes first, and which workers should look at it again.

Higher priority goes first, the queue's before the job's. At equal priority the owner with the
smallest share of the farm goes first, and one owner's jobs go in the order of submission. Within
a job, the steps that have scouts waiting go first.
"""

from collections.abc import Iterable
from enum import Enum, auto
from operator import attrgetter

from sqi.model.states import JobStatus, StepStatus
from sqi.scheduler.entities import Rank, Step, StepClass, Worker
from sqi.scheduler.placement import index, lanes, traits
from sqi.scheduler.placement.classes import close_step_class, open_step_class
from sqi.scheduler.placement.index import queued_rank
from sqi.scheduler.placement.scouts import has_waiting_scout, is_held_back, startable_count
from sqi.scheduler.state import SchedulerState


class QueueBlock(Enum):
    JOB_PAUSED = auto()
    QUEUE_PAUSED = auto()
    JOB_DEPENDENCY = auto()
    STEP_DEPENDENCY = auto()
    BACKOFF = auto()
    SCOUTING = auto()


def queue_blocks(step: Step) -> list[QueueBlock]:
    """All that keeps the step out of the queue. Explanations give a reason for each."""
    job, blocks = step.job, []
    if job.status is JobStatus.PAUSED:
        blocks.append(QueueBlock.JOB_PAUSED)
    if job.is_queue_paused:
        blocks.append(QueueBlock.QUEUE_PAUSED)
    if job.awaiting:
        blocks.append(QueueBlock.JOB_DEPENDENCY)
    if step.status is StepStatus.PENDING:
        blocks.append(QueueBlock.STEP_DEPENDENCY)
    if step.backoff and not step.backoff.is_over:
        blocks.append(QueueBlock.BACKOFF)
    if job.options.hold and is_held_back(step):
        blocks.append(QueueBlock.SCOUTING)
    return blocks


def update_queue_position(state: SchedulerState, step: Step) -> None:
    """Bring the step's place in the queue into line with its state."""
    has_ended = step.status.is_terminal or step.job.status.is_terminal
    is_placeable = bool(step.waiting) and not (has_ended or queue_blocks(step))
    rank = _rank(step) if is_placeable else None
    if rank != step.queued_rank:
        _leave_lane(state, step)
        step.queued_rank = rank
        if rank is not None:
            lanes.join_lane(state, open_step_class(state, step.requirements), step)
            mark_dirty_for(state, step)
            if state.held_attempts:
                state.newly_queued[step] = None
    elif rank is not None and step.job.options.max_workers:
        _follow_worker_limit(state, step)
    if step.held_workers:
        _may_want_holds(state, step)
        kept_count = startable_count(step) if is_placeable else 0
        if len(step.held_workers) > kept_count or step.job.options.max_workers:
            _release_holds(state, step, kept_count)


def leave_queue(state: SchedulerState, step: Step) -> None:
    """For a change of what decides the step's lane, after which its position must be updated."""
    _leave_lane(state, step)
    _release_holds(state, step, 0)


def mark_dirty_for(state: SchedulerState, step: Step) -> None:
    """Have each worker that may fit the step look at the queue again."""
    if step.queued_rank is not None:
        state.dirty_classes.update(state.step_classes[step.requirements].worker_classes)
        if step.job.snapshot:
            state.dirty_uploads[step] = None


def mark_pools_dirty(state: SchedulerState, pool_names: Iterable[str]) -> None:
    for name in pool_names:
        step_classes = state.pool_uses[name].step_classes
        is_short = len(step_classes) <= index.FEW
        for step_class in step_classes if is_short else _oldest_classes(state, name):
            state.dirty_classes.update(step_class.worker_classes)


def mark_all_dirty(state: SchedulerState) -> None:
    state.dirty_classes.update(dict.fromkeys(state.worker_classes.values()))


def mark_dirty(state: SchedulerState, worker: Worker) -> None:
    """Have placement look at the worker again, since its room or its availability has changed."""
    worker_class = worker.worker_class
    open_members, candidates = worker_class.open_members, worker_class.candidates
    if worker.takes_work and not (worker.stray_attempt_ids or worker.usage.is_full(worker.offer)):
        number = next(state.numbers)
        open_members.setdefault(worker, number)
        worker_class.unchecked[worker] = candidates.setdefault(worker, number)
        state.dirty_workers[worker] = None
        if worker.attempts:
            state.partly_used[worker.id] = worker
        else:
            state.partly_used.pop(worker.id, None)
    elif open_members.pop(worker, None):
        state.partly_used.pop(worker.id, None)
        candidates.pop(worker, None)
        worker_class.unchecked.pop(worker, None)


def hold(worker: Worker, step: Step) -> None:
    worker.held_for = step
    step.held_workers[worker] = None


def release_hold(state: SchedulerState, worker: Worker) -> None:
    if worker.held_for is not None:
        _may_want_holds(state, worker.held_for)
        del worker.held_for.held_workers[worker]
        worker.held_for = None


def is_ranked_for_scouts(step: Step) -> bool:
    """Of a queued step: whether it has a scout waiting, without looking at each again."""
    return queued_rank(step)[-1] < 0


def _rank(step: Step) -> Rank:
    job, order = step.job, step.order
    if job.options.scout and has_waiting_scout(step):
        order -= len(job.steps)
    return ((-job.queue_priority, -job.options.priority), job.created_at, job.id, order)


def _oldest_classes(state: SchedulerState, pool_name: str) -> list[StepClass]:
    """Of the pool's step classes the oldest that each worker class fits, the oldest first."""
    index.file_lanes(state)
    lane_index = state.lane_index
    pool_bits = index.lanes_above(lane_index, (traits.SEATS, pool_name), 0)
    by_age = lane_index.by_measure[traits.OPENED, ""]
    fitting = {it.lane_bits & pool_bits for it in state.worker_classes.values()} - {0}
    oldest = {index.any_lane(state, by_age.first_of(bits)).step_class for bits in fitting}
    return sorted(oldest, key=attrgetter("number"))


def _may_want_holds(state: SchedulerState, step: Step) -> None:
    if state.lane_index.served_bits and step.queued_rank is not None:
        state.lane_index.served_bits &= ~lanes.lane_of(state, step).bit


def _follow_worker_limit(state: SchedulerState, step: Step) -> None:
    lane = lanes.lane_of(state, step)
    if lanes.is_at_limit(step.job) != (step in lane.at_limit):
        lanes.change_sides(state, lane, step)
        mark_pools_dirty(state, lane.step_class.pool_seats)  # seats may have been held for it


def _release_holds(state: SchedulerState, step: Step, kept_count: int) -> None:
    workers = list(step.held_workers)
    is_at_limit, in_use = lanes.is_at_limit(step.job), step.job.attempts_by_worker
    kept = set([it for it in workers if not is_at_limit or it.id in in_use][:kept_count])
    for worker in reversed(workers):
        if worker not in kept:
            release_hold(state, worker)
            mark_dirty(state, worker)


def _leave_lane(state: SchedulerState, step: Step) -> None:
    if step.queued_rank is None:
        return
    step_class = state.step_classes[step.requirements]
    mark_pools_dirty(state, step_class.pool_seats)  # seats may have been held for it
    lanes.leave_lane(state, step_class, step)
    step.queued_rank = None
    if not step_class.steps:
        close_step_class(state, step_class)
