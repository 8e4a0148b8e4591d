"""Who holds the seats of a usage pool, and who waits for one."""

from collections import defaultdict

from sqi.model.catalog import UsagePool
from sqi.model.matching.capacity import pool_seats
from sqi.model.states import PoolCounting
from sqi.protocol.catalog import SeatHolder
from sqi.scheduler.entities import Job
from sqi.scheduler.state import PoolUse, SchedulerState


def seat_holders(state: SchedulerState, pool: UsagePool) -> list[SeatHolder]:
    name = pool.unique_name
    held: dict[Job, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for worker_id in state.pool_uses.get(name, PoolUse()).seats_by_worker:
        for attempt in state.workers[worker_id].attempts.values():
            if seats := attempt.allotment.pool_seats.get(name):
                held[attempt.step.job][worker_id].append(seats)
    is_shared = pool.counted_per == PoolCounting.HOST
    holders = [
        SeatHolder(
            job_id=job.id,
            job_name=job.name,
            owner=job.owner,
            seats=sum(max(it) if is_shared else sum(it) for it in by_worker.values()),
            task_count=sum(map(len, by_worker.values())),
            workers={it: state.workers[it].profile.name for it in by_worker},
        )
        for job, by_worker in held.items()
    ]
    return sorted(holders, key=lambda it: (-it.seats, it.job_name, it.job_id))


def count_waiting_jobs(state: SchedulerState, pool: UsagePool) -> int:
    step_classes = state.pool_uses.get(pool.unique_name, PoolUse()).step_classes
    return len({step.job for it in step_classes for step in it.steps})


def count_needing_jobs(state: SchedulerState, pool_name: str) -> int:
    """Also those that are paused or blocked, or need a seat only for a later step."""
    return sum(
        any(
            (step.waiting or step.delayed) and pool_name in pool_seats(step.requirements)
            for step in job.steps
        )
        for job in state.jobs.values()
        if not job.status.is_terminal
    )
