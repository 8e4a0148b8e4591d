"""Routes about the addresses that the farm notifies."""

from fastapi import APIRouter, Depends, Request

from sqi.protocol.notifications import NotificationAddress, NotificationRequest, NotificationTest
from sqi.server.api.dependencies import allowed_to
from sqi.server.api.description import problems
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.proxies import proxy_url_of
from sqi.server.http.requests import BackendDep, ServerAddressDep
from sqi.server.security.principal import Permission
from sqi.server.service.notifications import addresses

router = APIRouter(
    route_class=BoundedRoute,
    tags=["notifications"],
    dependencies=[Depends(allowed_to(Permission.MANAGE_SETTINGS))],
)


@router.post("/notifications", status_code=201, responses=problems(422))
async def add_notification(
    request: Request,
    backend: BackendDep,
    server_address: ServerAddressDep,
    wanted: NotificationRequest,
) -> NotificationAddress:
    """`url` is one of Apprise's, and is never shown again."""
    return await addresses.add_address(backend, wanted, proxy_url_of(request, server_address))


@router.get("/notifications")
async def list_notifications(backend: BackendDep) -> list[NotificationAddress]:
    return await addresses.list_addresses(backend)


@router.post("/notifications/{address_id}/test")
async def test_notification(backend: BackendDep, address_id: str) -> NotificationTest:
    """Sends a message now, and answers within 30 s whether it was accepted."""
    return await addresses.send_test(backend, address_id)


@router.delete("/notifications/{address_id}", status_code=204)
async def remove_notification(backend: BackendDep, address_id: str) -> None:
    await addresses.remove_address(backend, address_id)
