"""A name is a person: whoever gets a token in it can change that name's jobs."""

from sqi.errors import BadRequestError, ConflictError, NotFoundError
from sqi.formatting import counted
from sqi.model.listing import JobFilter, PageRequest
from sqi.model.queue_rules import plain_name
from sqi.model.states import IfNameTaken, Role
from sqi.protocol import api
from sqi.protocol.consequences import active_admins, token_status
from sqi.server.runtime.backend import Backend
from sqi.store.queries import list_job_ids


class NameTakenError(ConflictError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"name: {cause}. For another person, choose another name. For the same person, add "
            "--replace, which revokes their other tokens, or --same-person, which keeps them"
        )
        self.cause = cause


async def claim_name(
    backend: Backend, request: api.TokenRequest, listed: list[api.Token]
) -> tuple[str, list[api.Token]]:
    """The name as its jobs spell it, and the tokens that the new one replaces."""
    earlier = _namesakes(request, listed)
    name = earlier[0].name if earlier else request.name
    if request.if_name_taken is IfNameTaken.REPLACE:
        return name, _replaced(request, earlier, listed)
    if request.role is Role.WORKER:  # a join token owns nothing
        return request.name, []
    if request.if_name_taken is IfNameTaken.REFUSE and earlier:
        await _refuse_if_in_use(backend, earlier)
        return request.name, []
    return name, []


def _namesakes(request: api.TokenRequest, listed: list[api.Token]) -> list[api.Token]:
    """A farm may have both Ann and ann, who own different jobs. The one that was typed wins."""
    alike = [
        it
        for it in reversed(listed)
        if plain_name(it.name) == plain_name(request.name)
        and (it.role is Role.WORKER) == (request.role is Role.WORKER)
    ]
    return sorted(alike, key=lambda it: (it.name != request.name, token_status(it) != "active"))


async def _refuse_if_in_use(backend: Backend, earlier: list[api.Token]) -> None:
    if live := next((it for it in earlier if token_status(it) == "active"), None):
        raise NameTakenError(f"{live.name} already has a token, of role {live.role}")
    name = earlier[0].name
    _, count = await backend.query(list_job_ids, JobFilter(owner=name), PageRequest(limit=1))
    if count:
        raise NameTakenError(f"{name} has no token that works, but owns {counted(count, 'job')}")


def _replaced(
    request: api.TokenRequest, earlier: list[api.Token], listed: list[api.Token]
) -> list[api.Token]:
    if not request.name:
        raise BadRequestError("name: it is empty; say whose token to replace")
    if not earlier:
        raise NotFoundError(
            f"name: {request.name!r} has no such token to replace; `sqi tokens list` shows them"
        )
    replaced = [it for it in earlier if it.name == earlier[0].name and not it.revoked_at]
    if request.role is not Role.ADMIN and all(it in replaced for it in active_admins(listed)):
        raise ConflictError(
            f"name: {earlier[0].name} is the only admin, so nobody could make tokens any more; "
            "make another admin token first"
        )
    return replaced
