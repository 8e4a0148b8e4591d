"""Queues, pools, tokens, and the command that adds a worker."""

from dataclasses import asdict
from typing import Any, TypeVar

import pydantic
from fastapi import Depends, Request, Response

from sqi.errors import BadRequestError
from sqi.model.states import Role
from sqi.protocol import api
from sqi.protocol import catalog as views
from sqi.server.http.requests import BackendDep, ServerAddressDep
from sqi.server.security.principal import Permission
from sqi.server.service import catalog, tokens
from sqi.server.web.forms import Form, PostedForm
from sqi.server.web.rendering import notice, page_router, render
from sqi.server.web.users import CurrentUser, allowed_to

Checked = TypeVar("Checked")

_TOKENS_SHOWN = 200

router = page_router()


@router.get("/settings")
async def show_settings(
    request: Request, backend: BackendDep, user: CurrentUser, server_address: ServerAddressDep
) -> Response:
    listed = tokens.list_tokens(backend) if user.may(Permission.MANAGE_TOKENS) else []
    return render(
        request,
        "settings",
        farms={farm.id: farm.name for farm in await catalog.farms.all(backend)},
        queues=await catalog.queues.all(backend),
        pools=await catalog.usage_pools.all(backend),
        tokens=[token for token in listed if token.revoked_at is None][-_TOKENS_SHOWN:],
        roles=list(Role),
        join_command=server_address.public.worker_command("TOKEN"),
        is_local_only=server_address.port.is_loopback,
    )


@router.post("/settings/queues", dependencies=[Depends(allowed_to(Permission.MANAGE_SETTINGS))])
async def change_queue(request: Request, backend: BackendDep, form: PostedForm) -> Response:
    fields: dict[str, Any] = {"name": form.text("name"), "farm_id": form.text("farm") or "default"}
    if form.text("id"):
        fields = asdict(await catalog.queues.get(backend, form.text("id"))) | {"environments": None}
    if form.text("do") in ("pause", "resume"):
        fields["paused"] = form.text("do") == "pause"
    else:
        fields["priority"] = form.text("priority") or 0
        fields["max_concurrent_tasks"] = form.number("cap", least=0, default=0)
    return await _save(request, backend, form, catalog.queues, _checked(views.QueueRequest, fields))


@router.post("/settings/pools", dependencies=[Depends(allowed_to(Permission.MANAGE_SETTINGS))])
async def change_pool(request: Request, backend: BackendDep, form: PostedForm) -> Response:
    fields: dict[str, Any] = {"name": form.text("name")}
    if form.text("id"):
        fields = asdict(await catalog.usage_pools.get(backend, form.text("id")))
    fields |= {
        "max_concurrent": form.number("seats", least=1),
        "counted_per": form.text("per") or None,
    }
    wanted = _checked(views.UsagePoolRequest, fields)
    return await _save(request, backend, form, catalog.usage_pools, wanted)


@router.post("/settings/tokens", dependencies=[Depends(allowed_to(Permission.MANAGE_TOKENS))])
async def change_token(
    request: Request, server_address: ServerAddressDep, backend: BackendDep, form: PostedForm
) -> Response:
    if form.text("id"):
        await tokens.revoke_token(backend, form.text("id"))
        return notice(request, "the token is revoked")
    life_s = form.number("days", least=0, default=0) * 86400 or None
    fields = {"role": form.text("role"), "name": form.text("name"), "expires_in_seconds": life_s}
    token = await tokens.create_token(backend, _checked(api.TokenRequest, fields))
    if token.role == Role.WORKER:
        command = server_address.public.worker_command(token.token)
        return notice(
            request,
            "run this on each new worker. It is shown only once",
            secrets={"Command": command},
        )
    return notice(
        request, f"the token of {token.name}, shown only once", secrets={"Token": token.token}
    )


def _checked(kind: type[Checked], fields: dict[str, Any]) -> Checked:
    """Validate a form's values by the same rules as the API's request."""
    try:
        return pydantic.TypeAdapter(kind).validate_python(fields)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        raise BadRequestError(f"{fault['loc'][0]}: {fault['msg']}") from None


async def _save(
    request: Request,
    backend: BackendDep,
    form: Form,
    collection: catalog.Collection[Any, Any],
    wanted: Any,
) -> Response:
    subject, record_id = f"{collection.kind.noun} {wanted.name}", form.text("id") or None
    if record_id and form.text("do") == "delete":
        await collection.delete(backend, record_id)
        return notice(request, f"{subject} is deleted")
    await collection.save(backend, wanted, record_id, is_new=record_id is None)
    return notice(request, f"{subject} is saved")
