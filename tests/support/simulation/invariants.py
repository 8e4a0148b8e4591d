"""What must hold of a farm after every batch, worked out again from first principles."""

from itertools import pairwise
from operator import attrgetter

from sqi.model.catalog import FarmRecord, Queue, StorageLocation, UsagePool
from sqi.model.matching.matching import find_mismatches
from sqi.model.paths import find_unmapped, rules_for
from sqi.model.states import Approval, JobStatus, StepStatus
from sqi.scheduler.explain.steps import explain_step
from sqi.scheduler.lifecycle.failures import retry_policy
from sqi.scheduler.placement.scouts import scouts_of
from tests.support.simulation.limit_audit import allows


def check_invariants(state, now):
    check_safety(state)
    check_after_batch(state, now)


def check_after_batch(state, now):
    for job in state.jobs.values():
        if not job.status.is_terminal:
            assert not any(state.jobs[it].status.is_terminal for it in job.awaiting)
        for step in job.steps:
            check_waits_are_bounded(state, step, now)
    for worker in state.workers.values():
        for quarantine in worker.quarantines:
            assert quarantine.until <= now + state.policy.quarantine_s + 1e-3, "a wait has grown"
        check_not_idle_without_reason(state, worker, now)


def check_safety(state, moved_ids=()):
    """What holds even between the events of a batch. Moved attempts began in another queue."""
    for job in state.jobs.values():
        for step in job.steps:
            check_no_task_is_lost(state, step)
        ended = all(not step.unended_count for step in job.steps)
        assert job.status.is_terminal == ended
        for running, cap in caps_over(state, job, moved_ids):
            assert running <= cap, "a queue or farm has passed its cap"
    for worker in state.workers.values():
        check_not_oversubscribed(worker.offer, [it.allotment for it in worker.attempts.values()])
        for leader in worker.attempts.values():
            check_followers(leader)
    check_pools(state)


def check_followers(leader):
    for before, held in pairwise([leader, *leader.followers]):
        assert held.follows_id == before.id
        assert held.step.running[held.task_index] is held
        assert (held.step, held.allotment) == (before.step, before.allotment)
        assert held.revision == before.revision


def check_no_task_is_lost(state, step):
    # A task that is being stopped may be in one of these already.
    left = [step.canceled, step.retired, step.skipped, step.blocked]
    running = [
        index
        for index, attempt in step.running.items()
        if not (attempt.stopping and any(index in place for place in left))
    ]
    places = [step.succeeded, step.failed, step.canceled, step.retired]
    places += [step.waiting, step.delayed, step.blocked]
    runs = [run for place in places if place for run in place.runs()]
    runs += [range(index, index + 1) for index in running]
    runs.sort(key=attrgetter("start"))
    starts, stops = [run.start for run in runs], [run.stop for run in runs]
    assert [*starts, step.task_count] == [0, *stops], "a task is in no place, or in two"
    for attempt in step.running.values():
        running = state.workers[attempt.worker_id].attempts
        if attempt.is_held:
            assert any(attempt in it.followers for it in running.values()), "it follows nothing"
        else:
            assert running[attempt.id] is attempt
        assert attempt.outcome is None
    if step.delayed:
        timed = {task for _, task in state.timers}
        assert all(step.task_key(index) in timed for index in step.delayed)
    if step.status == StepStatus.PENDING:
        assert not any(step.job.steps[order].status.is_terminal for order in unmet(step))


def check_waits_are_bounded(state, step, now):
    if step.backoff:
        assert step.backoff.ends_at <= now + step.backoff.length_s + 1e-3, "a wait has grown"
    for retry in step.retry_states.values():
        delay_s = retry_policy(state, step.job).retry_delay_s
        assert retry.retry_at <= now + delay_s + 1e-3, "a wait has grown"
    if step.backoff_count >= state.policy.max_backoffs and not step.status.is_terminal:
        assert step.job.status == JobStatus.PAUSED, "a step is deferred without end"


def unmet(step):
    whole = set(step.depends_on) - {link.step_order for link in step.frame_links}
    return [it for it in whole if step.job.steps[it].status != StepStatus.COMPLETED]


def check_not_oversubscribed(offer, allotments):
    for name in {name for it in allotments for name in it.reserved}:
        total = sum(it.reserved.get(name, 0) for it in allotments)
        assert total <= offer.amounts[name] + 1e-6, f"{name} is oversubscribed"
    for gpu_id in {gpu_id for it in allotments for gpu_id in it.gpu_ids}:
        shares = (it.gpu_share for it in allotments if gpu_id in it.gpu_ids)
        assert sum(shares) <= 1 + 1e-6, "a GPU is oversubscribed"


def seats_by_worker(state, pool):
    combine = max if pool.counted_per == "host" else sum
    return {
        worker.id: combine(
            [0, *(it.allotment.pool_seats.get(pool.name, 0) for it in worker.attempts.values())]
        )
        for worker in state.workers.values()
        if worker.attempts
    }


