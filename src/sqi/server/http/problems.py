"""Every failure leaves as `application/problem+json`, under the id of its request."""

import uuid
from collections.abc import Mapping
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sqi import errors
from sqi.protocol.api import Problem
from sqi.protocol.catalog import ADVICE_BY_PATTERN

PROBLEM_TYPE = "application/problem+json"

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_LONGEST_DETAIL = 8000  # a message may quote the input
_STATUS_BY_ERROR = {
    errors.BadRequestError: HTTPStatus.BAD_REQUEST,
    errors.InputError: HTTPStatus.UNPROCESSABLE_ENTITY,
    errors.NotFoundError: HTTPStatus.NOT_FOUND,
    errors.ConflictError: HTTPStatus.CONFLICT,
    errors.ThrottledError: HTTPStatus.TOO_MANY_REQUESTS,
    errors.UnauthenticatedError: HTTPStatus.UNAUTHORIZED,
    errors.ForbiddenError: HTTPStatus.FORBIDDEN,
    errors.UnavailableError: HTTPStatus.SERVICE_UNAVAILABLE,
    errors.StoreFullError: HTTPStatus.INSUFFICIENT_STORAGE,
}
_HEADERS_BY_STATUS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "60"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}


class RequestIds:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id = scope["request_id"] = uuid.uuid4().hex

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = [(b"x-request-id", request_id.encode()), (b"x-api-version", b"1")]
                message["headers"] = [*message.get("headers", []), *added]
            await send(message)

        await self._app(scope, receive, send_with_headers)


def answer_failures_as_problems(app: FastAPI) -> None:
    app.add_middleware(RequestIds)
    for kind in (errors.SqiError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, answer_failure)
    app.add_exception_handler(Exception, answer_failure)


async def answer_failure(request: HTTPConnection, error: Exception) -> JSONResponse:
    status, detail, headers = describe_failure(request, error)
    problem = Problem(
        title=status.phrase,
        status=status,
        detail=detail[:_LONGEST_DETAIL].encode(errors="backslashreplace").decode(),
        instance=request.scope.get("request_id", ""),
    )
    return JSONResponse(asdict(problem), status, headers, PROBLEM_TYPE)


def describe_failure(
    request: HTTPConnection, error: Exception
) -> tuple[HTTPStatus, str, Mapping[str, str]]:
    """The status, the cause and the headers of the answer."""
    status, detail = describe_error(error)
    headers: Mapping[str, str] | None = _HEADERS_BY_STATUS.get(status)
    if isinstance(error, HTTPException):
        headers = error.headers
    if status == HTTPStatus.METHOD_NOT_ALLOWED:
        allowed = _allowed_methods(request)
        headers = {"Allow": allowed}
        detail = f"{request.url.path} does not take {request.scope['method']}; use {allowed}"
    return status, detail, headers or {}


def _allowed_methods(request: HTTPConnection) -> str:
    """Starlette names only those of the first route that has the path."""

    def is_allowed(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] == Match.FULL for route in request.app.routes)

    return ", ".join(filter(is_allowed, _METHODS))


def _describe_fault(fault: Mapping[str, Any]) -> str:
    advice = ADVICE_BY_PATTERN.get(fault.get("ctx", {}).get("pattern"), fault["msg"])
    return f"{' '.join(map(str, fault['loc']))}: {advice}"


def describe_error(error: Exception) -> tuple[HTTPStatus, str]:
    if isinstance(error, HTTPException):
        return HTTPStatus(error.status_code), error.detail
    if isinstance(error, RequestValidationError):
        return HTTPStatus.BAD_REQUEST, "; ".join(map(_describe_fault, error.errors()))
    if isinstance(error, ClientDisconnect):
        return HTTPStatus.BAD_REQUEST, "the request was cut short"
    for kind, status in _STATUS_BY_ERROR.items():
        if isinstance(error, kind):
            return status, str(error)
    return HTTPStatus.INTERNAL_SERVER_ERROR, "an internal error, which the server has logged"
