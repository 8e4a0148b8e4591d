"""The page of queues, farms, pools and tokens, and the forms of all but tokens."""

from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

from fastapi import Depends, Request, Response

from sqi.errors import BadRequestError, ConflictError, NotFoundError
from sqi.formatting import counted
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.states import Role
from sqi.protocol import catalog as views
from sqi.protocol import consequences
from sqi.protocol.api import LONGEST_NAME
from sqi.server.http.requests import BackendDep, ServerAddressDep
from sqi.server.security.principal import Permission
from sqi.server.service import catalog
from sqi.server.web.durations import read_duration
from sqi.server.web.field_errors import FieldError, validated
from sqi.server.web.forms import Form, PostedForm
from sqi.server.web.pages import notifications, tokens
from sqi.server.web.pages.address import address_for_others
from sqi.server.web.pages.jobs import PageNumber, queue_names
from sqi.server.web.rendering import notice, page_router, question, render
from sqi.server.web.users import CurrentUser, allowed_to

_MANAGES = [Depends(allowed_to(Permission.MANAGE_SETTINGS))]

router = page_router()
router.post("/settings/tokens")(tokens.change_token)
router.post("/settings/notifications", dependencies=_MANAGES)(notifications.change_address)


@router.get("/settings")
async def show_settings(
    request: Request,
    backend: BackendDep,
    user: CurrentUser,
    server_address: ServerAddressDep,
    q: str = "",
    page: PageNumber = 1,
) -> Response:
    address = address_for_others(request, server_address)
    return render(
        request,
        "settings",
        farms={farm.id: farm for farm in await catalog.farms.all(backend)},
        queues=await catalog.queues.all(backend),
        pools=await catalog.usage_pools.all(backend),
        tokens=tokens.list_rows(backend, user, q, page),
        roles=list(Role),
        addresses=await notifications.list_rows(backend, user),
        event_labels=notifications.EVENT_LABELS,
        join_command=address.worker_command("TOKEN"),
        is_local_only=server_address.port.is_loopback and address == server_address.public,
    )


@router.post("/settings/queues", dependencies=_MANAGES)
async def change_queue(request: Request, backend: BackendDep, form: PostedForm) -> Response:
    queue = await _chosen(backend, form, catalog.queues)
    if queue and form.text("do") == "delete":
        return await _delete_queue(request, backend, form, queue)
    if queue and form.text("do") in ("pause", "resume"):
        return await _set_paused(request, backend, queue, paused=form.text("do") == "pause")
    if queue and form.text("do") == "limits":
        limited = asdict(queue) | {"environments": None} | _time_limits(form)
        wanted = validated(views.QueueRequest, limited)
        return await _save(request, backend, catalog.queues, queue, wanted)
    if queue and form.text("do") == "rules":
        wanted = validated(
            views.QueueRequest, asdict(queue) | {"environments": None} | _rules(form)
        )
        return await _save(request, backend, catalog.queues, queue, wanted)
    new = {"name": form.text("name"), "farm_id": form.text("farm") or DEFAULT_ID}
    values = (asdict(queue) if queue else new) | {
        "environments": None,
        "priority": form.text("priority") or 0,
        "max_concurrent_tasks": form.text("cap") or 0,
    }
    wanted = validated(views.QueueRequest, values, max_concurrent_tasks="cap")
    try:
        await catalog.farms.get(backend, wanted.farm_id)
    except NotFoundError:
        raise FieldError({"farm": "this farm has been deleted; choose another"}) from None
    return await _save(request, backend, catalog.queues, queue, wanted)


@router.post("/settings/farms", dependencies=_MANAGES)
async def set_farm_limits(request: Request, backend: BackendDep, form: PostedForm) -> Response:
    farm = await _chosen(backend, form, catalog.farms)
    if farm is None:
        raise BadRequestError("name the farm by its id")
    wanted = validated(views.FarmRequest, asdict(farm) | _time_limits(form))
    return await _save(request, backend, catalog.farms, farm, wanted)


def _rules(form: Form) -> dict[str, object]:
    names = [it.strip() for it in form.text("allowed_submitters").splitlines() if it.strip()]
    if any(len(it) > LONGEST_NAME for it in names):
        advice = f"write one name a line, of at most {LONGEST_NAME} characters"
        raise FieldError({"allowed_submitters": advice})
    return {
        "max_priority": form.text("max_priority") or None,
        "allowed_submitters": list(dict.fromkeys(names)),
    }


