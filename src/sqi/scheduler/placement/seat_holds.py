"""Keeping seats free for a step that would otherwise never get any.

A host that keeps refilling never gives its seat up, and single seats never add up to several. So
seats for one task are held for a step that has none running, against steps of lower priority, and
against those behind it that want fewer seats.
"""

from sqi.model.catalog import UsagePool
from sqi.model.states import PoolCounting
from sqi.scheduler.entities import Step, StepClass, Worker
from sqi.scheduler.placement.classes import has_amounts, lanes_of
from sqi.scheduler.placement.index import (
    dispatch_key,
    file_lanes,
    first_lane,
    lanes_above,
    lanes_of_group,
)
from sqi.scheduler.placement.lanes import is_at_limit
from sqi.scheduler.placement.paths import workers_for
from sqi.scheduler.placement.pools import further_seats, seats_in_use
from sqi.scheduler.placement.queues import full_group
from sqi.scheduler.placement.traits import SEATS
from sqi.scheduler.state import SchedulerState


def seats_held_for(state: SchedulerState, step: Step, worker: Worker) -> Step | None:
    """The step whose reserved seats this one would take by starting on that worker."""
    own_class = state.step_classes[step.requirements]
    for name in own_class.pool_seats:
        pool = state.catalog.named(UsagePool, name)
        has_rivals = len(state.pool_uses[name].step_classes) > 1
        if pool and has_rivals and (rival := _first_rival(state, pool, step, worker)):
            return rival
    return None


def _first_rival(state: SchedulerState, pool: UsagePool, step: Step, worker: Worker) -> Step | None:
    index, own_class = state.lane_index, state.step_classes[step.requirements]
    measure, seats = (SEATS, pool.unique_name), own_class.pool_seats[pool.unique_name]
    in_use = seats_in_use(state, pool) + further_seats(state, pool, seats, worker.id)
    file_lanes(state)
    bits = lanes_above(index, measure, pool.max_concurrent - in_use)
    if not (bits := bits & index.standing_bits & ~own_class.lane_bits):
        return None
    own_key = dispatch_key(state, step)
    bits &= lanes_above(index, measure, seats) | index.by_priority.below(own_key[0])
    bits &= ~lanes_above(index, measure, pool.max_concurrent)
    while bits:
        lane = first_lane(state, bits)
        rival, rival_class = lane.steps[0], lane.step_class
        if dispatch_key(state, rival) > own_key:
            break
        bits ^= lane.bit
        if not rival_class.worker_classes:
            bits &= lanes_of(state.worker_classes.values())
        elif group := full_group(state, rival_class.requirements):
            bits &= ~lanes_of_group(index, group)
        elif not rival.running:
            is_allowed = lane.choice.allows(worker.profile.name)
            can_share = is_allowed and _can_share(pool, rival_class, worker, seats)
            if not can_share and _could_start(state, rival):
                return rival
    return None


def _can_share(pool: UsagePool, rival_class: StepClass, worker: Worker, seats: int) -> bool:
    return (
        pool.counted_per == PoolCounting.HOST
        and rival_class.pool_seats[pool.unique_name] <= seats
        and worker.is_available_for(rival_class.requirements)
        and worker.worker_class in rival_class.worker_classes
        and has_amounts(rival_class.requirements, worker.offer)
    )


def _could_start(state: SchedulerState, step: Step) -> bool:
    step_class = state.step_classes[step.requirements]
    return (
        not is_at_limit(step.job)
        and all(
            (pool := state.catalog.named(UsagePool, name)) and seats <= pool.max_concurrent
            for name, seats in step_class.pool_seats.items()
        )
        and any(workers_for(state, step))
    )
