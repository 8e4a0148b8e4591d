"""What the farm remembers of a fleet, so that its controller need remember nothing.

A launch is awaited from before its provider hears of it until its worker joins, or it is given up.
"""

import math

from sqi.backoff import backoff_s
from sqi.errors import ConflictError, NotFoundError
from sqi.model.fleets.launches import Batch
from sqi.model.fleets.names import MAX_FLEETS, LaunchName
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.scheduler.effects import SaveFleet
from sqi.scheduler.entities import Fleet, Worker
from sqi.scheduler.state import SchedulerState

LEASE_S = 15.0
_SHORTEST_BACKOFF_S, _LONGEST_BACKOFF_S = 10.0, 900.0
_FORGET_FAILURES_AFTER_S = 300.0  # in which it could have tried again, and had no need
_EARLY_S = 120.0
_MOST_EARLY_ENDS = 2  # so many may be ordinary pre-emptions
_SHRINKING = 0.9
_WEIGHT = 0.2  # of the latest start in the average


def on_fleet_claimed(state: SchedulerState, event: events.FleetClaimed, now: float) -> None:
    if event.name not in state.fleets:
        if len(state.fleets) >= MAX_FLEETS:
            raise ConflictError(
                f"a farm has at most {MAX_FLEETS} fleets; drop old ones with `sqi fleet forget`"
            )
        state.fleets[event.name] = Fleet(name=event.name, launch_prefix=event.launch_prefix)
    fleet = state.fleets[event.name]
    is_held = fleet.heard_at is not None and now < fleet.heard_at + LEASE_S
    if is_held and fleet.controller_id not in ("", event.controller_id):
        raise ConflictError(f"fleet {fleet.name} has a controller on {fleet.controller_host}")
    fleet.controller_id, fleet.heard_at = event.controller_id, now
    told = event.provider, event.digest, event.max_workers, event.controller_host
    if told != (fleet.provider, fleet.digest, fleet.max_workers, fleet.controller_host):
        if event.digest != fleet.digest:
            fleet.learn(None)
            fleet.current_from, fleet.lifetime_s = fleet.next_number, None
            _clear_failures(fleet)
        fleet.provider, fleet.digest, fleet.max_workers, fleet.controller_host = told
        state.effects.append(SaveFleet(fleet))


def on_fleet_reported(
    state: SchedulerState, event: events.FleetReported, now: float
) -> events.LaunchesReserved:
    fleet = _fleet(state, event.name)
    if fleet.controller_id != event.controller_id:
        raise ConflictError(f"another controller has fleet {fleet.name}, or none has claimed it")
    if event.start_count and event.next_number != fleet.next_number:
        raise ConflictError(f"fleet {fleet.name} has made launches since that was read")
    fleet.waiting_words, fleet.fault = event.waiting_words, event.fault
    fleet.hindrance, fleet.heard_at = event.hindrance, now
    is_quiet = not (fleet.awaited or event.start_count)
    if fleet.failure_count and is_quiet and now > fleet.retry_at + _FORGET_FAILURES_AFTER_S:
        _clear_failures(fleet)
        state.effects.append(SaveFleet(fleet))
    if event.is_leaving:
        fleet.controller_id = ""
    if failed := [it for it in event.failed if it in fleet.awaited]:
        _note_failure(fleet, max(failed), event.failure_words, now)
    if ended := [it for it in (*failed, *event.released) if it in fleet.awaited]:
        fleet.awaited.subtract(IndexSet.of(*ended))
    first = max(fleet.next_number, event.highest_number + 1)  # higher after a restored backup
    numbers = range(first, first + event.start_count)
    spent = [it for it in fleet.batches if fleet.awaited.first_in(it.numbers) is None]
    if ended or spent or numbers.stop != fleet.next_number:
        if fleet.current_from == fleet.next_number:
            fleet.current_from = first
        fleet.batches = tuple(it for it in fleet.batches if it not in spent)
        if numbers:
            fleet.batches += (Batch(first, len(numbers), event.token_id, now),)
            fleet.awaited.update(IndexSet([numbers]))
        fleet.next_number = numbers.stop
        state.effects.append(SaveFleet(fleet))
    return events.LaunchesReserved(
        numbers, tuple(it.token_id for it in fleet.batches), tuple(it.token_id for it in spent)
    )


