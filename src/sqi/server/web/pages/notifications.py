"""The notification addresses on the Settings page."""

from fastapi import Request, Response

from sqi.errors import ConflictError, InputError, NotFoundError
from sqi.model.notifications import Occasion, describe_scope
from sqi.protocol.notifications import NotificationAddress, NotificationRequest
from sqi.server.http.proxies import proxy_url_of
from sqi.server.http.requests import BackendDep, ServerAddressDep
from sqi.server.security.principal import Permission
from sqi.server.service.notifications import addresses
from sqi.server.web.field_errors import FieldError, validated
from sqi.server.web.forms import Form, PostedForm
from sqi.server.web.rendering import notice, question
from sqi.server.web.users import WebUser

EVENT_LABELS = {
    Occasion.COMPLETED: "Completed",
    Occasion.WARNINGS: "Has warnings",
    Occasion.FAILED: "Failed",
    Occasion.PAUSED: "Paused itself",
    Occasion.APPROVAL: "Awaits approval",
    Occasion.UNMATCHED: "No worker fits",
    Occasion.QUARANTINED: "Worker quarantined",
}


async def list_rows(backend: BackendDep, user: WebUser) -> list[tuple[NotificationAddress, str]]:
    """Each with whose jobs it hears of."""
    found = await addresses.list_addresses(backend) if user.may(Permission.MANAGE_SETTINGS) else []
    return [(it, describe_scope(it.owner, it.project)) for it in found]


async def change_address(
    request: Request, backend: BackendDep, server_address: ServerAddressDep, form: PostedForm
) -> Response:
    if not form.text("id"):
        return await _add(request, backend, form, proxy_url_of(request, server_address))
    listed = await addresses.list_addresses(backend)
    address = next((it for it in listed if it.id == form.text("id")), None)
    if address is None:
        raise NotFoundError("this address has been removed, so nothing has changed")
    if form.text("do") == "test":
        if problem := (await addresses.send_test(backend, address.id)).problem:
            return notice(request, f"{address.name} got no message: {problem}", tone="warning")
        return notice(request, f"a test message is sent to {address.name}")
    if form.is_unconfirmed:
        details = ["Its URL is forgotten, and messages that it is still owed are dropped."]
        message = f"remove the address {address.name}?"
        return question(request, message, verb="Remove the address", details=details)
    await addresses.remove_address(backend, address.id)
    return notice(request, f"the address {address.name} is removed")


async def _add(request: Request, backend: BackendDep, form: Form, proxy_url: str) -> Response:
    scope = {name: form.text(name) or None for name in ("owner", "project")}
    events = [it for it in Occasion if form.text(f"on-{it}")]
    if any(scope.values()) and len(events) > 1:  # as when all are ticked
        events = [it for it in events if it is not Occasion.QUARANTINED]
    values = {"url": form.text("url"), "name": form.text("name"), "events": events or None}
    wanted = validated(NotificationRequest, values | scope)
    try:
        added = await addresses.add_address(backend, wanted, proxy_url)
    except InputError as error:
        field, _, advice = str(error).partition(": ")
        raise FieldError({"on-quarantined" if field == "events" else field: advice}) from None
    except ConflictError as error:
        raise FieldError({"url": str(error)}) from None
    return notice(request, f"the address {added.name} is added. Its URL is not shown again")
