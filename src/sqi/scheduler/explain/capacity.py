"""How much of the farm a step could have at once, were it the only work."""

import math
from typing import NamedTuple

from sqi.model.catalog import UsagePool
from sqi.model.matching.capacity import Usage, allot, pool_seats
from sqi.model.matching.requirements import VCPU, Requirements
from sqi.model.states import PoolCounting
from sqi.scheduler.entities import Job, Worker
from sqi.scheduler.explain.choice import allowed_workers
from sqi.scheduler.placement.queues import groups_of
from sqi.scheduler.state import SchedulerState


class Capacity(NamedTuple):
    worker_count: int
    task_count: int
    vcpu_per_task: float


def capacity_for(state: SchedulerState, job: Job, requirements: Requirements) -> Capacity:
    """Workers that are away count only if all are. With no room at all, one task is assumed."""
    allowed = allowed_workers(state, requirements, job.choice)
    workers = [it for it in allowed if it.is_available_for(requirements)] or allowed
    sizes = [(*it.offer.amounts.items(), it.offer.gpus) for it in workers]
    samples = dict(zip(sizes, workers, strict=True))  # a large farm has few sizes of machine
    room_by_size = {size: _room(worker, requirements) for size, worker in samples.items()}
    rooms = sorted((room_by_size[size] for size in sizes), reverse=True)
    rooms = rooms[: job.options.max_workers or None]
    most_tasks = [
        it.max_concurrent_tasks for it in groups_of(state, job) if it.max_concurrent_tasks
    ]
    for name, seats in pool_seats(requirements).items():
        if pool := state.catalog.named(UsagePool, name):
            if pool.counted_per == PoolCounting.HOST:
                rooms = rooms[: pool.max_concurrent // seats]
            else:
                most_tasks.append(pool.max_concurrent // seats)
    room = sum(count for count, _ in rooms)
    if not room:
        return Capacity(1, 1, requirements.minimum(VCPU) or 1.0)
    task_count = max(1, min([room, *most_tasks]))
    vcpu = sum(count * each for count, each in rooms) / room
    return Capacity(min(len(rooms), task_count), task_count, vcpu)


def _room(worker: Worker, requirements: Requirements) -> tuple[int, float]:
    """How many such tasks fit on the idle worker, and the vCPUs of each."""
    allotment = allot(requirements, worker.offer, Usage())
    assert allotment is not None
    shares = (worker.offer.amounts[name] / it for name, it in allotment.reserved.items() if it)
    return max(1, math.floor(round(min(shares, default=1), 6))), allotment.reserved[VCPU]
