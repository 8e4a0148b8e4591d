"""Counting the seats of usage pools."""

from collections.abc import Mapping

from sqi.model.catalog import UsagePool
from sqi.model.states import PoolCounting
from sqi.scheduler.entities import Attempt
from sqi.scheduler.placement.ordering import mark_pools_dirty
from sqi.scheduler.state import PoolUse, SchedulerState


def seats_in_use(state: SchedulerState, pool: UsagePool) -> int:
    use = state.pool_uses.get(pool.unique_name)
    if use is None:
        return 0
    return use.counted_per_host if pool.counted_per == PoolCounting.HOST else use.counted_per_task


def has_seats(state: SchedulerState, wanted: Mapping[str, int], worker_id: str | None) -> bool:
    """Whether the pools have seats for a task on that worker, or on any if it is None."""
    return not wanted or all(
        has_seats_in(state, name, seats, worker_id) for name, seats in wanted.items()
    )


def has_seats_in(state: SchedulerState, name: str, seats: int, worker_id: str | None) -> bool:
    pool = state.catalog.named(UsagePool, name)
    if pool is None:
        return False
    in_use = seats_in_use(state, pool) + further_seats(state, pool, seats, worker_id)
    return in_use <= pool.max_concurrent


def further_seats(state: SchedulerState, pool: UsagePool, seats: int, worker_id: str | None) -> int:
    """How many more of the pool's seats would be in use, were such a task to start."""
    if pool.counted_per == PoolCounting.HOST and (use := state.pool_uses.get(pool.unique_name)):
        holders = use.seats_by_worker if worker_id is None else [worker_id]
        most_held = 0
        for holder in holders:
            most_held = max(most_held, *use.seats_by_worker.get(holder, [0]))
            if most_held >= seats:
                return 0
        seats -= most_held
    return seats


def take_seats(state: SchedulerState, attempt: Attempt) -> None:
    if pool_names := attempt.allotment.pool_seats:
        count_seats(state, attempt)
        mark_pools_dirty(state, pool_names)  # they may have been held for this task


def free_seats(state: SchedulerState, attempt: Attempt) -> None:
    if pool_names := attempt.allotment.pool_seats:
        uncount_seats(state, attempt)
        mark_pools_dirty(state, pool_names)


def count_seats(state: SchedulerState, attempt: Attempt) -> None:
    for name, seats in attempt.allotment.pool_seats.items():
        use = state.pool_uses.setdefault(name, PoolUse())
        held = use.seats_by_worker.setdefault(attempt.worker_id, [])
        use.counted_per_task += seats
        use.counted_per_host += max(0, seats - max(held, default=0))
        held.append(seats)


def uncount_seats(state: SchedulerState, attempt: Attempt) -> None:
    for name, seats in attempt.allotment.pool_seats.items():
        use = state.pool_uses[name]
        held = use.seats_by_worker[attempt.worker_id]
        held.remove(seats)
        use.counted_per_task -= seats
        use.counted_per_host -= max(0, seats - max(held, default=0))
        if not held:
            del use.seats_by_worker[attempt.worker_id]
