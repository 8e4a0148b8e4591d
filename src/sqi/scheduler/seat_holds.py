"""Keeping seats free for a step that would otherwise never get any.

A host that keeps refilling never gives its seat up, and single seats never add up to several. So
seats for one task are held for a step that has none running, against steps of lower priority, and
against those behind it that want fewer seats.
"""

from sqi.model.catalog import UsagePool
from sqi.model.states import PoolCounting
from sqi.scheduler.classes import available_workers, has_amounts
from sqi.scheduler.ordering import turn_of
from sqi.scheduler.pools import further_seats, seats_in_use
from sqi.scheduler.queues import full_group
from sqi.scheduler.state import Farm, Step, StepClass, Worker


def seats_held_for(farm: Farm, step: Step, worker: Worker) -> Step | None:
    """The step whose seats this one would use up by starting on that worker."""
    own_class = farm.step_classes[step.requirements]
    for name, seats in own_class.pool_seats.items():
        pool = farm.catalog.named(UsagePool, name)
        if pool is None:
            continue
        in_use = seats_in_use(farm, pool) + further_seats(farm, pool, seats, worker.id)
        for rival_class in farm.pool_uses[name].step_classes:
            wanted = rival_class.pool_seats[name]
            if rival_class is own_class or in_use + wanted <= pool.max_concurrent:
                continue
            if not rival_class.worker_classes or _can_share(pool, rival_class, worker, seats):
                continue
            for rival in (lane[0] for lane in rival_class.lanes.values()):
                is_larger = wanted > seats and turn_of(farm, rival) < turn_of(farm, step)
                is_ahead = is_larger or rival.job.urgency > step.job.urgency
                if is_ahead and not rival.running and _could_start(farm, rival_class):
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


def _could_start(farm: Farm, step_class: StepClass) -> bool:
    return (
        not full_group(farm, step_class.requirements)
        and all(
            (pool := farm.catalog.named(UsagePool, name)) and seats <= pool.max_concurrent
            for name, seats in step_class.pool_seats.items()
        )
        and any(available_workers(farm, step_class.requirements))
    )
