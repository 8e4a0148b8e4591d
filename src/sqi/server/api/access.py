"""Routes about tokens, the caller and the server itself."""

from fastapi import APIRouter, Depends, Response

from sqi import __version__
from sqi.connect.pinning import AUTHORITY_PATH
from sqi.errors import NotFoundError
from sqi.protocol import api
from sqi.protocol.joining import FarmAddress
from sqi.server.api.dependencies import Caller, allowed_to
from sqi.server.api.description import problems
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.requests import BackendDep, ServerAddressDep
from sqi.server.security.principal import Permission
from sqi.server.service import monitoring, sign_ins, tokens

router = APIRouter(route_class=BoundedRoute, tags=["access"])
health_router = APIRouter(tags=["health"])

_PEM_TYPE = "application/x-pem-file"
_AUTHORITY_RESPONSES = problems(404)
_AUTHORITY_RESPONSES[200] = {"content": {_PEM_TYPE: {}}}
_MANAGES_TOKENS = [Depends(allowed_to(Permission.MANAGE_TOKENS))]


@router.post("/tokens", status_code=201, dependencies=_MANAGES_TOKENS)
async def create_token(backend: BackendDep, request: api.TokenRequest) -> api.NewToken:
    return await tokens.create_token(backend, request)


@router.get("/tokens", dependencies=_MANAGES_TOKENS)
async def list_tokens(backend: BackendDep) -> list[api.Token]:
    return tokens.list_tokens(backend)


@router.delete("/tokens/{token_id}", status_code=204, dependencies=_MANAGES_TOKENS)
async def revoke_token(backend: BackendDep, token_id: str) -> None:
    await tokens.revoke_token(backend, token_id)


@router.get("/auth/me")
async def describe_caller(caller: Caller) -> api.Principal:
    return tokens.describe_caller(caller)


@router.post("/auth/links", status_code=201)
async def create_sign_in_link(backend: BackendDep, caller: Caller) -> api.SignInLink:
    """A link that signs one browser in as the caller, once, within 15 minutes."""
    return await sign_ins.create_link(backend, caller)


@router.get("/version")
async def get_version(_caller: Caller) -> api.Version:
    return api.Version(version=__version__)


@router.get("/address", dependencies=[Depends(allowed_to(Permission.READ_SETTINGS))])
async def get_address(server_address: ServerAddressDep) -> FarmAddress:
    """The URL and the pin to give to other machines."""
    return server_address.public


@health_router.get(AUTHORITY_PATH, response_class=Response, responses=_AUTHORITY_RESPONSES)
async def get_authority(server_address: ServerAddressDep) -> Response:
    """The certificate that the pin names. Check its fingerprint before you trust it."""
    if server_address.tls is None:
        raise NotFoundError("this server does not use TLS, so it has no certificate")
    return Response(server_address.tls.authority_pem, media_type=_PEM_TYPE)


@health_router.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@health_router.get("/readyz", responses=problems(503))
async def is_ready(backend: BackendDep) -> dict[str, str]:
    monitoring.require_ready(backend)
    return {"status": "ok"}
