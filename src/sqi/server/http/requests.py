"""What every route and page takes from a request."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.requests import HTTPConnection

from sqi.server.http.address import ServerAddress
from sqi.server.runtime.backend import Backend
from sqi.server.runtime.requesters import Requester, requester
from sqi.server.security.principal import Principal

LARGEST_CURSOR = 2**53


# Dependencies are async because FastAPI would give each plain function a thread.
async def _backend(connection: HTTPConnection) -> Backend:
    backend: Backend = connection.scope["backend"]
    return backend


async def _server_address(connection: HTTPConnection) -> ServerAddress:
    server_address: ServerAddress = connection.app.state.server_address
    return server_address


BackendDep = Annotated[Backend, Depends(_backend)]
ServerAddressDep = Annotated[ServerAddress, Depends(_server_address)]


def work_for(request: Request, caller: Principal) -> None:
    """The rest of this request takes turns as that caller's, and ends if its client leaves."""
    requester.set(Requester(caller.id, request.is_disconnected, caller.name))


def address_of(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""


def bearer_token(connection: HTTPConnection) -> str | None:
    """None for another scheme, which is meant for a proxy in front of the farm."""
    scheme, _, secret = connection.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None
