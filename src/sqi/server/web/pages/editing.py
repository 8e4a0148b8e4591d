"""The forms that change a job, and that submit a copy of it."""

import secrets
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import ConflictError, InputError, NotFoundError
from sqi.model.job_options import JobOptions, JobPatch
from sqi.protocol import api
from sqi.server.http.requests import BackendDep
from sqi.server.service import jobs
from sqi.server.service.steering import editing
from sqi.server.service.submitting import resubmit
from sqi.server.web.field_errors import FieldError
from sqi.server.web.forms import PostedForm
from sqi.server.web.pages.job_form import JobForm
from sqi.server.web.pages.short_ids import redirect_if_short
from sqi.server.web.pages.submit import find_made_job
from sqi.server.web.pages.submit_form import idempotency_key_of
from sqi.server.web.pages.unknown_workers import ask_about_unknown_workers
from sqi.server.web.rendering import notice, page_router, render
from sqi.server.web.users import CurrentUser, JobWriter

router = page_router()


@router.get("/jobs/{job_id}/edit")
async def show_edit_form(
    request: Request, backend: BackendDep, _user: CurrentUser, job_id: str
) -> Response:
    if redirect := await redirect_if_short(request, backend, job_id):
        return redirect
    form = await JobForm.load(backend, job_id)
    return render(request, "edit", typed=form.present_texts(), **await form.page_values(backend))


@router.post("/jobs/{job_id}/edit")
async def edit(
    request: Request, backend: BackendDep, caller: JobWriter, posted: PostedForm, job_id: str
) -> Response:
    """The form tells what each field held at first, since the job may have changed meanwhile."""
    await jobs.authorize_change(backend, caller, job_id)
    form = await JobForm.load(backend, job_id)
    patch = await form.read_changes(backend, posted, posted.starting_with("was."))
    try:
        changed = patch.apply_to(JobOptions())
        if asked := await ask_about_unknown_workers(request, backend, posted, changed, "Save"):
            return asked
        has_changed = patch != JobPatch() and await editing.edit_job(backend, caller, job_id, patch)
    except (InputError, NotFoundError, ConflictError) as error:
        if advice := form.advice_by_input(posted, error):
            raise FieldError(advice) from None
        raise
    if not has_changed:
        return notice(request, "nothing has changed: the job has these values", tone="neutral")
    return RedirectResponse(f"/jobs/{job_id}", HTTPStatus.SEE_OTHER)


@router.get("/jobs/{job_id}/resubmit")
async def show_copy_form(
    request: Request, backend: BackendDep, _user: CurrentUser, job_id: str
) -> Response:
    if redirect := await redirect_if_short(request, backend, job_id):
        return redirect
    form = await JobForm.load(backend, job_id)
    return await _render_copy_form(request, backend, form, {"key": secrets.token_hex(16)})


@router.post("/jobs/{job_id}/resubmit")
async def submit_copy(
    request: Request, backend: BackendDep, caller: JobWriter, posted: PostedForm, job_id: str
) -> Response:
    """The copy has what the form shows, even if the job has changed meanwhile."""
    form, key = await JobForm.load(backend, job_id), idempotency_key_of(posted)
    patch = await form.read_changes(backend, posted, form.present_texts())
    try:
        changed = patch.apply_to(JobOptions())
        if asked := await ask_about_unknown_workers(request, backend, posted, changed, "Submit"):
            return asked
        copy = await resubmit.resubmit_job(
            backend, caller, job_id, patch, paused=bool(posted.text("paused")), idempotency_key=key
        )
    except (InputError, NotFoundError, ConflictError) as error:
        if made := await find_made_job(backend, caller, key):
            return await _render_copy_form(request, backend, form, posted.starting_with(""), made)
        if advice := form.advice_by_input(posted, error):
            raise FieldError(advice) from None
        raise
    return RedirectResponse(f"/jobs/{copy.id}", HTTPStatus.SEE_OTHER)


async def _render_copy_form(
    request: Request,
    backend: BackendDep,
    form: JobForm,
    typed: dict[str, str],
    made: api.Job | None = None,
) -> Response:
    return render(
        request,
        "resubmit",
        HTTPStatus.UNPROCESSABLE_ENTITY if made else HTTPStatus.OK,
        typed=form.present_texts() | typed,
        made=made,
        **await form.page_values(backend),
    )
