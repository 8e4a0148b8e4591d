"""Which of the workers that fit a step cannot map its job's paths."""

from collections import defaultdict
from itertools import chain

from sqi.model.matching.requirements import Requirements
from sqi.model.paths import Place, UnmappedPath
from sqi.model.worker_patterns import ANY_WORKER
from sqi.scheduler.entities import Step
from sqi.scheduler.explain import reasons
from sqi.scheduler.explain.survey import survey_workers
from sqi.scheduler.placement.classes import cached_by_classes
from sqi.scheduler.placement.fleets import fitting_fleets
from sqi.scheduler.placement.paths import unmapped_at
from sqi.scheduler.state import SchedulerState


def unmapped_paths(state: SchedulerState, step: Step) -> list[reasons.UnmappedPath]:
    if not step.job.paths:
        return []
    kept_off: dict[tuple[UnmappedPath, str], list[str]] = defaultdict(list)
    for place, names in _allowed_names_by_place(state, step).items():
        if place and (unmapped := unmapped_at(state, step.job, place)):
            kept_off[unmapped, place.system] += names
    return as_reasons(kept_off)


def is_unmapped_everywhere(state: SchedulerState, step: Step) -> bool:
    """Whether workers fit the step, and neither they nor a fleet's can map the paths."""
    places = _allowed_names_by_place(state, step) if step.job.paths else {}
    fleets = fitting_fleets(state, step.requirements, step.job.choice)
    anywhere = chain(places, (it.known_place for it in fleets))
    return bool(places) and all(unmapped_at(state, step.job, it) for it in anywhere)


def as_reasons(names: dict[tuple[UnmappedPath, str], list[str]]) -> list[reasons.UnmappedPath]:
    """From the names of workers, by what they cannot map and by their system."""
    return [
        reasons.UnmappedPath(*unmapped, system, reasons.Sample.of(sorted(workers)))
        for (unmapped, system), workers in sorted(names.items())
    ]


def _allowed_names_by_place(state: SchedulerState, step: Step) -> dict[Place | None, list[str]]:
    by_place, choice = _names_by_place(state, step.requirements), step.job.choice
    if choice is ANY_WORKER:
        return by_place
    allowed = {place: list(filter(choice.allows, names)) for place, names in by_place.items()}
    return {place: names for place, names in allowed.items() if names}


@cached_by_classes
def _names_by_place(
    state: SchedulerState, requirements: Requirements
) -> dict[Place | None, list[str]]:
    names: dict[Place | None, list[str]] = {}
    for worker in survey_workers(state, requirements).fitting:
        names.setdefault(worker.known_place, []).append(worker.profile.name)
    return names