def check_pools(state):
    for pool in state.catalog.all(UsagePool):
        in_use = sum(seats_by_worker(state, pool).values())
        assert in_use <= pool.max_concurrent, f"the pool {pool.name} is oversubscribed"


def caps_over(state, job, moved_ids=()):
    """How many attempts run in the job's queue and farm, each with its cap."""
    for kind, field in ((Queue, "queue_id"), (FarmRecord, "farm_id")):
        group = state.catalog.find(kind, getattr(job, field))
        if group and group.max_concurrent_tasks:
            attempts = (it for worker in state.workers.values() for it in worker.attempts.values())
            running = [it.step.job for it in attempts if it.id not in moved_ids]
            yield sum(getattr(it, field) == group.id for it in running), group.max_concurrent_tasks


def serves(worker, job):
    profile = worker.profile
    farms = ("", job.farm_id, job.farm_id.removesuffix("-id"))
    return profile.farm_id.lower() in farms and profile.queue_id in ("", job.queue_id)


def is_chosen(worker, job):
    return allows(job.options, worker.profile.name)


def workers_of(job):
    return {attempt.worker_id for step in job.steps for attempt in step.running.values()}


def queued_steps(state):
    return (step for job in state.jobs.values() for step in job.steps if step.queued_rank)


def is_starved_of(rival, need, step):
    wanted = rival.requirements.minimum(need.name)
    is_ahead = rival.job.options.priority > step.job.options.priority or wanted > need.minimum
    return wanted and is_ahead and not rival.running


def grounds_to_idle(state, step, worker, now):
    """The kinds of reason that would truly keep this idle, fitting worker from the step."""
    if step.job.status == JobStatus.PAUSED:
        parked = "approval" if step.job.approval == Approval.AWAITED else "parked"
        yield parked if step.job.park_reason else "paused"
    options = step.job.options
    if not is_chosen(worker, step.job):
        yield from ("ruled_out", "none_allowed")
    if options.max_workers and len(workers_of(step.job)) >= options.max_workers:
        yield "worker_limit"
    is_holding = options.hold and step.job.approval != Approval.GIVEN
    scouts = scouts_of(step) if is_holding else None
    startable = step.waiting if scouts is None else scouts & step.waiting
    if not startable:
        yield "scouting"
    if step.job.awaiting:
        yield "job_dependency"
    queue = state.catalog.find(Queue, step.job.queue_id)
    if queue and queue.paused:
        yield "queue_paused"
    if any(running >= cap for running, cap in caps_over(state, step.job)):
        yield "limit"
    if unmet(step):
        yield "dependency"
    if step.job.paths and worker.known_place:
        rules = rules_for(state.catalog.all(StorageLocation), worker.known_place)
        if find_unmapped(step.job.paths, rules, worker.known_place.form):
            yield "unmapped_path"
    if step.backoff and now < step.backoff.ends_at:
        yield "deferred"
    if any(it.kind == step.requirements.attributes and it.until > now for it in worker.quarantines):
        yield "quarantined"
    for need in step.requirements.amounts:
        if (name := need.name.removeprefix("amount.worker.usagepool.")) != need.name:
            pool = state.catalog.named(UsagePool, name)
            if pool is None:
                yield "undefined_pool"
            elif sum(seats_by_worker(state, pool).values()) + need.minimum > pool.max_concurrent:
                yield "small_pool" if need.minimum > pool.max_concurrent else "pool"
            elif any(is_starved_of(other, need, step) for other in queued_steps(state)):
                yield "seats_held"
    retries = (step.retry_states[it] for it in startable if it in step.retry_states)
    exhausted_mb = [it.exhausted_memory_mb for it in retries]
    is_too_small = any(it and worker.memory_mb < 1.2 * it for it in exhausted_mb)
    if is_too_small and len(exhausted_mb) == len(startable):
        yield from ("out_of_memory", "needs_more_memory")
    has_failed_each = all(
        index in step.retry_states and worker.id in step.retry_states[index].failed_on
        for index in startable
    )
    others = (it for it in state.workers.values() if it is not worker and it.takes_work)
    others = (it for it in others if is_chosen(it, step.job))
    if worker.ends_at and (
        step.unfinished_runs_s or worker.ends_at < now + 2 * step.seconds_per_task
    ):
        yield "allocations_end"
    if worker.closes_at and worker.closes_at < now + step.seconds_per_task:
        others = list(others)
        if any(it.closes_at is None or it.closes_at > worker.closes_at for it in others):
            yield "hours_end"
    if (has_failed_each or worker.id in step.streaks) and any(
        not find_mismatches(step.requirements, it.offer) for it in others
    ):
        yield "other_worker_first"


def check_not_idle_without_reason(state, worker, now):
    if worker.attempts or not worker.takes_work or worker.stray_attempt_ids:
        return
    for job in state.jobs.values():
        for step in job.steps:
            fits = serves(worker, job) and not find_mismatches(step.requirements, worker.offer)
            if step.waiting and fits:
                stated = {reason.kind for reason in explain_step(state, step, now)}
                true = set(grounds_to_idle(state, step, worker, now))
                assert stated & true, (worker.id, job.id, stated, true)
