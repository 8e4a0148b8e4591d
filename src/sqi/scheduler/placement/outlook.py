"""What placement would do with a slot that is still in use."""

from sqi.model.matching.capacity import Usage
from sqi.model.matching.requirements import VCPU
from sqi.scheduler.entities import Attempt, Step
from sqi.scheduler.placement.index import dispatch_key
from sqi.scheduler.placement.pools import count_seats, uncount_seats
from sqi.scheduler.placement.queues import count_running, full_group
from sqi.scheduler.placement.search import choose, first_key
from sqi.scheduler.placement.turns import by_urgency
from sqi.scheduler.state import SchedulerState


def step_after(state: SchedulerState, attempt: Attempt, now: float) -> Step | None:
    """The step that its worker would get if the attempt ended now. The farm stays as it is.

    None also if the worker would be held for a larger step, or if the attempt's seats or its place
    under a cap may be owed to a more urgent step on another worker.
    """
    worker, job = state.workers[attempt.worker_id], attempt.step.job
    is_limited = attempt.allotment.pool_seats or full_group(state, job)
    usage, share = worker.usage, state.share_to_change(job.owner)
    vcpu = share.vcpu
    worker.usage = Usage.of(it.allotment for it in worker.attempts.values() if it is not attempt)
    share.vcpu = round(vcpu - attempt.allotment.reserved[VCPU], 6)
    count_running(state, job, -1)
    uncount_seats(state, attempt)
    work, ahead = choose(state, worker, now) or (None, None)
    if work and is_limited and _is_outranked(state, work[0]):
        work = None
    count_seats(state, attempt)
    count_running(state, job, 1)
    worker.usage, state.share_to_change(job.owner).vcpu = usage, vcpu
    return work[0] if work and ahead is None else None


def _is_outranked(state: SchedulerState, step: Step) -> bool:
    worker_classes = by_urgency(state, state.worker_classes.values())
    key = first_key(state, worker_classes[0]) if worker_classes else None
    return key is not None and key < dispatch_key(state, step)
