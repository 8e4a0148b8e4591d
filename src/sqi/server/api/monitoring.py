"""The routes for watching a farm: live events and metrics."""

from fastapi import APIRouter, Depends, Response, WebSocket
from prometheus_client import CONTENT_TYPE_LATEST

from sqi.protocol.api import API_PREFIX
from sqi.server.api.dependencies import allowed_to
from sqi.server.api.event_socket import EventSocket
from sqi.server.http.requests import BackendDep, address_of, bearer_token
from sqi.server.security.principal import Permission
from sqi.server.service import monitoring, subscriptions, tokens

router = APIRouter(tags=["monitoring"])


@router.get(
    "/metrics",
    dependencies=[Depends(allowed_to(Permission.READ_SETTINGS))],
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def get_metrics(backend: BackendDep) -> Response:
    """The farm's figures, in Prometheus's text format."""
    return Response(await monitoring.render_metrics(backend), media_type=CONTENT_TYPE_LATEST)


@router.websocket(f"{API_PREFIX}/ws")
async def serve_events(backend: BackendDep, socket: WebSocket) -> None:
    caller = tokens.identify(backend, bearer_token(socket), address_of(socket))
    with subscriptions.counting_socket(backend, caller):
        await socket.accept()
        await EventSocket(backend, socket, caller).serve()
