"""The client's methods for fleets, and the calls that only a controller makes."""

from collections.abc import Callable

from sqi.client.calls import Calls
from sqi.client.transport import encode, segment
from sqi.model.fleets.demand import FleetDemand
from sqi.protocol.fleets import Fleet, FleetClaim, FleetReport, ReservedLaunches
from sqi.protocol.joining import FarmAddress


class FleetCalls(Calls):
    def fleets(self) -> list[Fleet]:
        return self._api.get("/fleets", list[Fleet])

    def forget_fleet(self, name: str) -> None:
        """Its workers go on. If it has a controller, it comes back and learns what it offers."""
        self._api.send("DELETE", f"/fleets/{segment(name)}")


class ControllerCalls:
    def __init__(self, client: Calls, address: Callable[[], FarmAddress]) -> None:
        self._api, self.address = client._api, address

    def claim(self, name: str, claim: FleetClaim) -> Fleet:
        answer = self._api.send("PUT", f"/fleets/{name}", body=encode(claim))
        return self._api.decode(answer, Fleet)

    def demand(self) -> FleetDemand:
        return self._api.get("/fleet-demand", FleetDemand)

    def report(self, name: str, report: FleetReport) -> ReservedLaunches:
        answer = self._api.send("POST", f"/fleets/{name}/reports", body=encode(report))
        return self._api.decode(answer, ReservedLaunches)
