"""Why a step that could run does not run yet. The cheap reasons come first."""

from collections.abc import Iterable, Iterator

from sqi.formatting import counted, some_of
from sqi.model.catalog import UsagePool
from sqi.model.matching.capacity import pool_seats
from sqi.model.matching.requirements import Requirements
from sqi.model.matching.wording import duration
from sqi.model.states import JobStatus, StepStatus
from sqi.scheduler.explain.reasons import Reason
from sqi.scheduler.placement.ordering import dispatch_key
from sqi.scheduler.placement.placement import first_task_for
from sqi.scheduler.placement.pools import has_seats_in, seats_in_use
from sqi.scheduler.placement.queues import describe_groups, full_group
from sqi.scheduler.placement.seat_holds import seats_held_for
from sqi.scheduler.state import SchedulerState, Step, Worker


def unusable_pools(state: SchedulerState, requirements: Requirements) -> Iterator[Reason]:
    for name, seats in pool_seats(requirements).items():
        pool = state.catalog.named(UsagePool, name)
        command = f"`sqi pools set {name} --seats N`"
        if pool is None:
            message = f"the usage pool {name} is not defined; an admin can define it with {command}"
            yield Reason("undefined_pool", message, needs_action=True)
        elif seats > pool.max_concurrent:
            message = (
                f"a task needs {seats} seats of the usage pool {name}, which has "
                f"{pool.max_concurrent}; ask for fewer, or enlarge it with {command}"
            )
            yield Reason("small_pool", message, needs_action=True)


def own_delays(state: SchedulerState, step: Step, now: float) -> Iterator[Reason]:
    """What keeps the step itself out of the queue."""
    job = step.job
    if job.park_reason:
        fix = "mend the cause, then `sqi resume` it"
        yield Reason("parked", f"the job is paused, as {job.park_reason}; {fix}", needs_action=True)
    elif job.status == JobStatus.PAUSED:
        yield Reason("paused", "the job is paused")
    if job.is_queue_paused:
        yield Reason("queue_paused", f"{describe_groups(state, job)} is paused")
    if job.awaiting:
        awaited = filter(None, map(state.jobs.get, job.awaiting))
        jobs = some_of([f"{other.name} ({other.id[:8]})" for other in awaited])
        yield Reason("job_dependency", f"it waits for job {jobs} to complete")
    if step.status == StepStatus.PENDING:
        before = (job.steps[order] for order in step.depends_on)
        unfinished = [it.name for it in before if it.status != StepStatus.COMPLETED]
        yield Reason("dependency", f"it waits for step {some_of(unfinished)} to complete")
    if (backoff := step.backoff) and not backoff.is_over:
        left = duration(backoff.began_at + backoff.length_s - now)
        yield Reason("deferred", f"it tries again in {left}, at no cost, after: {backoff.cause}")
    elif step.delayed:
        left = duration(min(step.retry_states[index].retry_at for index in step.delayed) - now)
        tasks = counted(len(step.delayed), "task")
        yield Reason("retry_delay", f"{tasks} that failed will be tried again, the first in {left}")


def absent_workers(
    requirements: Requirements, fitting: list[Worker], now: float
) -> Iterator[Reason]:
    offline, stopping, disabled = [], [], []
    for worker in fitting:
        if worker.disabled:
            disabled.append(worker)
        elif worker.connection is None:
            offline.append(worker)
        elif worker.draining:
            stopping.append(worker)
    if offline:
        yield Reason("offline", f"offline, but would fit: {_named(offline)}")
    if stopping:
        yield Reason("stopping", f"about to stop, but would fit: {_named(stopping)}")
    if disabled:
        fix = "`sqi workers enable` puts them back"
        yield Reason("disabled", f"disabled, but would fit: {_named(disabled)}; {fix}")
    kept = [(it, found) for it in fitting if (found := it.quarantine_for(requirements))]
    if kept:
        first = min((quarantine for _, quarantine in kept), key=lambda it: it.until)
        yield Reason(
            "quarantined",
            f"quarantined for {duration(first.until - now)} more, after failing tasks that then "
            f"succeeded elsewhere ({first.last_failure}): {_named(it for it, _ in kept)}; "
            "`sqi workers release` ends that",
        )


