"""A form made from a product's parameters."""

import hashlib
import secrets
from collections.abc import Sequence
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import InputError
from sqi.integrations.scenes import Problem
from sqi.model.job_options import JobOptions
from sqi.model.output_paths import is_output, is_relative, unquoted
from sqi.protocol.api import LONGEST_NAME
from sqi.protocol.catalog import Parameter
from sqi.protocol.scenes import LONGEST_PATH
from sqi.server.http.requests import BackendDep
from sqi.server.service import catalog, explanations, products, scenes
from sqi.server.service.submission import Submission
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
    return await _render_form(request, backend, product, {"key": secrets.token_hex(16)})


@router.post("/submit/fit")
async def count_workers(request: Request, backend: BackendDep, form: PostedForm) -> Response:
    try:
        draft = scenes.without_reading(await _read(backend, form))
        steps = await explanations.check_draft(backend, draft)
    except InputError as error:
        return render(request, "fit", steps=[], problem=str(error))  # half-typed, so no failure yet
    return render(request, "fit", steps=steps[:20], problem="")


@router.post("/submit")
async def submit(
    request: Request, backend: BackendDep, caller: JobWriter, form: PostedForm
) -> Response:
    """A scene's failures stop it. Its warnings do so until the user has seen them."""
    wanted = await _read(backend, form)
    await _refuse_relative_outputs(backend, wanted)
    plan = await scenes.make_plan(backend, caller, wanted, request.is_disconnected)
    is_new = bool(plan.problems) and form.text("seen") != _mark(plan.problems)
    if is_new or any(it.is_failure for it in plan.problems):
        typed = form.starting_with("")
        return await _render_form(request, backend, wanted.source, typed, plan.problems)
    job = await scenes.submit_plan(backend, caller, plan)
    return RedirectResponse(f"/jobs/{job.id}", HTTPStatus.SEE_OTHER)


async def _render_form(
    request: Request,
    backend: BackendDep,
    name: str,
    typed: dict[str, str],
    problems: Sequence[Problem] = (),
) -> Response:
    product = await products.get_product(backend, name)
    return render(
        request,
        "submit",
        HTTPStatus.UNPROCESSABLE_ENTITY if problems else HTTPStatus.OK,
        product=product,
        parameters=await products.get_parameters(backend, name),
        takes_scene=scenes.takes_scene(product.template),
        queues=await catalog.queues.all(backend),
        defaults=JobOptions(),
        longest_path=LONGEST_PATH,
        typed=typed,
        problems=problems,
        seen=_mark(problems),
    )


def _mark(problems: Sequence[Problem]) -> str:
    return hashlib.sha256(repr(sorted(it.message for it in problems)).encode()).hexdigest()


async def _read(backend: BackendDep, form: Form) -> Submission:
    product = await products.get_product(backend, form.text("product"))
    definitions = await products.get_parameters(backend, product.name)
    may_be_empty = {
        it.name for it in definitions if it.default is not None and it.type in ("STRING", "PATH")
    }
    paths = {it.name for it in definitions if it.type == "PATH"}
    given = {
        name: unquoted(text) if name in paths else text
        for name, text in form.starting_with("param.").items()
    }
    if len(movie := unquoted(form.text("movie"))) > LONGEST_PATH:
        raise InputError(f"movie: keep to {LONGEST_PATH} characters")
    return Submission(
        template=product.template,
        source=product.name,
        parameters={name: text for name, text in given.items() if text or name in may_be_empty},
        name=form.text("name")[:LONGEST_NAME] or None,
        queue_id=form.text("queue") or None,
        options=form.job_options(),
        movie=movie or None,
        idempotency_key=form.text("key") or None,
    )


async def _refuse_relative_outputs(backend: BackendDep, wanted: Submission) -> None:
    definitions = await products.get_parameters(backend, wanted.source)
    outputs = [
        (_label(it), wanted.parameters.get(it.name, ""))
        for it in definitions
        # The user cannot mend a path that is not typed, so the job gets a warning instead.
        if it.type == "PATH" and is_output(it.name, it.data_flow) and not it.allowed_values
    ]
    for label, path in [*outputs, ("Movie", wanted.movie or "")]:
        if is_relative(path):
            is_scene = scenes.takes_scene(wanted.template)
            beside = ", or start it with // for the scene's folder" if is_scene else ""
            raise InputError(
                f"{label}: {path[:300]!r} is not a full path, so the results would be removed "
                "with the task's own folder. Write it from the root of shared storage, such as "
                rf"/mnt/renders or Z:\renders{beside}"
            )


def _label(parameter: Parameter) -> str:
    return (parameter.user_interface and parameter.user_interface.label) or parameter.name
