"""The tokens on the Settings page."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Response

from sqi.errors import ConflictError, NotFoundError
from sqi.formatting import counted
from sqi.model.listing import PageRequest
from sqi.model.states import IfNameTaken, Role
from sqi.protocol import api
from sqi.protocol.consequences import active_admins, of_revoking_token, token_status
from sqi.protocol.joining import FarmAddress
from sqi.server.http.requests import BackendDep, ServerAddressDep
from sqi.server.security.principal import Permission, Principal
from sqi.server.service import tokens
from sqi.server.service.paging import page_of, slice_page
from sqi.server.service.token_names import NameTakenError
from sqi.server.web.field_errors import FieldError, validated
from sqi.server.web.forms import Form, PostedForm
from sqi.server.web.pages.address import address_for_others
from sqi.server.web.pages.jobs import ROWS_PER_PAGE
from sqi.server.web.rendering import notice, question
from sqi.server.web.users import WebUser, allowed_to

_LAST_ADMIN = "This is the only admin token that works. Make another before you revoke it."

_TokenManager = Annotated[Principal, Depends(allowed_to(Permission.MANAGE_TOKENS))]


@dataclass(frozen=True, kw_only=True)
class TokenRow:
    token: api.Token
    is_own: bool
    is_expired: bool
    why_not_revoke: str


def list_rows(backend: BackendDep, user: WebUser, search: str, page: int) -> api.Page[TokenRow]:
    """Those that are not revoked: the user's own, then the newest."""
    listed = tokens.list_tokens(backend) if user.may(Permission.MANAGE_TOKENS) else []
    own_id, words, admins = user.principal.id, search.strip().casefold(), active_admins(listed)
    found = [
        it
        for it in listed
        if not it.revoked_at and (words in it.name.casefold() or it.id.startswith(words))
    ]
    found.sort(key=lambda it: (it.id == own_id, it.created_at), reverse=True)
    paging = PageRequest(limit=ROWS_PER_PAGE, offset=(page - 1) * ROWS_PER_PAGE)
    rows = [
        TokenRow(
            token=it,
            is_own=it.id == own_id,
            is_expired=token_status(it) == "expired",
            why_not_revoke=_LAST_ADMIN if admins == [it] else "",
        )
        for it in slice_page(found, paging)
    ]
    return page_of(rows, len(found), paging)


async def change_token(
    request: Request,
    backend: BackendDep,
    caller: _TokenManager,
    server_address: ServerAddressDep,
    form: PostedForm,
) -> Response:
    if form.text("id"):
        return await _revoke(request, backend, caller, form)
    return await _create(request, backend, address_for_others(request, server_address), form)


async def _create(
    request: Request, backend: BackendDep, address: FarmAddress, form: Form
) -> Response:
    days = form.number("days", least=0, default=0)
    if days > tokens.LONGEST_LIFETIME_DAYS:
        most = tokens.LONGEST_LIFETIME_DAYS
        raise FieldError({"days": f"write {most:,} or less, or nothing for a token with no end"})
    if len(form.text("name")) > api.LONGEST_NAME:
        raise FieldError({"name": f"keep to {api.LONGEST_NAME} characters"})
    values = {"role": form.text("role"), "name": form.text("name")}
    values["if_name_taken"] = form.text("if_name_taken") or IfNameTaken.REFUSE
    wanted = validated(api.TokenRequest, values | {"expires_in_seconds": days * 86400 or None})
    if wanted.if_name_taken is IfNameTaken.REPLACE and form.is_unconfirmed:
        details = ["Whatever uses an earlier token of that name is locked out. Its jobs go on."]
        message = f"replace the tokens of {wanted.name}?"
        return question(request, message, verb="Replace them", details=details)
    try:
        token = await tokens.create_token(backend, wanted)
    except NameTakenError as error:
        advice = "choose another name, or for the same person, Replace it or Add another"
        raise FieldError({"name": f"the name is taken: {error.cause}; {advice}"}) from None
    if token.role == Role.WORKER:
        kind = "join"
        secrets = {"Run this on each new worker": address.worker_command(token.token)}
    else:
        kind = token.role
        secrets = {
            "The token, which also signs in to this page": token.token,
            "Its holder runs this, and pastes the token when asked": address.login_command(),
        }
    count = len(token.replaced_ids)
    made = f"made, and replaces {counted(count, 'token')}" if count else "made"
    message = f"the {kind} token of {token.name} is {made}. Copy it now: it is shown only once"
    return notice(request, message, secrets=secrets)


async def _revoke(request: Request, backend: BackendDep, caller: Principal, form: Form) -> Response:
    listed = tokens.list_tokens(backend)
    token = next((it for it in listed if it.id == form.text("id")), None)
    if token is None:
        raise NotFoundError("there is no such token; reload the page")
    subject = f"the token of {token.name}"
    if token.revoked_at:
        return notice(request, f"{subject} was revoked already", tone="neutral")
    # Checked again after the question, since another admin token may have ended meanwhile.
    if form.text("confirmed") and active_admins(listed) == [token]:
        raise ConflictError(_LAST_ADMIN)
    if form.is_unconfirmed:
        details = [_usual_consequence(token), *of_revoking_token(token, listed, caller.id)]
        message = f"revoke the {token.role} token of {token.name}?"
        return question(request, message, verb="Revoke the token", details=details)
    await tokens.revoke_token(backend, token.id)
    return notice(request, f"{subject} is revoked")


def _usual_consequence(token: api.Token) -> str:
    if token_status(token) == "expired":
        return "It has expired, so this only takes it off the list."
    if token.role == Role.WORKER:
        return "No more workers can join with it. Those that have joined stay."
    return "Every browser, script and sqi command that uses it is locked out. Jobs go on."
