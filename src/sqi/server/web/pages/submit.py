"""A form made from a product's parameters."""

import hashlib
import secrets
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import InputError, NotFoundError
from sqi.integrations.scenes import Problem
from sqi.model.job_options import JobOptions
from sqi.protocol import api
from sqi.protocol.catalog import Product, Queue
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Principal
from sqi.server.service import catalog, jobs
from sqi.server.service.submitting import checks, products, scenes
from sqi.server.service.submitting.submission import Submission
from sqi.server.web.forms import PostedForm
from sqi.server.web.pages.jobs import queue_names
from sqi.server.web.pages.option_fields import option_texts
from sqi.server.web.pages.parameter_fields import in_groups
from sqi.server.web.pages.submit_form import (
    SubmitForm,
    idempotency_key_of,
    product_fields,
    queue_fields,
)
from sqi.server.web.pages.unknown_workers import ask_about_unknown_workers
from sqi.server.web.rendering import page_router, problem, render
from sqi.server.web.users import CurrentUser, JobWriter

router = page_router()

_STEPS_SHOWN = 20
_STOP_ALL_WORKERS = ("undefined_pool", "small_pool")  # kinds of reasons


@router.get("/submit")
async def show_form(
    request: Request, backend: BackendDep, _user: CurrentUser, product: str = ""
) -> Response:
    if not product:
        return render(request, "products", products=await products.list_products(backend))
    chosen = await products.get_product(backend, product)
    return await _render_form(request, backend, chosen, {"key": secrets.token_hex(16)})


@router.post("/submit/fit")
async def count_workers(request: Request, backend: BackendDep, posted: PostedForm) -> Response:
    form = await SubmitForm.read(backend, posted)
    steps: list[api.StepExplanation] = []
    faults: list[str] = []  # half-typed, so no failure yet
    try:
        draft = scenes.without_reading(await form.submission(backend))
        steps = await checks.check_draft(backend, draft)
    except (InputError, NotFoundError) as error:
        advice = form.advice_by_input(error).items()
        faults = [f"{form.label_of(name)}: {it}" for name, it in advice] or [str(error)]
    return render(
        request,
        "fit",
        steps=[(it, _count_ready(it, form.queue)) for it in steps[:_STEPS_SHOWN]],
        step_count=len(steps),
        queue=form.queue,
        faults=faults,
    )


@router.post("/submit")
async def submit(
    request: Request, backend: BackendDep, caller: JobWriter, posted: PostedForm
) -> Response:
    """A scene's failures stop it. Its warnings do so until the user has seen them."""
    form, typed = await SubmitForm.read(backend, posted), posted.starting_with("")
    try:
        wanted = await form.submission(backend)
        form.refuse_relative_outputs(wanted)
        options = wanted.options
        if asked := await ask_about_unknown_workers(request, backend, posted, options, "Submit"):
            return asked
        plan = await scenes.make_plan(backend, caller, wanted)
        is_new = bool(plan.problems) and posted.text("seen") != _mark(plan.problems)
        if is_new or any(it.is_failure for it in plan.problems):
            return await _render_form(request, backend, form.product, typed, plan.problems)
        job = await scenes.submit_plan(backend, caller, plan)
    except (InputError, NotFoundError) as error:
        if made := await find_made_job(backend, caller, idempotency_key_of(posted)):
            return await _render_form(request, backend, form.product, typed, made=made)
        if advice := form.advice_by_input(error):
            return problem(request, HTTPStatus.UNPROCESSABLE_ENTITY, str(error), advice)
        raise
    return RedirectResponse(f"/jobs/{job.id}", HTTPStatus.SEE_OTHER)


async def find_made_job(backend: BackendDep, caller: Principal, key: str | None) -> api.Job | None:
    """The job that a form made with other values, when the answer did not arrive."""
    if key:
        with suppress(NotFoundError):
            return await jobs.get_job(backend, Submission(idempotency_key=key).job_id(caller))
    return None


async def _render_form(
    request: Request,
    backend: BackendDep,
    product: Product,
    typed: dict[str, str],
    problems: Sequence[Problem] = (),
    made: api.Job | None = None,
) -> Response:
    fields, queues = await product_fields(backend, product), await catalog.queues.all(backend)
    return render(
        request,
        "submit",
        HTTPStatus.UNPROCESSABLE_ENTITY if problems or made else HTTPStatus.OK,
        product=product,
        groups=in_groups(fields),
        takes_scene=scenes.takes_scene(product.template),
        queues=[(it, in_groups(await queue_fields(it, fields))) for it in queues],
        queue_names=await queue_names(backend),
        typed=option_texts(JobOptions()) | typed,
        problems=problems,
        seen=_mark(problems),
        made=made,
    )


def _mark(problems: Sequence[Problem]) -> str:
    return hashlib.sha256(repr(sorted(it.message for it in problems)).encode()).hexdigest()


def _count_ready(step: api.StepExplanation, queue: Queue | None) -> int:
    """The workers that would take the step as soon as they have room."""
    if (queue and queue.paused) or any(it.kind in _STOP_ALL_WORKERS for it in step.reasons):
        return 0
    unmapped = [it.details["workers"]["count"] for it in step.reasons if it.kind == "unmapped_path"]
    return min(step.available_worker_count, step.fitting_worker_count - sum(unmapped))
