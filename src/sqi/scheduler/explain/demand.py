"""What waiting work asks for, summed over the farm."""

from collections import defaultdict
from functools import cache

from sqi.model.catalog import UsagePool
from sqi.model.matching import requirements as names
from sqi.model.matching.capacity import pool_seats
from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.requirements import AmountNeed, Need, Requirements
from sqi.model.matching.wording import describe_need
from sqi.model.states import JobStatus
from sqi.scheduler.explain.survey import survey_workers
from sqi.scheduler.placement.classes import fitting_workers
from sqi.scheduler.placement.placement import is_within_limits
from sqi.scheduler.placement.queues import describe_groups
from sqi.scheduler.state import SchedulerState, Step


def unmet_demand(state: SchedulerState) -> dict[str, list[Step]]:
    """The steps that wait on each thing that the farm lacks, by its description."""

    @cache
    def is_offered(need: Need) -> bool:
        alone = Requirements((), (need,)) if isinstance(need, AmountNeed) else Requirements((need,))
        offers = (worker_class.ceiling for worker_class in state.worker_classes.values())
        return any(not find_mismatches(alone, offer) for offer in offers)

    @cache
    def lacks(requirements: Requirements) -> list[str]:
        found = [
            describe_need(AmountNeed(names.POOL_PREFIX + name, seats))
            for name, seats in pool_seats(requirements).items()
            if not (pool := state.catalog.named(UsagePool, name)) or pool.max_concurrent < seats
        ]
        if any(fitting_workers(state, requirements)):
            return found
        needs = [need for need in requirements.needs if not names.pool_name(need.name)]
        if unmet := [describe_need(need) for need in needs if not is_offered(need)]:
            return unmet + found
        survey = survey_workers(state, requirements)
        together = " and ".join(describe_need(need) for need in needs if survey.ruled_out[need])
        where = f" in {describe_groups(state, requirements)}" if survey.outsiders else ""
        return [(together or "any worker") + where, *found]

    steps_by_lack: dict[str, list[Step]] = defaultdict(list)
    for job in state.jobs.values():
        for step in job.steps:
            if job.status != JobStatus.PAUSED and (step.waiting or step.delayed):
                for lack in lacks(step.requirements):
                    steps_by_lack[lack].append(step)
    return steps_by_lack


def queued_demand(state: SchedulerState) -> dict[Requirements, list[Step]]:
    """The steps in the queue that a known worker fits, and that more workers would help."""
    return {
        requirements: [step for lane in step_class.lanes.values() for step in lane]
        for requirements, step_class in state.step_classes.items()
        if step_class.worker_classes
        and is_within_limits(state, step_class, None)
        and any(fitting_workers(state, requirements))
    }
