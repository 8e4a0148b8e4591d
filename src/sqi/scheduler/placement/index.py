"""Finding the most urgent of any set of lanes, in a time that hardly depends on their number.

Each lane has a bit, and a set of lanes is an integer. Three trees narrow a set down to one lane:
by priority, by the owner's share, and by rank.
"""

from collections.abc import Hashable, Iterator

from sqi.model.bit_order import BitOrder
from sqi.model.catalog import Queue, WorkGroup
from sqi.scheduler.entities import Lane, Priority, Rank, Step
from sqi.scheduler.placement.traits import FARM, QUEUE, measures_of, traits_of
from sqi.scheduler.state import LaneIndex, OwnerShare, SchedulerState

DispatchKey = tuple[Priority, float, int, Rank]  # the lowest goes first

FEW = 3  # lanes or classes, which are quicker to compare than to look up
_MOST_UNFILED = 64  # so that no one assignment pays for a whole queue

_NO_SHARE = OwnerShare()


def queued_rank(step: Step) -> Rank:
    assert step.queued_rank is not None
    return step.queued_rank


def dispatch_key(state: SchedulerState, step: Step) -> DispatchKey:
    rank = queued_rank(step)
    share = state.shares.get(step.job.owner, _NO_SHARE)
    # `last_dispatch` makes owners alternate where shares tie, as on a farm with a single slot.
    return (rank[0], share.vcpu, share.last_dispatch, rank)


def add_lane(index: LaneIndex, lane: Lane) -> None:
    lane.bit = ~index.open_bits & (index.open_bits + 1)  # the lowest that is free
    index.open_bits |= lane.bit
    index.lanes[lane.bit.bit_length()] = lane


def remove_lane(index: LaneIndex, lane: Lane) -> None:
    del index.lanes[lane.bit.bit_length()]
    index.open_bits ^= lane.bit
    index.unfiled.pop(lane, None)
    if lane in index.filed_ranks:
        _toggle_rank(index, lane, index.filed_ranks.pop(lane))
        _toggle_lane(index, lane, _NO_SHARE)


def note_lane_changed(state: SchedulerState, lane: Lane) -> None:
    index, bit = state.lane_index, lane.bit
    if bool(lane.steps) != bool(index.standing_bits & bit):
        index.standing_bits ^= bit
    if bool(lane.at_limit) != bool(index.aside_bits & bit):
        index.aside_bits ^= bit
    index.served_bits &= ~bit
    index.unfiled[lane] = None
    if len(index.unfiled) > _MOST_UNFILED and lane.steps:
        file_lanes(state)


def file_lanes(state: SchedulerState) -> None:
    index = state.lane_index
    for lane in index.unfiled:
        if lane not in index.filed_ranks:
            _toggle_lane(index, lane, state.shares.get(lane.owner, _NO_SHARE))
        rank = lane.steps[0].queued_rank if lane.steps else None
        if rank != (filed_rank := index.filed_ranks.get(lane)):
            _toggle_rank(index, lane, filed_rank)
            _toggle_rank(index, lane, rank)
        index.filed_ranks[lane] = rank
    index.unfiled.clear()


def lanes_in(index: LaneIndex, bits: int) -> Iterator[Lane]:
    while bits:
        lane = index.lanes[bits.bit_length()]
        bits ^= lane.bit
        yield lane


def any_lane(state: SchedulerState, bits: int) -> Lane:
    """Mostly one of the newest. As after `first_lane`, a large set has been filed."""
    if state.lane_index.unfiled and bits.bit_count() > FEW:
        file_lanes(state)
    return state.lane_index.lanes[bits.bit_length()]


def first_lane(state: SchedulerState, bits: int) -> Lane:
    """Of lanes in which steps stand, the one whose first step goes first."""
    index, count = state.lane_index, bits.bit_count()
    if count == 1:
        return index.lanes[bits.bit_length()]
    if count <= FEW:
        return min(lanes_in(index, bits), key=lambda lane: dispatch_key(state, lane.steps[0]))
    if index.unfiled:
        file_lanes(state)
    bits = index.by_priority.first_of(bits)
    if len(index.filed_owners) > 1 and bits.bit_count() > 1:
        _sort_owners(state)
        bits = index.by_share.first_of(bits)
    if bits.bit_count() > 1:
        bits = index.by_rank.first_of(bits)
    return index.lanes[bits.bit_length()]


def lanes_above(index: LaneIndex, measure: Hashable, value: float) -> int:
    """Only those that have been filed."""
    order = index.by_measure.get(measure)
    return order.above(value) if order else 0


def lanes_of_group(index: LaneIndex, group: WorkGroup) -> int:
    """Only those that have been filed."""
    return index.by_trait.get((QUEUE if isinstance(group, Queue) else FARM, group.id), 0)


def _sort_owners(state: SchedulerState) -> None:
    index = state.lane_index
    for owner in state.moved_owners:
        if filed := index.filed_owners.get(owner):
            share, (filed_key, bits) = state.shares[owner], filed
            if (key := (share.vcpu, share.last_dispatch)) != filed_key:
                index.by_share.toggle(filed_key, bits)
                index.by_share.toggle(key, bits)
                index.filed_owners[owner] = key, bits
    state.moved_owners.clear()


def _toggle_rank(index: LaneIndex, lane: Lane, rank: Rank | None) -> None:
    if rank is not None:
        index.by_priority.toggle(rank[0], lane.bit)
        index.by_rank.toggle(rank, lane.bit)


def _toggle_lane(index: LaneIndex, lane: Lane, share: OwnerShare) -> None:
    """File what never changes about the lane, or take it out. The share is for a new owner."""
    bit = lane.bit
    key, bits = index.filed_owners.pop(lane.owner, ((share.vcpu, share.last_dispatch), 0))
    index.by_share.toggle(key, bit)
    if bits != bit:
        index.filed_owners[lane.owner] = key, bits ^ bit
    for trait in traits_of(lane.step_class):
        if bits := index.by_trait.pop(trait, 0) ^ bit:
            index.by_trait[trait] = bits
    for measure, value in measures_of(lane.step_class):
        order = index.by_measure.pop(measure, None) or BitOrder()
        order.toggle(value, bit)
        if order.bits:
            index.by_measure[measure] = order
