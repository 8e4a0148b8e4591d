"""Why a step waits, found by the same matcher and checks that place it.

Reasons are generated lazily, the most useful first, so that a list of jobs pays only for one.
"""

from collections.abc import Iterator
from itertools import chain

from sqi.model.matching.capacity import pool_seats
from sqi.model.matching.requirements import Requirements
from sqi.model.states import Approval, JobStatus, StepStatus, Verdict
from sqi.model.worker_patterns import ANY_WORKER, WorkerChoice
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.explain import choice as choices
from sqi.scheduler.explain import delays
from sqi.scheduler.explain.fleets import fleet_delays, fleet_obstacles, unfit_fleets
from sqi.scheduler.explain.frames import frame_delays
from sqi.scheduler.explain.memory import (
    lacking_memory,
    large_enough,
    memory_delays,
    stranded_tasks,
    with_more_memory,
)
from sqi.scheduler.explain.overdue import slow_tasks, timed_out_tasks
from sqi.scheduler.explain.paths import is_unmapped_everywhere, unmapped_paths
from sqi.scheduler.explain.reasons import Reason
from sqi.scheduler.explain.scouts import awaited_approval, scouting
from sqi.scheduler.explain.unmatched import explain_unmatched
from sqi.scheduler.placement.classes import fitting_workers
from sqi.scheduler.placement.lanes import is_at_limit
from sqi.scheduler.placement.scouts import is_held_back
from sqi.scheduler.state import SchedulerState

# Steps that are equal in this fit the same workers.
Fit = tuple[Requirements, WorkerChoice]


def fit_of(step: Step) -> Fit:
    return step.requirements, step.job.choice


def fit_of_task(step: Step, task_index: int) -> Fit:
    """One that has run out of memory needs more than its step."""
    retry = step.retry_states.get(task_index)
    if retry is None or not retry.exhausted_memory_mb:
        return fit_of(step)
    return with_more_memory(step.requirements, retry.exhausted_memory_mb), step.job.choice


def fit_of_waiting(state: SchedulerState, step: Step) -> Fit:
    """The step's, or the least that would help if all that wait lack a worker with more memory."""
    if not (step.retry_states and _is_stranded(state, step)):
        return fit_of(step)
    had_mb = min(stranded_tasks(state, step).values())
    return with_more_memory(step.requirements, had_mb), step.job.choice


def verdict_of(
    state: SchedulerState, step: Step, known: dict[Fit, Verdict] | None = None
) -> Verdict:
    """`known` lets several steps share the work of looking at every worker."""
    if not _waits(step):
        return Verdict.NONE
    if step.retry_states and _is_stranded(state, step):
        return Verdict.UNMATCHED
    known, fit = {} if known is None else known, fit_of(step)
    if fit not in known:
        known[fit] = verdict_for(state, *fit)
    return known[fit]


def verdict_for(state: SchedulerState, requirements: Requirements, choice: WorkerChoice) -> Verdict:
    is_met = choices.is_served(state, requirements, choice)
    return Verdict.QUEUED if is_met else Verdict.UNMATCHED


def obstacles(
    state: SchedulerState, requirements: Requirements, choice: WorkerChoice, now: float
) -> Iterator[Reason]:
    """The reasons that only a change to the job or the farm can end."""
    if not choices.is_served(state, requirements, choice):
        of_fleets = list(unfit_fleets(state, requirements, choice, now))
        if any(fitting_workers(state, requirements)):
            yield choices.none_allowed(state, requirements, choice)
        elif state.workers or not of_fleets:
            yield from explain_unmatched(state, requirements)
        yield from of_fleets
    yield from delays.unusable_pools(state, requirements)


def explain_requirements(
    state: SchedulerState,
    requirements: Requirements,
    now: float,
    choice: WorkerChoice = ANY_WORKER,
) -> Iterator[Reason]:
    """What a step would meet, were it submitted."""
    yield from obstacles(state, requirements, choice, now)
    allowed = choices.allowed_workers(state, requirements, choice)
    if not any(it.is_available_for(requirements) for it in allowed):
        yield from fleet_delays(state, requirements, choice, now)
    yield from delays.absent_workers(requirements, allowed, now)
    yield from choices.unknown_workers(state, choice)


def explain_step(state: SchedulerState, step: Step, now: float) -> Iterator[Reason]:
    """A step of which no task waits has reasons too, if those that run take too long."""
    if _waits(step):
        yield from _explain_wait(state, step, now)
    else:
        yield from timed_out_tasks(step)
    yield from slow_tasks(state, step, now)
    is_chosen = step.unended_count and step.job.choice is not ANY_WORKER
    if is_chosen and verdict_of(state, step) is not Verdict.UNMATCHED:
        yield from choices.unknown_workers(state, step.job.choice)


