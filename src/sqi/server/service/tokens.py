"""Creating, checking and revoking tokens."""

from contextlib import suppress

from sqi.errors import BadRequestError, UnavailableError
from sqi.model.states import Role
from sqi.protocol import api
from sqi.protocol.api import LONGEST_NAME, to_datetime
from sqi.server.runtime.backend import Backend
from sqi.server.runtime.requesters import requester
from sqi.server.security.principal import Principal
from sqi.server.service.token_names import claim_name
from sqi.server.workers.links import REVOKED
from sqi.store.tokens import TokenRecord

LONGEST_LIFETIME_DAYS = 100 * 365
_LONGEST_LIFETIME_S = LONGEST_LIFETIME_DAYS * 24 * 3600


async def create_token(backend: Backend, request: api.TokenRequest) -> api.NewToken:
    lifetime_s = request.expires_in_seconds
    if lifetime_s is not None and not 1 <= lifetime_s <= _LONGEST_LIFETIME_S:
        raise BadRequestError(
            f"expires_in_seconds must be from 1 to {_LONGEST_LIFETIME_S}; "
            "leave it out for a token that never expires"
        )
    if len(request.name) > LONGEST_NAME:
        raise BadRequestError(f"name: it is too long; keep to {LONGEST_NAME} characters")
    actor = requester.get().name
    async with backend.tokens.naming:
        name, replaced = await claim_name(backend, request, list_tokens(backend))
        token, secret = await backend.tokens.create(
            request.role, name, lifetime_s=lifetime_s, actor=actor
        )
        for earlier in replaced:
            await backend.tokens.revoke(earlier.id, actor)
    return api.NewToken(**vars(_view(token)), token=secret, replaced_ids=[it.id for it in replaced])


def list_tokens(backend: Backend) -> list[api.Token]:
    return [_view(token) for token in backend.tokens.listed()]


async def revoke_token(backend: Backend, token_id: str) -> None:
    """Revoke a token, or a worker's credential, whose id is the worker's."""
    worker_name = ""
    with suppress(UnavailableError):  # the name is only for the history
        async with backend.loop.reading() as state:
            if worker := state.workers.get(token_id):
                worker_name = worker.profile.name
    if (await backend.tokens.revoke(token_id, requester.get().name, worker_name)).is_credential:
        backend.links.disconnect(token_id, REVOKED)


async def enroll_worker(backend: Backend) -> api.Enrollment:
    credential, secret = await backend.tokens.create(Role.WORKER, is_credential=True)
    return api.Enrollment(worker_id=credential.id, credential=secret)


def identify(backend: Backend, secret: str | None, address: str) -> Principal:
    return backend.tokens.identify(secret, address)


def confirm(backend: Backend, caller: Principal) -> None:
    backend.tokens.confirm(caller)


def describe_caller(caller: Principal) -> api.Principal:
    return api.Principal(
        subject=caller.id,
        display_name=caller.name,
        kind="token",
        roles=[caller.role],
        permissions=list(caller.permissions),
    )


def _view(token: TokenRecord) -> api.Token:
    return api.Token(
        id=token.id,
        name=token.name,
        role=token.role,
        created_at=to_datetime(token.created_at),
        expires_at=to_datetime(token.expires_at),
        revoked_at=to_datetime(token.revoked_at),
    )