def on_fleet_forgotten(
    state: SchedulerState, event: events.FleetForgotten, now: float
) -> tuple[str, ...]:
    fleet = _fleet(state, event.name)
    del state.fleets[fleet.name]
    fleet.is_deleted = True
    state.effects.append(SaveFleet(fleet))
    return tuple(it.token_id for it in fleet.batches)


def learn_from_worker(state: SchedulerState, worker: Worker, now: float) -> None:
    """For one that has connected, or reports another profile."""
    if not (worker.launch and (fleet := _fleet_of(state, worker.launch))):
        return
    number = worker.launch.number
    is_new, is_current = number in fleet.awaited, fleet.current_from <= number < fleet.next_number
    fleet.awaited.discard(number)
    state.effects.append(SaveFleet(fleet))
    if is_current and not worker.reported_problem:
        fleet.learn(worker.profile)
    if not (is_new and is_current):
        return
    if worker.reported_problem:
        words = f"{worker.profile.name} can take no work: {worker.reported_problem}"
        _note_failure(fleet, number, words, now)
        return
    _clear_failures(fleet)
    batch = next(it for it in fleet.batches if number in it.numbers)
    fleet.start_s += (max(0.0, now - batch.made_at) - fleet.start_s) * (
        _WEIGHT if fleet.start_s else 1
    )
    if worker.ends_at is None:
        fleet.lifetime_s = None
    else:
        # A cluster may fill a gap with a short allocation, which says little about the next.
        usual_s = (fleet.lifetime_s or 0.0) * (_SHRINKING if number == batch.first_number else 1)
        fleet.lifetime_s = max(usual_s, worker.ends_at - now)


def note_fleet_result(state: SchedulerState, worker: Worker, outcome: Outcome, now: float) -> None:
    """Handing back is free, so workers that die as soon as they work would be launched for ever."""
    if not (worker.launch and (fleet := _fleet_of(state, worker.launch))):
        return
    lived_s, number = now - worker.registered_at, worker.launch.number
    is_stopped = outcome == Outcome.RETURNED and worker.draining
    if not is_stopped or lived_s > _EARLY_S:
        fleet.early_end_count = 0
    elif number >= fleet.early_from and now < (worker.ends_at or math.inf) - 1:
        fleet.early_end_count, fleet.early_from = fleet.early_end_count + 1, fleet.next_number
        if (earlier_count := fleet.early_end_count - _MOST_EARLY_ENDS - 1) >= 0:
            fleet.failure_count, fleet.probing_from = earlier_count, 0
            words = (
                f"its workers keep being stopped soon after they join, lastly {worker.profile.name}"
            )
            _note_failure(fleet, number, words, now)
            state.effects.append(SaveFleet(fleet))


def _fleet_of(state: SchedulerState, launch: LaunchName) -> Fleet | None:
    fleet = state.fleets.get(launch.fleet)
    return fleet if fleet and fleet.launch_prefix == launch.prefix else None


def _note_failure(fleet: Fleet, number: int, words: str, now: float) -> None:
    if number < fleet.current_from:
        return
    fleet.failure_words = words
    if number >= fleet.probing_from:  # those that were under way together are one failure
        wait_s = backoff_s(fleet.failure_count, _SHORTEST_BACKOFF_S, _LONGEST_BACKOFF_S)
        fleet.failure_count, fleet.retry_at = fleet.failure_count + 1, now + wait_s
        fleet.probing_from = fleet.next_number


def _clear_failures(fleet: Fleet) -> None:
    fleet.failure_count, fleet.retry_at, fleet.probing_from, fleet.failure_words = 0, 0.0, 0, ""


def _fleet(state: SchedulerState, name: str) -> Fleet:
    if name not in state.fleets:
        raise NotFoundError(f"there is no fleet {name[:40]!r}; `sqi fleet list` shows them")
    return state.fleets[name]
