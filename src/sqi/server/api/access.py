"""Routes about tokens, the caller and the server itself."""

from fastapi import APIRouter, Depends

from sqi import __version__
from sqi.protocol import api
from sqi.server.api.bodies import BoundedRoute
from sqi.server.api.requests import Caller, Served, allowed_to
from sqi.server.service import tokens

router = APIRouter(route_class=BoundedRoute, tags=["access"])
health_router = APIRouter(tags=["health"])

_MANAGES_TOKENS = [Depends(allowed_to("tokens.manage"))]


@router.post("/tokens", status_code=201, dependencies=_MANAGES_TOKENS)
async def create_token(backend: Served, request: api.TokenRequest) -> api.NewToken:
    return await tokens.create_token(backend, request)


@router.get("/tokens", dependencies=_MANAGES_TOKENS)
async def list_tokens(backend: Served) -> list[api.Token]:
    return tokens.list_tokens(backend)


@router.delete("/tokens/{token_id}", status_code=204, dependencies=_MANAGES_TOKENS)
async def revoke_token(backend: Served, token_id: str) -> None:
    await tokens.revoke_token(backend, token_id)


@router.get("/auth/me")
async def describe_caller(caller: Caller) -> api.Principal:
    return tokens.describe_caller(caller)


@router.get("/version")
async def get_version(_caller: Caller) -> api.Version:
    return api.Version(version=__version__)


@health_router.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@health_router.get("/readyz")
async def is_ready(backend: Served) -> dict[str, str]:
    async with backend.loop.reading():
        return {"status": "ok"}
