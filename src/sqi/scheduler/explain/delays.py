"""Why a step that some worker fits does not run yet. The cheap reasons come first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import assert_never

from sqi.model.catalog import UsagePool
from sqi.model.matching.capacity import pool_seats
from sqi.model.matching.requirements import Requirements
from sqi.model.states import Approval, StepStatus
from sqi.scheduler.entities import Absence, Job, Step, Worker
from sqi.scheduler.explain import reasons
from sqi.scheduler.explain.names import job_names, queue_name, worker_names
from sqi.scheduler.explain.reasons import Reason, Sample
from sqi.scheduler.explain.scouts import awaited_approval
from sqi.scheduler.explain.workstations import unavailable_workers
from sqi.scheduler.graph.frame_ties import whole_dependencies
from sqi.scheduler.placement import checks
from sqi.scheduler.placement.classes import lanes_of
from sqi.scheduler.placement.index import dispatch_key
from sqi.scheduler.placement.lanes import steps_for
from sqi.scheduler.placement.ordering import QueueBlock, queue_blocks
from sqi.scheduler.placement.pools import seats_in_use
from sqi.scheduler.placement.scouts import startable_count
from sqi.scheduler.placement.turns import NEWCOMER
from sqi.scheduler.state import SchedulerState


def unusable_pools(
    state: SchedulerState, requirements: Requirements
) -> Iterator[reasons.UndefinedPool | reasons.SmallPool]:
    for name, seats in pool_seats(requirements).items():
        pool = state.catalog.named(UsagePool, name)
        if pool is None:
            yield reasons.UndefinedPool(name)
        elif seats > pool.max_concurrent:
            yield reasons.SmallPool(name, seats, pool.max_concurrent)


def own_delays(state: SchedulerState, step: Step, now: float) -> Iterator[Reason]:
    """What keeps the step, or some of its tasks, out of the queue."""
    blocks = queue_blocks(step)
    for block in blocks:
        if reason := _explain_queue_block(state, step, block, now):
            yield reason
    if step.delayed and QueueBlock.BACKOFF not in blocks:
        first_at = min(step.retry_states[index].retry_at for index in step.delayed)
        yield reasons.RetryDelay(len(step.delayed), first_at - now)


def absent_workers(
    requirements: Requirements, fitting: list[Worker], now: float
) -> Iterator[Reason]:
    by_absence: dict[Absence | None, list[Worker]] = defaultdict(list)
    for worker in fitting:
        by_absence[worker.absence].append(worker)
    for absence in Absence:
        if absent := by_absence[absence]:
            yield from _explain_absence(absence, absent, now)
    if quarantines := {it: found for it in fitting if (found := it.quarantine_for(requirements))}:
        first = min(quarantines.values(), key=attrgetter("until"))
        yield reasons.Quarantined(worker_names(quarantines), first.until - now, first.last_failure)


def reached_limits(state: SchedulerState, step: Step) -> Iterator[Reason]:
    """For a step in the queue: the cap or pool that would stop it on a new worker."""
    step_class = state.step_classes[step.requirements]
    match checks.check_limits(state, step_class, NEWCOMER):
        case checks.AtCap(group):
            yield reasons.CapReached(group.noun, group.name, group.max_concurrent_tasks)
        case checks.NoSeat(name) if pool := state.catalog.named(UsagePool, name):
            in_use = seats_in_use(state, pool)
            yield reasons.PoolFull(name, in_use, pool.max_concurrent, pool.counted_per)


def queue_delays(
    state: SchedulerState, step: Step, available: list[Worker], now: float
) -> Iterator[Reason]:
    """Run placement's checks on each available worker, and group the workers by the outcome."""
    step_class = state.step_classes[step.requirements]
    full_pools: set[str] = set()
    seat_rivals: list[Job] = []
    busy: list[Worker] = []
    held_for_others: dict[Worker, Job] = {}
    failed_there: list[Worker] = []
    closing: list[Worker] = []
    ending: list[Worker] = []
    for worker in available:
        limit = checks.check_limits(state, step_class, worker.id)
        match block := limit or checks.check_step(state, step, worker, now):
            case None if worker.held_for is not None and worker.held_for is not step:
                held_for_others[worker] = worker.held_for.job
            case None:
                busy.append(worker)
            case checks.AtCap(group):
                yield reasons.CapReached(group.noun, group.name, group.max_concurrent_tasks)
                return
            case checks.NoSeat(pool_name):
                full_pools.add(pool_name)
            case checks.AtWorkerLimit():
                pass  # `worker_limit` says so, also while no other worker is available
            case checks.CannotMap():
                pass  # `unmapped_paths` says so, also of workers that are not available
            case checks.TooLittleMemory():
                pass  # `memory_delays` or `lacking_memory` says so, also of a step that is paused
            case checks.SeatsHeld(job):
                seat_rivals.append(job)
            case checks.FailedThere():
                failed_there.append(worker)
            case checks.TooLittleTime():
                closing.append(worker)
            case checks.AllocationEnds():
                ending.append(worker)
            case _:
                assert_never(block)
    for name, seats in step_class.pool_seats.items():
        pool = state.catalog.named(UsagePool, name)
        if pool is None or seats > pool.max_concurrent:
            return  # `unusable_pools` has said so
        if name in full_pools:
            in_use = seats_in_use(state, pool)
            yield reasons.PoolFull(name, in_use, pool.max_concurrent, pool.counted_per)
    if seat_rivals:
        yield reasons.SeatsHeldForOther(_by_name(seat_rivals))
    if step.held_workers:
        yield reasons.Held(worker_names(step.held_workers))
    if busy:
        yield reasons.Busy(worker_names(busy), _used_up(step, busy[0]))
    if held_for_others:
        jobs = _by_name(held_for_others.values())
        yield reasons.HeldForOther(worker_names(held_for_others), jobs)
    if failed_there:
        has_failed = bool(step.streaks) or any(it.failures for it in step.retry_states.values())
        yield reasons.OtherWorkerFirst(worker_names(failed_there), has_failed)
    if closing:
        yield reasons.HoursEnd(
            worker_names(closing), step.seconds_per_task * (step.chunk_size or 1)
        )
    if ending:
        yield reasons.AllocationsEnd(worker_names(ending))
    if busy or held_for_others or failed_there:
        yield from _work_ahead(state, step, [*busy, *held_for_others, *failed_there])


