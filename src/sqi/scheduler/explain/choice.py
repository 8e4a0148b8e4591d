"""What a job's `only`, `exclude` and `max_workers` keep it from."""

import difflib
from collections.abc import Iterator
from typing import Literal

from sqi.model.matching.requirements import Requirements
from sqi.model.worker_patterns import ANY_WORKER, NamePatterns, WorkerChoice
from sqi.scheduler.entities import Job, Worker
from sqi.scheduler.explain import reasons
from sqi.scheduler.explain.names import worker_names
from sqi.scheduler.explain.reasons import Sample
from sqi.scheduler.explain.survey import survey_workers
from sqi.scheduler.placement.classes import cached_by_classes, fitting_workers
from sqi.scheduler.placement.fleets import fitting_fleets
from sqi.scheduler.placement.lanes import is_at_limit
from sqi.scheduler.state import SchedulerState

_MOST_NAMES_COMPARED = 200  # with a misspelt one; each comparison is slow


def has_allowed_worker(
    state: SchedulerState, requirements: Requirements, choice: WorkerChoice
) -> bool:
    """Whether any known worker could run such a step when idle."""
    if choice is ANY_WORKER:
        return any(fitting_workers(state, requirements))
    return any(choice.allows(it.profile.name) for it in survey_workers(state, requirements).fitting)


def is_served(state: SchedulerState, requirements: Requirements, choice: WorkerChoice) -> bool:
    """The same, or whether a fleet could start one."""
    has_fleet = any(fitting_fleets(state, requirements, choice))
    return has_fleet or has_allowed_worker(state, requirements, choice)


def allowed_workers(
    state: SchedulerState, requirements: Requirements, choice: WorkerChoice
) -> list[Worker]:
    fitting = survey_workers(state, requirements).fitting
    if choice is ANY_WORKER:
        return fitting
    return [it for it in fitting if choice.allows(it.profile.name)]


def none_allowed(
    state: SchedulerState, requirements: Requirements, choice: WorkerChoice
) -> reasons.NoneAllowed:
    fitting = survey_workers(state, requirements).fitting
    return reasons.NoneAllowed(*_patterns(choice), worker_names(fitting))


def ruled_out(
    state: SchedulerState, requirements: Requirements, choice: WorkerChoice
) -> Iterator[reasons.RuledOut]:
    """Unless that leaves nothing."""
    if choice is not ANY_WORKER:
        fitting = survey_workers(state, requirements).fitting
        others = [it for it in fitting if not choice.allows(it.profile.name)]
        has_fleet = any(fitting_fleets(state, requirements, choice))
        if others and (has_fleet or len(others) < len(fitting)):
            yield reasons.RuledOut(*_patterns(choice), worker_names(others))


def unknown_workers(state: SchedulerState, choice: WorkerChoice) -> list[reasons.UnknownWorker]:
    if choice is ANY_WORKER or not (state.workers or state.fleets):
        return []
    return _unknown_workers(
        state, (choice, tuple(it.next_names[0] for it in state.fleets.values()))
    )


@cached_by_classes
def _unknown_workers(
    state: SchedulerState, subject: tuple[WorkerChoice, tuple[str, ...]]
) -> list[reasons.UnknownWorker]:
    choice, coming = subject
    names = {it.profile.name.casefold(): it.profile.name for it in state.workers.values()}
    names |= {it: it for it in coming}
    options: dict[Literal["only", "exclude"], NamePatterns]
    options = {"only": choice.only, "exclude": choice.exclude}
    return [
        reasons.UnknownWorker(option, Sample.of(unused), _meant_by(unused[0].casefold(), names))
        for option, patterns in options.items()
        if (unused := patterns.unused(set(names)))
    ]


def worker_limit(state: SchedulerState, job: Job) -> Iterator[reasons.WorkerLimit]:
    if job.options.max_workers and is_at_limit(job):
        in_use = filter(None, map(state.workers.get, job.attempts_by_worker))
        yield reasons.WorkerLimit(job.options.max_workers, worker_names(in_use))


def _patterns(choice: WorkerChoice) -> tuple[Sample[str], Sample[str]]:
    return Sample.of(choice.only.patterns), Sample.of(choice.exclude.patterns)


def _meant_by(pattern: str, names: dict[str, str]) -> str | None:
    letters = set(pattern)
    alike = sorted(names, key=lambda name: (len(letters ^ set(name)), name))
    closest = difflib.get_close_matches(pattern, alike[:_MOST_NAMES_COMPARED], 1)
    return names[closest[0]] if closest else None
