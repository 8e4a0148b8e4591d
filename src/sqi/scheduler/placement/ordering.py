"""The queue: who goes first, and which workers should look at it again.

Higher priority goes first, the queue's before the job's. At equal priority the owner with the
smallest share of the farm goes first, and one owner's jobs go in the order of submission.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable
from enum import Enum, auto

from sqi.model.states import JobStatus, StepStatus
from sqi.scheduler.entities import Priority, Rank, Step, Worker
from sqi.scheduler.placement.classes import close_step_class, open_step_class
from sqi.scheduler.state import OwnerShare, SchedulerState

DispatchKey = tuple[Priority, float, int, Rank]  # the lowest goes first

_NO_SHARE = OwnerShare()


class QueueBlock(Enum):
    JOB_PAUSED = auto()
    QUEUE_PAUSED = auto()
    JOB_DEPENDENCY = auto()
    STEP_DEPENDENCY = auto()
    BACKOFF = auto()


def dispatch_key(state: SchedulerState, step: Step) -> DispatchKey:
    rank = _rank(step)
    share = state.shares.get(step.job.owner, _NO_SHARE)
    # `last_dispatch` makes owners alternate where shares tie, as on a farm with a single slot.
    return (rank[0], share.vcpu, share.last_dispatch, rank)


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
    return blocks


def update_queue_position(state: SchedulerState, step: Step) -> None:
    """Bring the step's place in the queue into line with its state."""
    has_ended = step.status.is_terminal or step.job.status.is_terminal
    is_placeable = bool(step.waiting) and not (has_ended or queue_blocks(step))
    rank = _rank(step) if is_placeable else None
    if rank != step.queued_rank:
        if step.queued_rank is not None:
            _leave_lane(state, step)
        step.queued_rank = rank
        if rank is not None:
            lanes = open_step_class(state, step.requirements).lanes
            insort(lanes.setdefault(step.job.owner, []), step, key=_queued_rank)
            mark_dirty_for(state, step)
    while len(step.held_workers) > (len(step.waiting) if is_placeable else 0):
        worker = next(reversed(step.held_workers))
        release_hold(worker)
        mark_dirty(state, worker)


def mark_dirty_for(state: SchedulerState, step: Step) -> None:
    """Have each worker that may fit the step look at the queue again."""
    if step.queued_rank is not None:
        state.dirty_classes.update(state.step_classes[step.requirements].worker_classes)


def mark_pools_dirty(state: SchedulerState, pool_names: Iterable[str]) -> None:
    for name in pool_names:
        for step_class in state.pool_uses[name].step_classes:
            state.dirty_classes.update(step_class.worker_classes)


def mark_all_dirty(state: SchedulerState) -> None:
    state.dirty_classes.update(dict.fromkeys(state.worker_classes.values()))


def mark_dirty(state: SchedulerState, worker: Worker) -> None:
    """Have placement look at the worker again, since its room or its availability has changed."""
    open_members, candidates = worker.worker_class.open_members, worker.worker_class.candidates
    if worker.takes_work and not (worker.stray_attempt_ids or worker.usage.is_full(worker.offer)):
        open_members[worker] = candidates[worker] = None
        state.dirty_workers[worker] = None
    else:
        open_members.pop(worker, None)
        candidates.pop(worker, None)


def hold(worker: Worker, step: Step) -> None:
    worker.held_for = step
    step.held_workers[worker] = None


def release_hold(worker: Worker) -> None:
    if worker.held_for is not None:
        del worker.held_for.held_workers[worker]
        worker.held_for = None


def _rank(step: Step) -> Rank:
    job = step.job
    return ((-job.queue_priority, -job.options.priority), job.created_at, job.id, step.order)


def _queued_rank(step: Step) -> Rank:
    assert step.queued_rank is not None
    return step.queued_rank


def _leave_lane(state: SchedulerState, step: Step) -> None:
    step_class = state.step_classes[step.requirements]
    mark_pools_dirty(state, step_class.pool_seats)  # seats may have been held for it
    lane = step_class.lanes[step.job.owner]
    del lane[bisect_left(lane, _queued_rank(step), key=_queued_rank)]
    if not lane:
        del step_class.lanes[step.job.owner]
    if not step_class.lanes:
        close_step_class(state, step_class)