def _explain_absence(absence: Absence, absent: list[Worker], now: float) -> Iterator[Reason]:
    workers = worker_names(absent)
    match absence:
        case Absence.OFFLINE:
            yield reasons.Offline(workers)
        case Absence.STOPPING:
            yield reasons.Stopping(workers)
        case Absence.DISABLED:
            yield reasons.Disabled(workers)
        case Absence.PROBLEM:
            first = min(absent, key=attrgetter("profile.name"))
            yield reasons.WorkerProblem(workers, first.problem or "")
        case Absence.UNAVAILABLE:
            yield from unavailable_workers(absent, now)


def _explain_queue_block(
    state: SchedulerState, step: Step, block: QueueBlock, now: float
) -> Reason | None:
    job = step.job
    match block:
        case QueueBlock.JOB_PAUSED:
            if job.approval is Approval.AWAITED:
                return awaited_approval(job)
            if job.park_reason:
                return reasons.Parked(job.park_reason, job.failed_attempts)
            return reasons.Paused()
        case QueueBlock.QUEUE_PAUSED:
            return reasons.QueuePaused(queue_name(state, job))
        case QueueBlock.JOB_DEPENDENCY:
            return reasons.AwaitsJobs(job_names(filter(None, map(state.jobs.get, job.awaiting))))
        case QueueBlock.STEP_DEPENDENCY:
            before = (job.steps[order] for order in whole_dependencies(step))
            unfinished = [it.name for it in before if it.status != StepStatus.COMPLETED]
            # If there is none, all its tasks await frames, and `frame_delays` says so.
            return reasons.AwaitsSteps(Sample.of(unfinished)) if unfinished else None
        case QueueBlock.BACKOFF:
            backoff = step.backoff
            assert backoff is not None
            return reasons.Deferred(backoff.ends_at - now, backoff.cause)
        case QueueBlock.SCOUTING:
            return None  # `scouting` says so, also while the step is queued for its scouts


def _work_ahead(state: SchedulerState, step: Step, workers: list[Worker]) -> Iterator[Reason]:
    """Of the work that may go to these workers."""
    job, own_key = step.job, dispatch_key(state, step)
    worker_classes = state.step_classes[step.requirements].worker_classes
    queued = list(steps_for(state, lanes_of(worker_classes), workers))
    sharing = {it.job.owner for it in queued if it.job.effective_priority == job.effective_priority}
    ahead = [
        other
        for other in queued
        if other.job.effective_priority > job.effective_priority
        or (other.job.owner == job.owner and dispatch_key(state, other) < own_key)
    ]
    if ahead:
        ahead.sort(key=lambda other: dispatch_key(state, other))
        task_count = sum(map(startable_count, ahead))
        yield reasons.WorkAhead(task_count, job_names(other.job for other in ahead))
    if others := sorted(sharing - {job.owner}):
        yield reasons.FairShare(Sample.of(others))


def _by_name(jobs: Iterable[Job]) -> Sample[reasons.JobName]:
    """The jobs, keeping one for each name."""
    return job_names(sorted({job.name: job for job in jobs}.values(), key=attrgetter("name")))


def _used_up(step: Step, worker: Worker) -> tuple[str, ...]:
    if worker.usage.is_full(worker.offer):
        return ()
    return tuple(
        need.name
        for need in step.requirements.amounts
        if need.name in worker.usage.reserved
        and not need.is_measured
        and not worker.usage.has_room(worker.offer, need.name, need.minimum)
    )
