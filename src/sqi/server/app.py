"""The web application."""

from functools import partial

from fastapi import FastAPI, WebSocket
from starlette.types import ASGIApp, Receive, Scope, Send

from sqi import __version__
from sqi.protocol.api import API_PREFIX
from sqi.protocol.link import LINK_PATH
from sqi.server.api import (
    access,
    catalog,
    description,
    files,
    fleets,
    history,
    jobs,
    monitoring,
    notifications,
    previews,
    products,
    scenes,
    submissions,
    tasks,
    usage,
    worker_link,
    workers,
)
from sqi.server.api.description import DescribedApp
from sqi.server.http.address import ServerAddress
from sqi.server.http.problems import answer_failures_as_problems
from sqi.server.http.requests import address_of
from sqi.server.runtime.backend import Backend
from sqi.server.service.results.previews import keep_preview
from sqi.server.web.site import add_pages
from sqi.server.workers.link_socket import serve_link
from sqi.server.workers.preview_intake import PreviewIntake


def with_backend(app: FastAPI, backend: Backend) -> ASGIApp:
    """Bind the routes to a backend. A leader makes a new one each time that it is elected."""
    preview_intake = PreviewIntake(backend.log_intake.find_attempt, partial(keep_preview, backend))

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        scope["backend"] = backend
        if scope["type"] == "websocket" and scope["path"] == LINK_PATH:
            # Past the middleware, which would cost each link memory and each message time.
            socket = WebSocket(scope, receive, send)
            parts = backend.links, backend.log_intake, preview_intake, backend.tokens
            await serve_link(*parts, socket, address_of(socket))
        else:
            await app(scope, receive, send)

    return serve


def create_app(server_address: ServerAddress | None = None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another host.
    app = DescribedApp(
        title="sqi-farm",
        version=__version__,
        openapi_url=None,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.server_address = server_address
    answer_failures_as_problems(app)
    of_jobs = (submissions, scenes, jobs, tasks, previews, files)
    for part in (*of_jobs, workers, fleets, catalog, products, access, history, usage):
        app.include_router(part.router, prefix=API_PREFIX)
    app.include_router(notifications.router, prefix=API_PREFIX)
    app.include_router(worker_link.router)
    app.include_router(files.worker_router, prefix=API_PREFIX)
    app.include_router(monitoring.router)
    app.include_router(access.health_router)
    app.include_router(description.router)
    add_pages(app)
    _build_routes(app)
    return app


def _build_routes(app: FastAPI) -> None:
    """FastAPI builds each when a path is first compared with it, which would hold the loop."""
    for route in app.routes:
        route.matches({"type": "http", "method": "GET", "path": "/no/such/path", "headers": []})
