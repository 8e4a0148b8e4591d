"""A form made from a product's parameters."""

import secrets
from dataclasses import replace
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import InputError
from sqi.protocol.api import LONGEST_NAME
from sqi.server.http.requests import BackendDep
from sqi.server.runtime.backend import Backend
from sqi.server.service import catalog, explanations, products
from sqi.server.service.submission import DEFAULT_PRIORITY, Submission, in_reader, submit_job
from sqi.server.web.rendering import page_router, render
from sqi.server.web.users import CurrentUser, Form, PostedForm
from sqi.templates.checking import check_job

router = page_router()


@router.get("/submit")
async def show_form(
    request: Request, backend: BackendDep, _user: CurrentUser, product: str = ""
) -> Response:
    if not product:
        return render(request, "products", products=await products.list_products(backend))
    return render(
        request,
        "submit",
        product=await products.get_product(backend, product),
        parameters=await products.get_parameters(backend, product),
        queues=await catalog.queues.all(backend),
        priority=DEFAULT_PRIORITY,
        key=secrets.token_hex(16),
    )


@router.post("/submit/fit")
async def count_workers(request: Request, backend: BackendDep, form: PostedForm) -> Response:
    try:
        wanted = await _read(backend, form)
        checked = await in_reader(check_job, wanted.template, wanted.parameters, wanted.source)
        complete = replace(wanted, parameters={**wanted.parameters, **checked.placeholders})
        steps = (await explanations.check_job(backend, complete)).steps if checked.job else []
    except InputError as error:
        return render(request, "fit", steps=[], problem=str(error))  # half-typed, so no failure yet
    return render(request, "fit", steps=steps[:20], problem="")


@router.post("/submit")
async def submit(backend: BackendDep, user: CurrentUser, form: PostedForm) -> Response:
    caller = user.require("jobs.write")
    job = await submit_job(backend, caller, await _read(backend, form))
    return RedirectResponse(f"/jobs/{job.id}", HTTPStatus.SEE_OTHER)


async def _read(backend: Backend, form: Form) -> Submission:
    product = await products.get_product(backend, form.text("product"))
    definitions = await products.get_parameters(backend, product.name)
    may_be_empty = {
        it.name for it in definitions if it.default is not None and it.type in ("STRING", "PATH")
    }
    given = form.starting_with("param.")
    return Submission(
        template=product.template,
        source=product.name,
        parameters={name: text for name, text in given.items() if text or name in may_be_empty},
        name=form.text("name")[:LONGEST_NAME] or None,
        queue_id=form.text("queue") or None,
        priority=form.number("priority", least=1, default=DEFAULT_PRIORITY),
        idempotency_key=form.text("key") or None,
    )