def _time_limits(form: Form) -> dict[str, int | None]:
    names = ("timeout_seconds", "stall_timeout_seconds")
    return {name: read_duration(name, form.text(name)) for name in names}


async def _set_paused(
    request: Request, backend: BackendDep, queue: views.Queue, *, paused: bool
) -> Response:
    subject, count = await _subject(backend, queue), queue.running_task_count
    if queue.paused == paused:
        state = "was paused already" if paused else "was not paused"
        return notice(request, f"{subject} {state}", tone="neutral")
    wanted = validated(views.QueueRequest, asdict(queue) | {"environments": None, "paused": paused})
    await catalog.queues.save(backend, wanted, queue.id, is_new=False)
    if not paused:
        # The cap in force, since the field may hold one that is typed and not yet saved.
        cap = queue.max_concurrent_tasks
        limit = f"a cap of {counted(cap, 'task')}" if cap else "no task cap"
        return notice(request, f"{subject} is resumed, with {limit}")
    rest = f"; it finishes the {counted(count, 'task')} that it runs" if count else ""
    return notice(request, f"{subject} is paused{rest}")


async def _delete_queue(
    request: Request, backend: BackendDep, form: Form, queue: views.Queue
) -> Response:
    use = await catalog.get_queue_use(backend, queue)
    if use.active_job_count:
        raise ConflictError(
            f"{await _subject(backend, queue)} cannot be deleted while it has "
            f"{counted(use.active_job_count, 'job')} under way; wait, or cancel on the Jobs page"
        )
    details = consequences.of_deleting_queue(queue.name, use.ended_job_count, use.worker_count)
    return await _delete(request, backend, form, catalog.queues, queue, details)


@router.post("/settings/pools", dependencies=_MANAGES)
async def change_pool(request: Request, backend: BackendDep, form: PostedForm) -> Response:
    pool = await _chosen(backend, form, catalog.usage_pools)
    if pool and form.text("do") == "delete":
        details = consequences.of_deleting_pool(
            pool, await catalog.count_jobs_needing(backend, pool)
        )
        return await _delete(request, backend, form, catalog.usage_pools, pool, details)
    values = (vars(pool) if pool else {"name": form.text("name")}) | {
        "max_concurrent": form.text("seats"),
        "counted_per": form.text("per") or None,
    }
    wanted = validated(views.UsagePoolRequest, values, max_concurrent="seats", counted_per="per")
    return await _save(request, backend, catalog.usage_pools, pool, wanted)


async def _chosen(
    backend: BackendDep, form: Form, collection: catalog.Collection[Any, catalog.View]
) -> catalog.View | None:
    """None for the form that adds one."""
    if not form.text("id"):
        return None
    with suppress(NotFoundError):
        return await collection.get(backend, form.text("id"))
    raise NotFoundError(f"this {collection.kind.noun} has been deleted, so nothing has changed")


async def _subject(backend: BackendDep, record: views.Queue | views.Farm | views.UsagePool) -> str:
    if isinstance(record, views.Farm):
        return f"farm {record.name}"
    if isinstance(record, views.Queue):
        return f"queue {(await queue_names(backend)).get(record.id, record.name)}"
    return f"usage pool {record.name}"


async def _save(
    request: Request,
    backend: BackendDep,
    collection: catalog.Collection[Any, Any],
    earlier: Any,
    wanted: Any,
) -> Response:
    if earlier is None:
        try:
            added = await collection.save(backend, wanted, is_new=True)
        except ConflictError as error:
            raise FieldError({"name": f"{error}; choose another name"}) from None
        return notice(request, f"{await _subject(backend, added)} is added")
    subject = await _subject(backend, earlier)
    saved = await collection.save(backend, wanted, earlier.id, is_new=False)
    if all(getattr(saved, it.name) == getattr(earlier, it.name) for it in fields(wanted)):
        return notice(request, f"nothing has changed in {subject}", tone="neutral")
    return notice(request, f"{subject} is saved")


async def _delete(
    request: Request,
    backend: BackendDep,
    form: Form,
    collection: catalog.Collection[Any, Any],
    record: views.Queue | views.UsagePool,
    details: list[str],
) -> Response:
    subject = await _subject(backend, record)
    if form.is_unconfirmed:
        details = details or ["No job needs it."]
        verb = f"Delete the {collection.kind.noun}"
        return question(request, f"delete {subject}?", verb=verb, details=details)
    await collection.delete(backend, record.id)
    return notice(request, f"{subject} is deleted")
