"""Turning templates into responses, and failures into pages."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any, Literal
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from sqi import __version__
from sqi.errors import SqiError
from sqi.formatting import counted, file_size, some_of
from sqi.model.warning_wording import status_with_warnings, where_warned
from sqi.server.http.problems import describe_error
from sqi.server.http.requests import bearer_token
from sqi.server.web import wording
from sqi.server.web.controls import with_controls
from sqi.server.web.durations import spell_duration
from sqi.server.web.field_errors import FieldError, advice_for

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "counted": counted,
    "some_of": some_of,
    "number": "{:,}".format,
    "file_size": file_size,
    "with_warnings": status_with_warnings,
    "where_warned": where_warned,
    "span": wording.span,
    "time_left": wording.time_left,
    "from_now": wording.from_now,
    "core_hours": wording.core_hours,
    "prerequisite_steps": wording.prerequisite_steps,
    "memory": wording.memory,
    "transfer_status": wording.transfer_status,
    "sentence": wording.sentence,
    "prose": wording.prose,
    "with_controls": with_controls,
    "spell_duration": spell_duration,
}
_templates.globals["option_labels"] = wording.OPTION_LABELS


def render(request: Request, template: str, http_status: int = 200, **values: object) -> Response:
    page = _templates.get_template(f"{template}.html").render(
        path=request.url.path,
        query=request.query_params,
        link=partial(_link, request),
        user=getattr(request.state, "user", None),
        version=__version__,
        **values,
    )
    return HTMLResponse(page, http_status)


def notice(
    request: Request,
    message: str,
    *,
    tone: Literal["done", "neutral", "warning"] = "done",
    details: Sequence[str] = (),
    secrets: Mapping[str, str] | None = None,
) -> Response:
    """The answer to a form. The script shows it on the page that sent the form.

    `secrets` are texts to copy, by their captions. They stay under the form until dismissed.
    """
    return render(request, "notice", message=message, tone=tone, details=details, secrets=secrets)


def question(
    request: Request,
    message: str,
    *,
    verb: str,
    details: Sequence[str] = (),
    pinned: Mapping[str, str] | None = None,
) -> Response:
    """Say what a form would destroy. If the user presses `verb`, the script sends it again.

    It then adds the `pinned` fields, so that no more is done than the question has told of.
    """
    values = {"message": message, "verb": verb, "details": details, "pinned": pinned or {}}
    return render(request, "question", HTTPStatus.OK, **values)


def problem(
    request: Request, http_status: int, message: str, fields: Mapping[str, str] | None = None
) -> Response:
    return render(request, "notice", http_status, message=message, tone="problem", fields=fields)


def is_from_script(request: Request) -> bool:
    return "x-script" in request.headers


def _link(request: Request, **changes: object) -> str:
    """This page's address with some of its query changed. None removes a key."""
    query = {**request.query_params, **changes}
    kept = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{request.url.path}?{urlencode(kept)}".removesuffix("?")


def _answer_failure(request: Request, error: Exception) -> Response:
    status, message = describe_error(error)
    is_navigation = bearer_token(request) is None and not is_from_script(request)
    if status == HTTPStatus.UNAUTHORIZED and is_navigation:
        target = _link(request) if request.method == "GET" else "/"
        return RedirectResponse(f"/sign-in?{urlencode({'next': target})}", HTTPStatus.SEE_OTHER)
    if isinstance(error, RequestValidationError):
        message = _describe_bad_address(error.errors())
    fields = error.advice_by_field if isinstance(error, FieldError) else None
    return problem(request, status, message, fields)


def _describe_bad_address(faults: Sequence[Mapping[str, Any]]) -> str:
    """A parameter that takes several types has a fault for each."""
    name, given = faults[0]["loc"][1], str(faults[0]["input"])[:100]
    return (
        f"the address has {name}={given}, which this page cannot use; "
        f"leave it out, or {advice_for(faults[0])}"
    )


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            try:
                response = await handle(request)
            except (SqiError, HTTPException, RequestValidationError) as error:
                response = _answer_failure(request, error)
            response.headers.update(SECURITY_HEADERS)
            if is_from_script(request) and (user := getattr(request.state, "user", None)):
                response.headers["X-CSRF"] = user.csrf  # it changes with each sign-in
            response.headers.setdefault("Cache-Control", "no-store")
            return response

        return handle_page


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)
