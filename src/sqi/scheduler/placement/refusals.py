"""Why a worker cannot take a step class, answered with all the lanes that it cannot take for that.

Each answer is a set of lanes, as bits, and is 0 if nothing stands in the way.
"""

from sqi.model.matching.capacity import Usage, allot
from sqi.model.matching.offer import Offer
from sqi.model.matching.requirements import GPU_MEMORY_MIB
from sqi.model.quarantine import kind_of
from sqi.scheduler.entities import Job, Step, StepClass, Worker
from sqi.scheduler.placement import traits
from sqi.scheduler.placement.checks import AtCap, LimitBlock, check_limits
from sqi.scheduler.placement.classes import has_amounts
from sqi.scheduler.placement.index import lanes_above, lanes_of_group
from sqi.scheduler.state import LaneIndex, SchedulerState

_SLACK = 1e-6  # more than `allot` allows for rounding
_UNUSED = Usage()


def barred(state: SchedulerState, step_class: StepClass, worker: Worker) -> int:
    """Whatever room the worker has."""
    index, requirements = state.lane_index, step_class.requirements
    is_known = worker.last_fit and worker.last_fit[0] is requirements
    if not (is_known or has_amounts(requirements, worker.offer)):
        return step_class.lane_bits | _larger(index, step_class, traits.OFFERED, worker.offer)
    if not worker.is_available_for(requirements):
        return step_class.lane_bits | index.by_trait.get((traits.KIND, kind_of(requirements)), 0)
    block = check_limits(state, step_class, worker.id)
    return at_limit(index, step_class, block) if block else 0


def at_limit(index: LaneIndex, step_class: StepClass, block: LimitBlock) -> int:
    if isinstance(block, AtCap):
        return step_class.lane_bits | lanes_of_group(index, block.group)
    seats = step_class.pool_seats[block.pool_name]
    return step_class.lane_bits | lanes_above(index, (traits.SEATS, block.pool_name), seats - 1)


def without_room(index: LaneIndex, step_class: StepClass, offer: Offer, usage: Usage) -> int:
    """For a class to which `allot` has given nothing."""
    bits = step_class.lane_bits
    if index.by_trait:
        bits |= _larger(index, step_class, traits.RESERVED, offer, usage)
        shape = traits.shape_of(step_class.requirements)
        alike = index.by_trait.get((traits.SHAPE, shape), 0)
        if alike & ~bits and allot(shape, offer, usage) is None:
            bits |= alike
    return bits


def behind_held_seats(state: SchedulerState, step: Step, rival: Job) -> int:
    """Seats that are held against a step are held against all behind it that want the same."""
    wanted = tuple(state.step_classes[step.requirements].pool_seats.items())
    bits = state.lane_index.by_trait.get((traits.ALL_SEATS, wanted), 0)
    for other in rival.steps:
        if other.queued_rank is not None:  # no seats are held against their own class
            bits &= ~state.step_classes[other.requirements].lane_bits
    return bits


def _larger(
    index: LaneIndex, step_class: StepClass, kind: str, offer: Offer, usage: Usage = _UNUSED
) -> int:
    """Those that want more than is free of an amount that this class wants."""
    bits = 0
    for need in step_class.requirements.amounts:
        if need.name == GPU_MEMORY_MIB:
            gpus = (it for it in offer.gpus if usage.gpu_shares.get(it.id, 0.0) < 1)
            free: float = max((it.vram_mb for it in gpus), default=0)
        else:
            free = offer.amounts.get(need.name, 0.0) - usage.reserved.get(need.name, 0.0)
        bits |= lanes_above(index, (kind, need.name), free + _SLACK)
    return bits