def queue_delays(
    state: SchedulerState, step: Step, available: list[Worker], now: float
) -> Iterator[Reason]:
    """What stands between a step in the queue and the workers that would take it."""
    if group := full_group(state, step.job):
        cap = counted(group.max_concurrent_tasks, "task")
        yield Reason("limit", f"{group.noun} {group.name} has reached its cap of {cap} at a time")
        return
    for name, seats in pool_seats(step.requirements).items():
        pool = state.catalog.named(UsagePool, name)
        if pool is None or seats > pool.max_concurrent:
            return
        seated = [it for it in available if has_seats_in(state, name, seats, it.id)]
        if len(seated) < len(available):
            used = f"{seats_in_use(state, pool)} of {counted(pool.max_concurrent, 'seat')} in use"
            yield Reason(
                "pool", f"the usage pool {name} has {used}, counted per {pool.counted_per}"
            )
        available = seated
    if pool_seats(step.requirements):
        rivals = {worker: seats_held_for(state, step, worker) for worker in available}
        if jobs := sorted({rival.job.name for rival in rivals.values() if rival}):
            yield Reason("seats_held", f"seats of its pool are held for {some_of(jobs)}")
        available = [worker for worker, rival in rivals.items() if rival is None]
    if step.held_workers:
        held = _named(step.held_workers)
        yield Reason("held", f"held for it, and taking no other work until there is room: {held}")
    busy: list[Worker] = []
    held_for_others: list[Worker] = []
    passed_over = []
    for worker in available:
        if (
            not (step.retry_states or step.streaks)
            or first_task_for(state, step, worker, now) is not None
        ):
            is_held = worker.held_for not in (None, step)
            (held_for_others if is_held else busy).append(worker)
        else:
            passed_over.append(worker)
    if busy:
        yield Reason("busy", f"fitting, but busy{_scarce(step, busy[0])}: {_named(busy)}")
    if held_for_others:
        jobs = sorted({it.held_for.job.name for it in held_for_others if it.held_for})
        message = f"held for a larger task of {some_of(jobs)}: {_named(held_for_others)}"
        yield Reason("held_for_other", message)
    if passed_over:
        message = f"it has failed on {_named(passed_over)}, and so tries another worker first"
        yield Reason("other_worker_first", message)
    if available:
        yield from _work_ahead(state, step)


def _work_ahead(state: SchedulerState, step: Step) -> Iterator[Reason]:
    own_key = dispatch_key(state, step)
    worker_classes = state.step_classes[step.requirements].worker_classes
    rivals = {rival: None for it in worker_classes for rival in it.step_classes}
    queued = [other for rival in rivals for lane in rival.lanes.values() for other in lane]
    sharing = {
        it.job.owner for it in queued if it.job.effective_priority == step.job.effective_priority
    }
    ahead = [
        other
        for other in queued
        if other.job.effective_priority > step.job.effective_priority
        or (other.job.owner == step.job.owner and dispatch_key(state, other) < own_key)
    ]
    if ahead:
        tasks = counted(sum(len(other.waiting) for other in ahead), "task")
        jobs = some_of([job.name for job in dict.fromkeys(other.job for other in ahead)])
        yield Reason("work_ahead", f"ahead in the queue: {tasks} of {jobs}")
    if others := sorted(sharing - {step.job.owner}):
        yield Reason("fair_share", f"at this priority it shares the farm with {some_of(others)}")


def _scarce(step: Step, worker: Worker) -> str:
    """What is used up, where that is not the obvious."""
    if worker.usage.is_full(worker.offer):
        return ""
    used_up = [
        need.name
        for need in step.requirements.amounts
        if need.name in worker.usage.reserved
        and not worker.usage.has_room(worker.offer, need.name, need.minimum)
    ]
    return f" (too little {' and '.join(used_up)} is free)" if used_up else ""


def _named(workers: Iterable[Worker]) -> str:
    return some_of(sorted(worker.profile.name for worker in workers))
