"""Routes about fleets."""

from fastapi import APIRouter, Depends, Response

from sqi.model.fleets.demand import FleetDemand
from sqi.protocol.fleets import Fleet, FleetClaim, FleetReport, ReservedLaunches
from sqi.server.api.dependencies import allowed_to
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service import fleets

_RUNS = [Depends(allowed_to(Permission.RUN_FLEETS))]

router = APIRouter(
    route_class=BoundedRoute,
    tags=["fleets"],
    dependencies=[Depends(allowed_to(Permission.READ_WORKERS))],
)


@router.get("/fleets")
async def list_fleets(backend: BackendDep) -> list[Fleet]:
    return await fleets.list_fleets(backend)


@router.delete("/fleets/{name}", status_code=204, dependencies=_RUNS)
async def forget_fleet(backend: BackendDep, name: str) -> None:
    """Its workers go on. If it has a controller, it comes back and learns what it offers."""
    await fleets.forget_fleet(backend, name)


@router.get("/fleet-demand", response_model=FleetDemand)
async def get_fleet_demand(backend: BackendDep) -> Response:
    """For a controller: the work that more workers would help, and what each fleet has."""
    return Response(await fleets.encoded_demand(backend), media_type="application/json")


@router.put("/fleets/{name}", dependencies=_RUNS)
async def claim_fleet(backend: BackendDep, name: str, claim: FleetClaim) -> Fleet:
    """For a controller: take the fleet or keep it. Refused while another one has it."""
    return await fleets.claim_fleet(backend, name, claim)


@router.post("/fleets/{name}/reports", dependencies=_RUNS)
async def report_on_fleet(backend: BackendDep, name: str, report: FleetReport) -> ReservedLaunches:
    """For a controller: say what became of launches, and get numbers and a token for new ones."""
    return await fleets.take_report(backend, name, report)
