"""What a controller would do now. Nothing is claimed, started or stopped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqi.fleet.deciding import FleetView, decide
from sqi.fleet.listing import Listing
from sqi.fleet.review import Review, Reviewer
from sqi.fleet.settings import FleetSettings
from sqi.fleet.wording import describe_decision
from sqi.formatting import counted
from sqi.model.fleets.demand import FleetDemand, FleetSupply
from sqi.model.fleets.names import launch_prefix


def list_launches(fleets: Sequence[FleetSettings], prefixes: dict[str, str]) -> dict[str, Listing]:
    """The provider of a new fleet is asked too, which shows whether it can be."""
    listings = {it.name: Listing(it.provider) for it in fleets}
    for name, listing in listings.items():
        listing.refresh(prefixes.get(name) or launch_prefix(name, "000000"), None, 0)
    return listings


def describe_round(
    fleets: Sequence[FleetSettings], listings: dict[str, Listing], demand: FleetDemand
) -> Iterator[str]:
    supplies = {it.name: it for it in demand.fleets}
    views = [_view(it, listings[it.name], supplies.get(it.name)) for it in fleets]
    for view, decision in zip(views, decide(views, demand).values(), strict=True):
        review, plan = view.review, decision.plan
        headline, *reasons = describe_decision(decision, "would start")
        yield f"Fleet {view.settings.name} {headline}"
        if review.starting or review.other_count:
            workers = counted(review.other_count, "worker")
            reasons.insert(0, f"it has {workers}, and {len(review.starting):,} more starting")
        if plan.withdraw_count:
            reasons.append(f"it would withdraw {counted(plan.withdraw_count, 'pending worker')}")
        if not (decision.is_learning or plan.shares or plan.limits or decision.restraint):
            is_wanted = any(view.settings.name in it.slots for it in demand.work)
            idle = "no work waits that it could run"
            reasons.append(
                "other workers will do the work that it could run" if is_wanted else idle
            )
        yield from (f"  - {it}" for it in reasons)
    if demand.unfit_task_count and all(it.supply.is_learned for it in views):
        tasks = counted(demand.unfit_task_count, "waiting task")
        yield f"No fleet could run {tasks}; `sqi why JOB` says more."


def _view(settings: FleetSettings, listing: Listing, supply: FleetSupply | None) -> FleetView:
    supply = supply or FleetSupply(name=settings.name)
    if supply.digest != settings.digest:
        supply = replace(
            supply,
            is_learned=False,
            current_from=supply.next_number,
            failure_count=0,
            retry_in_seconds=0,
        )
    if listing.fault:
        return FleetView(settings, supply, Review(), listing.fault)
    review = Reviewer(settings.provider).review(listing.launches, supply, (), 0)
    return FleetView(settings, supply, review)
