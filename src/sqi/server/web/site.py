"""All pages, and their files."""

from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse

from sqi.errors import NotFoundError
from sqi.server.web import farm, job, jobs, settings, sign_in, submit, task, workers
from sqi.server.web.rendering import page_router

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
    *(it.router for it in (farm, jobs, job, task, workers, submit, settings, sign_in)),
]


def add_pages(app: FastAPI) -> None:
    for router in ROUTERS:
        app.include_router(router)