def headline(
    state: SchedulerState, job: Job, now: float, known: dict[Fit, Reason | None] | None = None
) -> Reason | None:
    """The one reason to show in a list. A job that runs has none for merely awaiting its turn.

    `known` lets the jobs of one list share the work of looking at every worker.
    """
    known = {} if known is None else known
    waiting = list(filter(_waits, job.steps))
    for step in (it for it in waiting if it.retry_states):
        for lack in lacking_memory(state, step):
            return lack
    for requirements in dict.fromkeys(step.requirements for step in waiting):
        for reason in obstacles(state, requirements, job.choice, now):
            return reason
    for step in waiting if job.paths else ():
        if is_unmapped_everywhere(state, step):
            return unmapped_paths(state, step)[0]
    if any(step.running for step in job.steps):
        return next(_explain_running_job(state, job, waiting, now), None)
    for step in sorted(waiting, key=_is_behind_other_steps):
        memo, fit = known if _is_only_queued(state, step) else {}, fit_of(step)
        if fit not in memo:
            memo[fit] = next(explain_step(state, step, now), None)
        if first := memo[fit]:
            return first
    return None


def _waits(step: Step) -> bool:
    return bool(step.waiting or step.delayed or step.blocked)


def _is_stranded(state: SchedulerState, step: Step) -> bool:
    return len(stranded_tasks(state, step)) >= len(step.waiting) + len(step.delayed) > 0


def _explain_wait(state: SchedulerState, step: Step, now: float) -> Iterator[Reason]:
    requirements, choice = fit_of(step)
    yield from lacking_memory(state, step)
    yield from obstacles(state, requirements, choice, now)
    if choice is not ANY_WORKER and verdict_of(state, step) is Verdict.UNMATCHED:
        yield from choices.unknown_workers(state, choice)  # the likely cause
    if is_unmapped := is_unmapped_everywhere(state, step):
        yield from unmapped_paths(state, step)
    is_queued = step.queued_rank is not None
    if not (is_paused := step.job.status is JobStatus.PAUSED):
        yield from timed_out_tasks(step)
    yield from delays.own_delays(state, step, now)
    if is_paused:
        yield from timed_out_tasks(step)
    frames = list(frame_delays(step)) if step.blocked else []
    yield from (it for it in frames if it.needs_action)
    held_back = chain((it for it in frames if not it.needs_action), scouting([step]))
    if not is_queued:
        yield from held_back
    allowed = large_enough(step, choices.allowed_workers(state, requirements, choice))
    if is_queued:
        yield from choices.worker_limit(state, step.job)
        if available := [it for it in allowed if it.is_available_for(requirements)]:
            yield from delays.queue_delays(state, step, available, now)
        yield from _explain_fleets(state, step, now, has_worker=bool(available))
    yield from delays.absent_workers(requirements, allowed, now)
    yield from memory_delays(state, step)
    if not is_unmapped:
        yield from unmapped_paths(state, step)
    yield from choices.ruled_out(state, requirements, choice)
    if is_queued:
        yield from held_back


def _explain_fleets(
    state: SchedulerState, step: Step, now: float, *, has_worker: bool
) -> Iterator[Reason]:
    if not (of_fleets := list(fleet_delays(state, *fit_of_waiting(state, step), now, step))):
        return
    if limits := list(delays.reached_limits(state, step)):
        yield from () if has_worker else limits  # `queue_delays` has said so
    elif not is_at_limit(step.job):
        yield from of_fleets


def _explain_running_job(
    state: SchedulerState, job: Job, waiting: list[Step], now: float
) -> Iterator[Reason]:
    for step in (it for it in waiting if it.blocked):
        yield from (it for it in frame_delays(step) if it.needs_action)
    for step in job.steps:
        yield from slow_tasks(state, step, now)
    for step in (it for it in job.steps if it.retry_states):
        yield from timed_out_tasks(step)
    if job.approval is Approval.AWAITED:
        yield awaited_approval(job)
    yield from scouting(job.steps)
    if any(step.queued_rank is not None for step in waiting):
        yield from choices.worker_limit(state, job)


def _is_behind_other_steps(step: Step) -> tuple[bool, bool]:
    is_idle = not step.delayed and (not step.waiting or is_held_back(step))
    return step.status == StepStatus.PENDING and not step.blocked, is_idle


def _is_only_queued(state: SchedulerState, step: Step) -> bool:
    """Whether the step only waits for its turn, like all such steps that fit the same workers."""
    has_history = step.retry_states or step.streaks or step.held_workers or step.backoff
    if step.queued_rank is None or has_history or step.blocked or pool_seats(step.requirements):
        return False
    return not (unmapped_paths(state, step) or any(fleet_obstacles(state, step)))
