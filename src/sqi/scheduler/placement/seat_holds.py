"""Keeping seats free for a step that would otherwise never get any.

A host that keeps refilling never gives its seat up, and single seats never add up to several. So
seats for one task are held for a step that has none running, against steps of lower priority, and
against those behind it that want fewer seats.
"""

from sqi.model.catalog import UsagePool
from sqi.model.states import PoolCounting
from sqi.scheduler.entities import Step, StepClass, Worker
from sqi.scheduler.placement.classes import has_amounts
from sqi.scheduler.placement.lanes import is_at_limit
from sqi.scheduler.placement.ordering import dispatch_key
from sqi.scheduler.placement.paths import workers_for
from sqi.scheduler.placement.pools import further_seats, seats_in_use
from sqi.scheduler.placement.queues import full_group
from sqi.scheduler.state import SchedulerState


def seats_held_for(state: SchedulerState, step: Step, worker: Worker) -> Step | None:
    """The step whose reserved seats this one would take by starting on that worker."""
    own_class = state.step_classes[step.requirements]
    for name, seats in own_class.pool_seats.items():
        pool = state.catalog.named(UsagePool, name)
        if pool is None:
            continue
        in_use = seats_in_use(state, pool) + further_seats(state, pool, seats, worker.id)
        for rival_class in state.pool_uses[name].step_classes:
            wanted = rival_class.pool_seats[name]
            if rival_class is own_class or in_use + wanted <= pool.max_concurrent:
                continue
            if not rival_class.worker_classes:
                continue
            can_share = _can_share(pool, rival_class, worker, seats)
            groups = (
                it
                for it in rival_class.groups.values()
                if not (can_share and it.choice.allows(worker.profile.name))
            )
            for rival in (lane[0] for group in groups for lane in group.lanes.values()):
                is_larger = wanted > seats and dispatch_key(state, rival) < dispatch_key(
                    state, step
                )
                is_ahead = is_larger or rival.job.effective_priority > step.job.effective_priority
                if is_ahead and not rival.running and _could_start(state, rival):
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
        not full_group(state, step_class.requirements)
        and not is_at_limit(step.job)
        and all(
            (pool := state.catalog.named(UsagePool, name)) and seats <= pool.max_concurrent
            for name, seats in step_class.pool_seats.items()
        )
        and any(workers_for(state, step))
    )
