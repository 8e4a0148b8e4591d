"""The routes for watching a farm: live events and metrics."""

from collections import Counter

from fastapi import APIRouter, Depends, Response, WebSocket
from prometheus_client import CONTENT_TYPE_LATEST

from sqi.errors import ThrottledError
from sqi.protocol.api import API_PREFIX
from sqi.server.api.event_socket import EventSocket
from sqi.server.http.requests import BackendDep, address_of, allowed_to

_MAX_SOCKETS_PER_TOKEN = 256

router = APIRouter(tags=["monitoring"])


@router.get(
    "/metrics",
    dependencies=[Depends(allowed_to("infra.read"))],
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def get_metrics(backend: BackendDep) -> Response:
    """The farm's figures, in Prometheus's text format."""
    return Response(await backend.metrics.render(), media_type=CONTENT_TYPE_LATEST)


@router.websocket(f"{API_PREFIX}/ws")
async def serve_events(backend: BackendDep, socket: WebSocket) -> None:
    scheme, _, secret = socket.headers.get("authorization", "").partition(" ")
    caller = backend.tokens.identify(
        secret if scheme.lower() == "bearer" else None, address_of(socket)
    )
    sockets = backend.feed.sockets_by_token
    if sockets[caller.id] >= _MAX_SOCKETS_PER_TOKEN:
        raise ThrottledError(
            f"this token has {_MAX_SOCKETS_PER_TOKEN} event sockets open; "
            "close one, or use another token"
        )
    sockets[caller.id] += 1
    try:
        await socket.accept()
        await EventSocket(backend, socket, caller).converse()
    finally:
        sockets -= Counter([caller.id])  # in place, and forgets a count of 0
