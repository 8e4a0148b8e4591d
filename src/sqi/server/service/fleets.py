"""Reading fleets, and answering their controllers."""

import secrets
import time

import msgspec

from sqi.errors import BadRequestError, ConflictError, NotFoundError
from sqi.model.fleets.names import NAME_RULE, is_fleet_name, launch_prefix
from sqi.model.states import Role
from sqi.protocol import fleets as api
from sqi.protocol.api import to_datetime
from sqi.scheduler import events
from sqi.scheduler.entities import Fleet
from sqi.scheduler.explain import reasons
from sqi.scheduler.explain.fleet_demand import fleet_demand
from sqi.scheduler.explain.fleets import busy_and_idle, explain_fleet
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.service.fleet_text import describe_fleet_reason
from sqi.server.service.workers import applications_of
from sqi.store.shared_values import provide_value

JOIN_TOKEN_LIFETIME_S = 900

_STATUSES: dict[type, str] = {
    reasons.FleetUncontrolled: "uncontrolled",
    reasons.FleetFailing: "failing",
    reasons.FleetBlocked: "blocked",
    reasons.FleetLearning: "learning",
    reasons.FleetStarting: "starting",
    reasons.FleetFull: "full",
}


async def list_fleets(backend: Backend) -> list[api.Fleet]:
    return await backend.view_farm(lambda state: view_fleets(state, time.time()))


def view_fleets(state: SchedulerState, now: float) -> list[api.Fleet]:
    return [_view(state, it, now) for _, it in sorted(state.fleets.items())]


async def encoded_demand(backend: Backend) -> bytes:
    return await backend.view_farm(lambda it: msgspec.json.encode(fleet_demand(it, time.time())))


async def claim_fleet(backend: Backend, name: str, claim: api.FleetClaim) -> api.Fleet:
    if not is_fleet_name(name):
        raise BadRequestError(f"name: {name[:40]!r} will not do; {NAME_RULE}")
    async with backend.loop.reading() as state:
        prefix = state.fleets[name].launch_prefix if name in state.fleets else ""
    if not prefix:
        # Two farms may share a cluster's account, and give their fleets the same name.
        mark = await backend.query(provide_value, "fleet_mark", lambda: secrets.token_hex(3))
        prefix = launch_prefix(name, mark)
    await backend.loop.ask(events.FleetClaimed(name=name, launch_prefix=prefix, **vars(claim)))

    def view(state: SchedulerState) -> api.Fleet:
        if not (fleet := state.fleets.get(name)):
            raise ConflictError(f"fleet {name} was forgotten just now; claim it again")
        return _view(state, fleet, time.time())

    return await backend.view_farm(view)


async def take_report(backend: Backend, name: str, report: api.FleetReport) -> api.ReservedLaunches:
    token_id = secret = ""
    if report.start_count and is_fleet_name(name):
        token, secret = await backend.tokens.create(
            Role.WORKER, f"fleet {name}", lifetime_s=JOIN_TOKEN_LIFETIME_S, is_recorded=False
        )
        token_id = token.id
    try:
        event = events.FleetReported(name=name, token_id=token_id, **vars(report))
        reserved = await backend.loop.ask(event)
    except (ConflictError, NotFoundError):
        await backend.tokens.delete([token_id])
        raise
    # A launch may wait in a cluster's queue for hours, and its token cannot be exchanged there.
    await backend.tokens.prolong(reserved.token_ids, JOIN_TOKEN_LIFETIME_S)
    await backend.tokens.delete(reserved.spent_token_ids)
    numbers = reserved.numbers
    return api.ReservedLaunches(first_number=numbers.start, count=len(numbers), join_token=secret)


async def forget_fleet(backend: Backend, name: str) -> None:
    await backend.tokens.delete(await backend.loop.ask(events.FleetForgotten(name)))


def _view(state: SchedulerState, fleet: Fleet, now: float) -> api.Fleet:
    told = [it for it in explain_fleet(state, fleet, now) if type(it) in _STATUSES]
    kinds = set(map(type, told))
    busy_count, idle_count = busy_and_idle(state, fleet)
    return api.Fleet(
        name=fleet.name,
        provider=fleet.provider,
        max_workers=fleet.max_workers,
        launch_prefix=fleet.launch_prefix,
        status=next((status for kind, status in _STATUSES.items() if kind in kinds), "ready"),
        message="; ".join(map(describe_fleet_reason, told)),
        starting_count=len(fleet.awaited),
        busy_count=busy_count,
        idle_count=idle_count,
        failure_count=fleet.failure_count,
        offer=_offer(fleet),
        controller_host=fleet.controller_host,
        heard_at=to_datetime(fleet.heard_at),
    )


def _offer(fleet: Fleet) -> api.FleetOffer | None:
    if not (fleet.profile and fleet.offer):
        return None
    return api.FleetOffer(
        cpu_count=fleet.profile.cpu_count,
        ram_mb=fleet.profile.ram_mb,
        gpu_count=len(fleet.profile.gpus),
        applications=applications_of(fleet.profile, fleet.offer),
        allocation_seconds=fleet.lifetime_s,
    )
