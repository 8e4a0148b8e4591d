"""What a step's measured need of memory keeps it from, and tasks that have run out of it."""

from collections.abc import Iterator

from msgspec.structs import replace

from sqi.model.frames.frames import spell_frames_of
from sqi.model.matching.requirements import MEMORY_MIB, AmountNeed, Requirements
from sqi.model.ranges import IndexSet
from sqi.model.step_usage import more_than
from sqi.scheduler.entities import Step, Worker
from sqi.scheduler.explain import reasons
from sqi.scheduler.explain.choice import allowed_workers
from sqi.scheduler.explain.names import worker_names
from sqi.scheduler.placement.fleets import fitting_fleets
from sqi.scheduler.state import SchedulerState


def stranded_tasks(state: SchedulerState, step: Step) -> dict[int, int]:
    """Those of `Step.exhausted_tasks` for which no known worker or fleet has more."""
    if not (exhausted := step.exhausted_tasks()):
        return {}
    allowed = allowed_workers(state, step.requirements, step.job.choice)
    fleets = fitting_fleets(state, step.requirements, step.job.choice)
    offers = (*(it.offer for it in allowed), *(it.offer for it in fleets if it.offer))
    most_mb = max((it.amounts.get(MEMORY_MIB, 0) for it in offers), default=0)
    return {index: had_mb for index, had_mb in exhausted.items() if more_than(had_mb) > most_mb}


def large_enough(step: Step, workers: list[Worker]) -> list[Worker]:
    """Those that have the memory for one of the tasks that wait."""
    exhausted = step.exhausted_tasks()
    if not exhausted or len(exhausted) < len(step.waiting) + len(step.delayed) + len(step.blocked):
        return workers
    least_mb = more_than(min(exhausted.values()))
    return [it for it in workers if it.memory_mb >= least_mb]


def need_above(had_mb: int) -> AmountNeed:
    return AmountNeed(MEMORY_MIB, float(more_than(had_mb)), is_measured=True)


def with_more_memory(requirements: Requirements, had_mb: int) -> Requirements:
    step_need = requirements.measured_need
    if step_need and step_need.minimum >= more_than(had_mb):
        return requirements
    stated = _without(requirements, step_need)
    return replace(stated, amounts=(*stated.amounts, need_above(had_mb)))


def lacking_memory(state: SchedulerState, step: Step) -> Iterator[reasons.NoneHasMore]:
    if stranded := stranded_tasks(state, step):
        had_mb = max(stranded.values())
        yield reasons.NoneHasMore(len(stranded), _frames(step, stranded), had_mb, more_than(had_mb))


def memory_delays(
    state: SchedulerState, step: Step
) -> Iterator[reasons.OutOfMemory | reasons.TooSmall]:
    stranded = stranded_tasks(state, step)
    if others := {
        index: it for index, it in step.exhausted_tasks().items() if index not in stranded
    }:
        yield reasons.OutOfMemory(len(others), _frames(step, others), max(others.values()))
    if need := step.requirements.measured_need:
        otherwise = allowed_workers(state, _without(step.requirements, need), step.job.choice)
        small = [it for it in otherwise if it.memory_mb < need.minimum]
        if 0 < len(small) < len(otherwise):  # of all, the matcher's reasons tell
            yield reasons.TooSmall(int(need.minimum), worker_names(small))


def _without(requirements: Requirements, need: AmountNeed | None) -> Requirements:
    return replace(requirements, amounts=tuple(it for it in requirements.amounts if it != need))


def _frames(step: Step, tasks: dict[int, int]) -> str:
    return spell_frames_of(step.space, IndexSet.of(*sorted(tasks))) if step.space else ""
