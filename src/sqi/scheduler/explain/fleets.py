"""What the fleets do about a step that waits, or why they cannot run it."""

from collections.abc import Iterator

from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.requirements import Requirements
from sqi.model.paths import UnmappedPath
from sqi.model.worker_patterns import ANY_WORKER, WorkerChoice
from sqi.scheduler.entities import Fleet, Step, Worker
from sqi.scheduler.explain import reasons
from sqi.scheduler.explain.names import queue_name
from sqi.scheduler.explain.paths import as_reasons
from sqi.scheduler.explain.reasons import FleetReason, Reason, Sample
from sqi.scheduler.placement.allocations import needed_s
from sqi.scheduler.placement.classes import cached_by_classes
from sqi.scheduler.placement.fleets import fitting_fleets
from sqi.scheduler.placement.paths import unmapped_at
from sqi.scheduler.placement.queues import serves
from sqi.scheduler.state import SchedulerState

_USABLE_SHARE = 0.99  # of an allocation, since the next may be a little shorter than the last


def is_too_short(fleet: Fleet, task_s: float) -> bool:
    return fleet.lifetime_s is not None and task_s > _USABLE_SHARE * fleet.lifetime_s


def unfit_fleets(
    state: SchedulerState, requirements: Requirements, choice: WorkerChoice, now: float
) -> Iterator[Reason]:
    """For a step that no worker and no fleet is known to fit."""
    for fleet in state.fleets.values():
        workers = Sample.of([f"{fleet.launch_prefix}*"])
        if fleet.offer is None or fleet.profile is None:
            yield from explain_fleet(state, fleet, now)
        elif mismatches := find_mismatches(requirements, fleet.offer):
            yield reasons.FleetLacks(fleet.name, tuple(it.need for it in mismatches))
        elif not serves(state, fleet.profile, requirements):
            yield reasons.OtherFarm(queue_name(state, requirements), workers)
        elif choice is not ANY_WORKER:
            only, exclude = (Sample.of(it.patterns) for it in (choice.only, choice.exclude))
            yield reasons.NoneAllowed(only, exclude, workers)


def fleet_obstacles(state: SchedulerState, step: Step) -> Iterator[Reason]:
    """What keeps this one step from fleets that have what it asks for."""
    for fleet in fitting_fleets(state, step.requirements, step.job.choice):
        yield from _obstacles(state, step, fleet)


def has_no_fleet(state: SchedulerState, step: Step) -> bool:
    fleets = fitting_fleets(state, step.requirements, step.job.choice)
    return all(any(_obstacles(state, step, it)) for it in fleets)


def fleet_delays(
    state: SchedulerState,
    requirements: Requirements,
    choice: WorkerChoice,
    now: float,
    step: Step | None = None,
) -> Iterator[Reason]:
    for fleet in fitting_fleets(state, requirements, choice):
        if step and (found := list(_obstacles(state, step, fleet))):
            yield from found
        else:
            yield from explain_fleet(state, fleet, now)


def explain_fleet(state: SchedulerState, fleet: Fleet, now: float) -> Iterator[FleetReason]:
    """What it is doing about any work that it fits."""
    name, starting_count, told = (
        fleet.name,
        len(fleet.awaited),
        (fleet.provider, fleet.waiting_words),
    )
    if not (is_controlled := fleet.is_controlled(now)):
        yield reasons.FleetUncontrolled(name, fleet.controller_host)
    elif starting_count and fleet.profile is None:
        yield reasons.FleetLearning(name, True, *told)
    elif starting_count:
        yield reasons.FleetStarting(name, starting_count, *told)
    if not is_controlled:
        return
    if fleet.is_failing:
        seconds_left = 0.0 if fleet.fault else max(0.0, fleet.retry_at - now)
        yield reasons.FleetFailing(name, fleet.fault or fleet.failure_words, seconds_left)
    elif fleet.hindrance:
        yield reasons.FleetBlocked(name, fleet.hindrance)
    elif starting_count + len(workers_of(state, fleet)) >= fleet.max_workers:
        yield reasons.FleetFull(name, fleet.max_workers)
    elif not starting_count:
        yield (
            reasons.FleetReady(name) if fleet.profile else reasons.FleetLearning(name, False, *told)
        )


def _obstacles(state: SchedulerState, step: Step, fleet: Fleet) -> Iterator[Reason]:
    if (place := fleet.known_place) and (unmapped := unmapped_at(state, step.job, place)):
        names: dict[tuple[UnmappedPath, str], list[str]]
        names = {(unmapped, place.system): [f"{fleet.launch_prefix}*"]}
        yield from as_reasons(names)
    unfinished = [it for it in step.unfinished_runs_s if it in step.waiting]
    is_all = len(unfinished) == len(step.waiting)
    task_s = min((needed_s(step, it) for it in unfinished if is_all), default=needed_s(step))
    if is_too_short(fleet, task_s):
        yield reasons.FleetTooShort(fleet.name, task_s, fleet.lifetime_s or 0.0)


def workers_of(state: SchedulerState, fleet: Fleet) -> dict[int, Worker]:
    """By the numbers of their launches."""
    return _workers_with_prefix(state, fleet.launch_prefix)


def busy_and_idle(state: SchedulerState, fleet: Fleet) -> tuple[int, int]:
    """Counts of its workers that are connected."""
    connected = [it for it in workers_of(state, fleet).values() if it.connection is not None]
    busy_count = sum(bool(it.attempts) for it in connected)
    return busy_count, len(connected) - busy_count


@cached_by_classes
def _workers_with_prefix(state: SchedulerState, prefix: str) -> dict[int, Worker]:
    workers = state.workers.values()
    return {it.launch.number: it for it in workers if it.launch and it.launch.prefix == prefix}
