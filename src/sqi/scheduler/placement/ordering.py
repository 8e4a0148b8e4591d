"""The queue: who goes first, and which workers should look at it again.

Higher priority goes first, the queue's before the job's. At equal priority the owner with the
smallest share of the farm goes first, and one owner's jobs go in the order of submission. Within
a job, the steps that have scouts waiting go first.
"""

from collections.abc import Iterable
from enum import Enum, auto

from sqi.model.states import JobStatus, StepStatus
from sqi.scheduler.entities import Priority, Rank, Step, Worker
from sqi.scheduler.placement import lanes
from sqi.scheduler.placement.classes import close_step_class, open_step_class
from sqi.scheduler.placement.scouts import has_waiting_scout, is_held_back, startable_count
from sqi.scheduler.state import OwnerShare, SchedulerState

DispatchKey = tuple[Priority, float, int, Rank]  # the lowest goes first

_NO_SHARE = OwnerShare()


class QueueBlock(Enum):
    JOB_PAUSED = auto()
    QUEUE_PAUSED = auto()
    JOB_DEPENDENCY = auto()
    STEP_DEPENDENCY = auto()
    BACKOFF = auto()
    SCOUTING = auto()


def dispatch_key(state: SchedulerState, step: Step) -> DispatchKey:
    rank = lanes.queued_rank(step)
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
            lanes.join_group(open_step_class(state, step.requirements), step)
            mark_dirty_for(state, step)
            if state.held_attempts:
                state.newly_queued[step] = None
    elif rank is not None and step.job.options.max_workers:
        _follow_worker_limit(state, step)
    if step.held_workers:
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


def is_ranked_for_scouts(step: Step) -> bool:
    """Of a queued step: whether it has a scout waiting, without looking at each again."""
    return lanes.queued_rank(step)[-1] < 0


def _rank(step: Step) -> Rank:
    job, order = step.job, step.order
    if job.options.scout and has_waiting_scout(step):
        order -= len(job.steps)
    return ((-job.queue_priority, -job.options.priority), job.created_at, job.id, order)


def _follow_worker_limit(state: SchedulerState, step: Step) -> None:
    step_class = state.step_classes[step.requirements]
    group = step_class.steps[step]
    if lanes.is_at_limit(step.job) != (step in group.at_limit):
        lanes.step_out(group, step)
        lanes.step_in(group, step)
        mark_pools_dirty(state, step_class.pool_seats)  # seats may have been held for it


def _release_holds(state: SchedulerState, step: Step, kept_count: int) -> None:
    workers = list(step.held_workers)
    is_at_limit, in_use = lanes.is_at_limit(step.job), step.job.attempts_by_worker
    kept = set([it for it in workers if not is_at_limit or it.id in in_use][:kept_count])
    for worker in reversed(workers):
        if worker not in kept:
            release_hold(worker)
            mark_dirty(state, worker)


def _leave_lane(state: SchedulerState, step: Step) -> None:
    if step.queued_rank is None:
        return
    step_class = state.step_classes[step.requirements]
    mark_pools_dirty(state, step_class.pool_seats)  # seats may have been held for it
    lanes.leave_group(step_class, step)
    step.queued_rank = None
    if not step_class.steps:
        close_step_class(state, step_class)
