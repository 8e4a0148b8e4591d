"""All pages, and their files."""

from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from sqi.errors import NotFoundError, SqiError
from sqi.server.http.problems import answer_failure, describe_failure
from sqi.server.web.pages import (
    editing,
    farm,
    history,
    job,
    job_actions,
    jobs,
    settings,
    sign_in,
    stored_files,
    submit,
    task,
    usage,
    workers,
)
from sqi.server.web.rendering import SECURITY_HEADERS, page_router, problem
from sqi.server.web.users import cookie_name, identify

_STATIC_DIR = Path(__file__).with_name("static")
# Python would take these from the Windows registry, where they are often wrong.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in _STATIC_DIR.iterdir() if path.suffix in _MEDIA_TYPES}

_router = page_router()


@_router.get("/static/{name}")
async def get_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFoundError(f"there is no file {name!r}")
    headers = {"Cache-Control": "max-age=300"}
    return FileResponse(_FILES[name], headers=headers, media_type=_MEDIA_TYPES[_FILES[name].suffix])


ROUTERS = [
    _router,
    *(it.router for it in (farm, jobs, job_actions, job, editing, task, stored_files, submit)),
    *(it.router for it in (workers, history, usage, settings, sign_in)),
]


async def _answer_unrouted(request: Request, error: Exception) -> Response:
    """Answer a request that matched no route with an error page and the pages' headers."""
    path = request.url.path
    if request.scope["type"] != "http" or f"{path}/".startswith("/api/"):
        return await answer_failure(request, error)
    if "text/html" in request.headers.get("accept", ""):
        status, message, headers = describe_failure(request, error)
        if status == HTTPStatus.NOT_FOUND:
            message = f"there is no page at {path}; check the address"
        if cookie_name(request) in request.cookies:
            with suppress(SqiError):  # only so that the page has its navigation
                await identify(request, request.scope["backend"])
        response = problem(request, status, message)
        response.headers.update(headers)
    else:
        response = await answer_failure(request, error)
    response.headers.update({**SECURITY_HEADERS, "Cache-Control": "no-store"})
    return response


def add_pages(app: FastAPI) -> None:
    app.add_exception_handler(HTTPException, _answer_unrouted)
    for router in ROUTERS:
        app.include_router(router)
