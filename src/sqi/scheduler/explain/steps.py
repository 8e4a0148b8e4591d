"""Why a step waits, found by the same matcher and checks that place it.

Reasons are generated lazily, the most useful first, so that a list of jobs pays only for one.
"""

from collections.abc import Iterator

from sqi.model.matching.capacity import pool_seats
from sqi.model.matching.requirements import Requirements
from sqi.model.states import StepStatus, Verdict
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.explain import delays
from sqi.scheduler.explain.paths import is_unmapped_everywhere, unmapped_paths
from sqi.scheduler.explain.reasons import Reason
from sqi.scheduler.explain.survey import survey_workers
from sqi.scheduler.explain.unmatched import explain_unmatched
from sqi.scheduler.placement.classes import fitting_workers
from sqi.scheduler.state import SchedulerState


def verdict_of(state: SchedulerState, step: Step) -> Verdict:
    if not (step.waiting or step.delayed):
        return Verdict.NONE
    return Verdict.QUEUED if any(fitting_workers(state, step.requirements)) else Verdict.UNMATCHED


def obstacles(state: SchedulerState, requirements: Requirements) -> Iterator[Reason]:
    """The reasons that only a change to the job or the farm can end."""
    if not any(fitting_workers(state, requirements)):
        yield from explain_unmatched(state, requirements)
    yield from delays.unusable_pools(state, requirements)


def explain_requirements(
    state: SchedulerState, requirements: Requirements, now: float
) -> Iterator[Reason]:
    """What a step would meet, were it submitted."""
    yield from obstacles(state, requirements)
    yield from delays.absent_workers(requirements, survey_workers(state, requirements).fitting, now)


def explain_step(state: SchedulerState, step: Step, now: float) -> Iterator[Reason]:
    if not (step.waiting or step.delayed):
        return
    yield from obstacles(state, step.requirements)
    if is_unmapped := is_unmapped_everywhere(state, step):
        yield from unmapped_paths(state, step)
    yield from delays.own_delays(state, step, now)
    fitting = survey_workers(state, step.requirements).fitting
    available = [worker for worker in fitting if worker.is_available_for(step.requirements)]
    if step.queued_rank is not None and available:
        yield from delays.queue_delays(state, step, available, now)
    yield from delays.absent_workers(step.requirements, fitting, now)
    if not is_unmapped:
        yield from unmapped_paths(state, step)


def headline(
    state: SchedulerState,
    job: Job,
    now: float,
    known: dict[Requirements, Reason | None] | None = None,
) -> Reason | None:
    """The one reason to show in a list. A job that runs has none, unless a step never can.

    `known` lets the jobs of one list share the work of looking at every worker.
    """
    known = {} if known is None else known
    waiting = [step for step in job.steps if step.waiting or step.delayed]
    for requirements in dict.fromkeys(step.requirements for step in waiting):
        for reason in obstacles(state, requirements):
            return reason
    for step in waiting if job.paths else ():
        if is_unmapped_everywhere(state, step):
            return unmapped_paths(state, step)[0]
    if not any(step.running for step in job.steps):
        for step in sorted(waiting, key=lambda step: step.status == StepStatus.PENDING):
            memo = known if _is_only_queued(state, step) else {}
            if step.requirements not in memo:
                memo[step.requirements] = next(explain_step(state, step, now), None)
            if first := memo[step.requirements]:
                return first
    return None


def _is_only_queued(state: SchedulerState, step: Step) -> bool:
    """Whether the step only waits for its turn, like all such steps with equal requirements."""
    has_history = step.retry_states or step.streaks or step.held_workers or step.backoff
    if step.queued_rank is None or has_history or pool_seats(step.requirements):
        return False
    return not unmapped_paths(state, step)
