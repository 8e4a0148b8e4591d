"""The work that more workers would help, and what each fleet has already, for its controller."""

import math
from collections import Counter
from collections.abc import Iterator

from sqi.model.catalog import Queue, UsagePool
from sqi.model.fleets import demand
from sqi.model.matching.capacity import pool_seats
from sqi.model.ranges import IndexSet
from sqi.model.states import PoolCounting
from sqi.model.worker_patterns import ANY_WORKER
from sqi.scheduler.entities import Fleet, Step, Worker
from sqi.scheduler.explain.fleets import is_too_short, workers_of
from sqi.scheduler.explain.memory import with_more_memory
from sqi.scheduler.placement.allocations import MARGIN, needed_s
from sqi.scheduler.placement.fleets import fitting_fleets, slot_count
from sqi.scheduler.placement.ordering import queue_blocks
from sqi.scheduler.placement.paths import unmapped_at
from sqi.scheduler.placement.pools import seats_in_use
from sqi.scheduler.placement.queues import groups_of
from sqi.scheduler.placement.scouts import startable_count
from sqi.scheduler.state import SchedulerState

_TIME_STEP_S = 5  # idle workers whose time left differs by less are told together


def fleet_demand(state: SchedulerState, now: float) -> demand.FleetDemand:
    supplies = [_supply(it, workers_of(state, it), now) for it in state.fleets.values()]
    found = demand.FleetDemand(fleets=supplies, work=[], limits={})
    jobs = (it for it in state.jobs.values() if not it.status.is_terminal)
    for job in sorted(
        jobs, key=lambda it: (-it.queue_priority, -it.options.priority, it.created_at)
    ):
        for step in job.steps:
            if step.waiting and not queue_blocks(step):
                _add_step(state, step, found)
    return found


def _supply(fleet: Fleet, workers: dict[int, Worker], now: float) -> demand.FleetSupply:
    idle = Counter(
        math.inf if it.ends_at is None else (it.ends_at - now) // _TIME_STEP_S * _TIME_STEP_S
        for number, it in workers.items()
        if not (it.attempts or it.quarantines) and it.takes_work and number >= fleet.current_from
    )
    return demand.FleetSupply(
        name=fleet.name,
        launch_prefix=fleet.launch_prefix,
        digest=fleet.digest,
        is_controlled=fleet.is_controlled(now),
        is_learned=fleet.profile is not None,
        next_number=fleet.next_number,
        current_from=fleet.current_from,
        start_seconds=fleet.start_s,
        failure_count=fleet.failure_count,
        retry_in_seconds=max(0.0, fleet.retry_at - now),
        probing_from=fleet.probing_from,
        awaited=[
            demand.AwaitedLaunches(numbers=str(numbers), age_seconds=max(0.0, now - it.made_at))
            for it in fleet.batches
            if (numbers := IndexSet(fleet.awaited.runs_in(it.numbers)))
        ],
        known=str(known := IndexSet.of(*workers)),
        connected=str(
            known - IndexSet.of(*(n for n, it in workers.items() if it.connection is None))
        ),
        idle=[
            demand.IdleWorkers(count=count, seconds_left=None if left_s == math.inf else left_s)
            for left_s, count in sorted(idle.items())
        ],
    )


def _add_step(state: SchedulerState, step: Step, found: demand.FleetDemand) -> None:
    job, running_count = step.job, step.running_count
    for (had_mb, least_s), task_count in _kinds_of_task(step).items():
        requirements = with_more_memory(step.requirements, had_mb) if had_mb else step.requirements
        slots = {
            it.name: slot_count(it, requirements)
            for it in fitting_fleets(state, requirements, job.choice)
            if not is_too_short(it, least_s) and not unmapped_at(state, job, it.known_place)
        }
        if not slots:
            found.unfit_task_count += task_count
            continue
        uses = {}
        for key, amount, limit in _limits(state, step):
            uses[key], found.limits[key] = amount, limit
        is_usual = not had_mb and least_s == needed_s(step)
        chunk_size = (step.chunk_size or step.chunking.first_count) if step.chunking else 1
        work = demand.WaitingWork(
            job_id=job.id,
            job_name=job.name,
            step=step.name,
            task_count=task_count,
            chunk_size=chunk_size if is_usual else 1,
            running_count=running_count if is_usual else 0,
            task_seconds=step.seconds_per_task if is_usual else 0,
            needed_seconds=MARGIN * least_s,
            takes_any_worker=job.choice is ANY_WORKER,
            slots=slots,
            uses=uses,
        )
        found.work.append(work)


def _kinds_of_task(step: Step) -> Counter[tuple[int, float]]:
    """By the memory that has proved too little for them, and the time that they need."""
    left = startable_count(step)
    kinds: Counter[tuple[int, float]] = Counter()
    exhausted = step.exhausted_tasks() if step.retry_states else {}
    for index in exhausted.keys() | step.unfinished_runs_s.keys():
        if left and index in step.waiting:
            kinds[exhausted.get(index, 0), needed_s(step, index)] += 1
            left -= 1
    if left:
        kinds[0, needed_s(step)] += left
    return kinds


def _limits(state: SchedulerState, step: Step) -> Iterator[tuple[str, int, demand.Limit]]:
    job = step.job
    for name, seats in pool_seats(step.requirements).items():
        pool = state.catalog.named(UsagePool, name)
        limit = demand.Limit(
            name=f"the seats of pool {name}",
            left=max(0, pool.max_concurrent - seats_in_use(state, pool)) if pool else 0,
            counts_workers=bool(pool and pool.counted_per == PoolCounting.HOST),
        )
        yield f"pool/{name}", seats, limit
    for group in groups_of(state, job):
        if cap := group.max_concurrent_tasks:
            running = state.running_by_queue if isinstance(group, Queue) else state.running_by_farm
            left = max(0, cap - running[group.id])
            limit = demand.Limit(name=f"the cap of {group.noun} {group.name}", left=left)
            yield f"{group.noun}/{group.id}", 1, limit
    if most := job.options.max_workers:
        left = max(0, most - len(job.attempts_by_worker))
        limit = demand.Limit(name="the job's --max-workers", left=left, counts_workers=True)
        yield f"job/{job.id}", 1, limit
