"""Turning templates into responses, and failures into pages."""

from collections.abc import Callable, Coroutine
from functools import partial
from http import HTTPStatus
from typing import Any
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
    "memory": wording.memory,
    "sentence": wording.sentence,
}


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


def notice(request: Request, message: str, *, copy: str = "") -> Response:
    """The answer to a form. The script shows it on the page that sent the form."""
    return render(request, "notice", message=message, copy=copy, is_problem=False)


def _link(request: Request, **changes: object) -> str:
    """This page's address with some of its query changed. None removes a key."""
    query = {**request.query_params, **changes}
    kept = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{request.url.path}?{urlencode(kept)}".removesuffix("?")


def _answer_failure(request: Request, error: Exception) -> Response:
    status, message = describe_error(error)
    if status == HTTPStatus.UNAUTHORIZED and bearer_token(request) is None:
        target = _link(request) if request.method == "GET" else "/"
        return RedirectResponse(f"/sign-in?{urlencode({'next': target})}", HTTPStatus.SEE_OTHER)
    return render(request, "notice", status, message=message, copy="", is_problem=True)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            try:
                response = await handle(request)
            except (SqiError, HTTPException, RequestValidationError) as error:
                response = _answer_failure(request, error)
            response.headers.update(SECURITY_HEADERS)
            response.headers.setdefault("Cache-Control", "no-store")
            return response

        return handle_page


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)
