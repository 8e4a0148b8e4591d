"""A form made from a product's parameters."""

import secrets
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import InputError
from sqi.model.job_options import JobOptions
from sqi.protocol.api import LONGEST_NAME
from sqi.server.http.requests import BackendDep
from sqi.server.service import catalog, explanations, products
from sqi.server.service.submission import Submission
from sqi.server.service.submit import submit_job
from sqi.server.web.forms import Form, PostedForm
from sqi.server.web.rendering import page_router, render
from sqi.server.web.users import CurrentUser, JobWriter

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
        defaults=JobOptions(),
        key=secrets.token_hex(16),
    )


@router.post("/submit/fit")
async def count_workers(request: Request, backend: BackendDep, form: PostedForm) -> Response:
    try:
        steps = await explanations.check_draft(backend, await _read(backend, form))
    except InputError as error:
        return render(request, "fit", steps=[], problem=str(error))  # half-typed, so no failure yet
    return render(request, "fit", steps=steps[:20], problem="")


@router.post("/submit")
async def submit(backend: BackendDep, caller: JobWriter, form: PostedForm) -> Response:
    job = await submit_job(backend, caller, await _read(backend, form))
    return RedirectResponse(f"/jobs/{job.id}", HTTPStatus.SEE_OTHER)


async def _read(backend: BackendDep, form: Form) -> Submission:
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
        options=form.job_options(),
        idempotency_key=form.text("key") or None,
    )
