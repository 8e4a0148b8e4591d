"""One round's decision for every fleet of a file: learning, back-off and room, around the plan."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqi.fleet.planning import Plan, Supply, plan_launches
from sqi.fleet.review import Review
from sqi.fleet.settings import FleetSettings
from sqi.model.fleets.demand import FleetDemand, FleetSupply
from sqi.protocol.fleets import MAX_LAUNCHES_PER_REPORT

# So long, later fleets leave the work to an earlier one whose first worker is on its way.
_LEARNING_TIMEOUT_S = 180.0


@dataclass(frozen=True)
class FleetView:
    settings: FleetSettings
    supply: FleetSupply
    review: Review
    fault: str = ""  # why the provider cannot be asked, in which case nothing is changed


@dataclass(frozen=True)
class Decision:
    plan: Plan
    is_learning: bool = False
    restraint: str = ""  # what would keep it from starting more
    is_held_back: bool = False  # for an earlier fleet


def decide(views: Sequence[FleetView], demand: FleetDemand) -> dict[str, Decision]:
    supplies, rooms, learner, held_back = [], {}, "", set()
    for view in views:
        supply, name = view.supply, view.settings.name
        rooms[name] = _room(view, learner if supply.is_learned else "")
        if supply.is_learned and learner:
            held_back.add(name)
        if supply.is_learned:
            supplies.append(_supply(supply, _kept_count(view), rooms[name][0]))
        elif not learner and _is_about_to_learn(view):
            learner = name
    others = (it for it in demand.fleets if it.name not in rooms and it.is_controlled)
    supplies += (_supply(it, len(it.awaited_numbers), room=0) for it in others)
    plans = plan_launches(supplies, demand.work, demand.limits)
    decisions = {}
    for view in views:
        name, starting_count = view.settings.name, len(view.review.starting)
        room, restraint = rooms[name]
        plan = plans.get(name) or Plan(start_count=min(room, int(not starting_count)))
        plan.withdraw_count += starting_count - _kept_count(view)
        if view.fault:
            plan.withdraw_count = 0
        is_restrained = plan.start_count >= room
        decisions[name] = Decision(
            plan, not view.supply.is_learned, restraint * is_restrained, name in held_back
        )
    return decisions


def _supply(supply: FleetSupply, starting_count: int, room: int) -> Supply:
    return Supply(
        name=supply.name,
        starting_count=starting_count,
        room=room,
        idle=supply.idle,
        start_s=supply.start_seconds,
    )


def _kept_count(view: FleetView) -> int:
    """Of those that are starting. Fewer than all, if `max_workers` has been lowered."""
    most = max(0, view.settings.max_workers - view.review.other_count)
    return min(len(view.review.starting), most)


def _room(view: FleetView, learner: str) -> tuple[int, str]:
    supply, review, max_workers = view.supply, view.review, view.settings.max_workers
    room = max(0, max_workers - review.other_count - len(review.starting))
    if view.fault:
        return 0, view.fault
    if review.failed or supply.retry_in_seconds:
        return 0, "its launches have failed, so it waits"
    if supply.failure_count > 1:
        is_probing = any(it >= supply.probing_from for it in review.starting)
        return min(room, int(not is_probing)), "its launches have failed, so it tries one first"
    if learner:
        return 0, f"fleet {learner} comes first, and is learning what it offers"
    if room > MAX_LAUNCHES_PER_REPORT:
        return MAX_LAUNCHES_PER_REPORT, "the rest follows in the next round"
    return room, f"max_workers is {max_workers:,}"


def _is_about_to_learn(view: FleetView) -> bool:
    if view.fault or view.supply.failure_count or view.review.failed:
        return False
    if not view.review.starting:
        return view.settings.max_workers > view.review.other_count
    return view.supply.awaited[-1].age_seconds < _LEARNING_TIMEOUT_S
