"""Asking about a worker's name that matches none, before a job runs where it should not."""

from fastapi import Request, Response

from sqi.model.job_options import JobOptions
from sqi.server.http.requests import BackendDep
from sqi.server.service import explanations
from sqi.server.web.controls import with_controls
from sqi.server.web.forms import Form
from sqi.server.web.rendering import question


async def ask_about_unknown_workers(
    request: Request, backend: BackendDep, form: Form, options: JobOptions, verb: str
) -> Response | None:
    """It is no fault, since the worker may be yet to join."""
    if not (form.is_unconfirmed and (options.only or options.exclude)):
        return None
    found = await explanations.find_unknown_workers(backend, options)
    if not found:
        return None
    details = [with_controls(it.message) for it in found]
    return question(request, "is each worker's name right?", verb=f"{verb} anyway", details=details)
