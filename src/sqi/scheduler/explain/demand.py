"""What waiting work asks for, summed over the farm."""

from collections import defaultdict
from functools import cache, partial

from msgspec import Struct
from msgspec.structs import replace

from sqi.model.matching import requirements as names
from sqi.model.matching.capacity import pool_seats
from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.requirements import AmountNeed, Need, Requirements
from sqi.model.worker_patterns import ANY_WORKER, WorkerChoice
from sqi.scheduler.entities import Step
from sqi.scheduler.explain.choice import is_served
from sqi.scheduler.explain.delays import unusable_pools
from sqi.scheduler.explain.memory import need_above, stranded_tasks
from sqi.scheduler.explain.names import queue_name
from sqi.scheduler.explain.paths import is_unmapped_everywhere
from sqi.scheduler.explain.reasons import QueueName
from sqi.scheduler.explain.survey import survey_workers
from sqi.scheduler.placement.checks import check_limits
from sqi.scheduler.placement.classes import fitting_workers
from sqi.scheduler.placement.ordering import QueueBlock, queue_blocks
from sqi.scheduler.placement.scouts import startable_count
from sqi.scheduler.state import SchedulerState


class Shortage(Struct, frozen=True):
    """Needs that no worker meets together. Without any, it is a worker of any kind."""

    needs: tuple[Need, ...]
    submitted_to: QueueName | None = None  # set where some workers serve only other queues
    choice: WorkerChoice = ANY_WORKER  # set where it rules out every worker that meets the needs


def unmet_demand(state: SchedulerState) -> dict[Shortage, dict[Step, int]]:
    """The steps that wait on each thing that the farm lacks, and on no person or other work.

    Each comes with the number of its tasks that do.
    """

    @cache
    def is_offered(need: Need) -> bool:
        alone = Requirements((), (need,)) if isinstance(need, AmountNeed) else Requirements((need,))
        offers = (worker_class.ceiling for worker_class in state.worker_classes.values())
        return any(not find_mismatches(alone, offer) for offer in offers)

    @cache
    def shortages(requirements: Requirements, choice: WorkerChoice) -> list[Shortage]:
        seats = pool_seats(requirements)
        of_pools = [
            Shortage((AmountNeed(names.POOL_PREFIX + it.pool, float(seats[it.pool])),))
            for it in unusable_pools(state, requirements)
        ]
        if is_served(state, requirements, choice):
            return of_pools
        needs = [need for need in requirements.needs if not names.pool_name(need.name)]
        if any(fitting_workers(state, requirements)):
            return [Shortage(tuple(map(_without_maximum, needs)), choice=choice), *of_pools]
        if unmet := [Shortage((_without_maximum(need),)) for need in needs if not is_offered(need)]:
            return unmet + of_pools
        survey = survey_workers(state, requirements)
        together = tuple(_without_maximum(need) for need in needs if survey.ruled_out[need])
        where = queue_name(state, requirements) if survey.other_queue_workers else None
        return [Shortage(together, where), *of_pools]

    steps_by_shortage: dict[Shortage, dict[Step, int]] = defaultdict(dict)
    for job in state.jobs.values():
        for step in job.steps:
            if (step.waiting or step.delayed) and set(queue_blocks(step)) <= {QueueBlock.BACKOFF}:
                for shortage in shortages(step.requirements, job.choice):
                    steps_by_shortage[shortage][step] = _waiting_count(step)
                stranded = step.retry_states and stranded_tasks(state, step)
                if stranded and is_served(state, step.requirements, job.choice):
                    need = need_above(max(stranded.values()))
                    steps_by_shortage[Shortage((need,))][step] = len(stranded)
    return steps_by_shortage


def queued_demand(state: SchedulerState) -> dict[Requirements, dict[Step, int]]:
    """The steps in the queue that a worker or fleet fits, and that more workers would help."""
    demand, is_allowed = {}, partial(is_served, state)
    for requirements, step_class in state.step_classes.items():
        may_fit = step_class.worker_classes or state.fleets
        if may_fit and not check_limits(state, step_class, None):
            lanes = (it for it in step_class.lanes.values() if is_allowed(requirements, it.choice))
            queued = (step for lane in lanes for step in lane.steps)
            mapped = (it for it in queued if not is_unmapped_everywhere(state, it))
            counts = ((it, _waiting_count(it) - len(stranded_tasks(state, it))) for it in mapped)
            if steps := {step: count for step, count in counts if count > 0}:
                demand[requirements] = steps
    return demand


def _waiting_count(step: Step) -> int:
    """Of the tasks that wait for nothing but a worker."""
    return startable_count(step) + len(step.delayed)


def _without_maximum(need: Need) -> Need:
    """A maximum excludes no worker, so steps that differ only in it lack the same thing."""
    return replace(need, maximum=None) if isinstance(need, AmountNeed) else need
