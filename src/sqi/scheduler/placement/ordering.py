"""The queue: who goes first, and which workers should look at it again.

Higher priority goes first, the queue's before the job's. At equal priority the owner with the
smallest share of the farm goes first, and one owner's jobs go in the order of submission.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable

from sqi.model.states import JobStatus, StepStatus
from sqi.scheduler.placement.classes import close_step_class, open_step_class
from sqi.scheduler.state import OwnerShare, Priority, Rank, SchedulerState, Step, Worker

DispatchKey = tuple[Priority, float, int, Rank]  # the lowest goes first

_NO_SHARE = OwnerShare()


def dispatch_key(state: SchedulerState, step: Step) -> DispatchKey:
    rank = _rank(step)
    share = state.shares.get(step.job.owner, _NO_SHARE)
    # `last_dispatch` makes owners alternate where shares tie, as on a farm with a single slot.
    return (rank[0], share.vcpu, share.last_dispatch, rank)


def update_queue_position(state: SchedulerState, step: Step) -> None:
    """Bring the step's place in the queue into line with its state."""
    is_placeable = (
        bool(step.waiting)
        and step.status in (StepStatus.READY, StepStatus.RUNNING)
        and step.job.status in (JobStatus.PENDING, JobStatus.RUNNING)
        and not step.job.is_queue_paused
        and (step.backoff is None or step.backoff.is_over)
    )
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
    """Note that the worker's room, or its willingness, has changed."""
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
    return ((-job.queue_priority, -job.priority), job.created_at, job.id, step.order)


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
