"""Starting and stopping a server."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import uvicorn

from sqi.errors import SqiError
from sqi.protocol.link import MAX_WORKER_FRAME_BYTES
from sqi.protocol.local import ADMIN_TOKEN_FILE
from sqi.server.app import create_app
from sqi.server.config import ServerConfig
from sqi.server.data_dir import (
    occupy_data_dir,
    provide_tls_files,
    provide_token_files,
    published_url,
)
from sqi.server.entrance import Entrance
from sqi.server.listening import Port, open_port
from sqi.server.service.backend import Backend
from sqi.server.service.retention import remove_old_jobs
from sqi.server.service.submission import warm_up
from sqi.server.tls import prepare_tls
from sqi.store.database import DATABASE_FILE, Database
from sqi.store.migrate import migrate

logger = logging.getLogger(__name__)

_SHUTDOWN_PATIENCE_S = 5

# Runs beside the server, given its URL and the event that asks it to end. The server answers
# until it has ended, and its result is the exit status.
Companion = Callable[[str, asyncio.Event], Awaitable[int]]


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `_run` takes the signals, because the companion must end first


def serve(config: ServerConfig, companion: Companion | None = None) -> int:
    """Serve until SIGINT or SIGTERM, and return the exit status."""
    with occupy_data_dir(config.data_dir):
        port = open_port(config.listen)
        with port.socket, closing(Database(config.data_dir / DATABASE_FILE)) as database:
            migrate(database)
            return asyncio.run(_run(config, database, port, companion or _wait_for_stop))


async def _run(config: ServerConfig, database: Database, port: Port, companion: Companion) -> int:
    stop = _stop_on_signals()
    backend = Backend(config, database)
    await backend.tokens.load()
    await backend.feed.reserve_seqs()
    await backend.loop.load()
    with ExitStack() as stack:
        try:
            entrance = Entrance(config, port, prepare_tls(config, port, database))
            provide_tls_files(config.data_dir, entrance.tls)
            url = entrance.local_url
            admin = await provide_token_files(config.data_dir, backend.tokens)
            stack.enter_context(published_url(config.data_dir, url, announce=config.announce))
        except OSError as error:
            raise SqiError(f"cannot write {error.filename}: {error.strerror}") from error
        logger.info("serving at %s", url)
        logger.info("the admin token is in %s", config.data_dir / ADMIN_TOKEN_FILE)
        entrance.show_join_command()
        if config.announce:
            entrance.show_sign_in_link(database, admin)
        return await _answer(backend, entrance, companion, stop)


async def _answer(
    backend: Backend, entrance: Entrance, companion: Companion, stop: asyncio.Event
) -> int:
    http = _HttpServer(_http_config(backend, entrance))
    async with asyncio.TaskGroup() as group:
        chores = [
            group.create_task(backend.loop.run()),
            group.create_task(backend.links.watch_leases()),
            group.create_task(remove_old_jobs(backend)),
            group.create_task(backend.feed.keep_seqs_reserved()),
            group.create_task(backend.webhook.deliver()),
            group.create_task(warm_up()),
        ]
        if entrance.tls:
            chores.append(group.create_task(entrance.tls.keep_valid()))
        serving = group.create_task(http.serve([entrance.port.socket]))
        exit_status = await companion(entrance.local_url, stop)
        http.should_exit = True
        await serving
        for chore in chores:
            chore.cancel()
    return exit_status


def _http_config(backend: Backend, entrance: Entrance) -> uvicorn.Config:
    config = uvicorn.Config(
        create_app(backend, entrance),
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="websockets-sansio",
        ws_max_size=MAX_WORKER_FRAME_BYTES,
        ws_ping_interval=None,  # heartbeats do this job, with a timeout that the operator sets
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=_SHUTDOWN_PATIENCE_S,
    )
    config.load()
    # Our own context, so that a renewed certificate needs no restart.
    config.ssl = entrance.tls.context if entrance.tls else None
    return config


def _stop_on_signals() -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stop.set)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop


async def _wait_for_stop(_url: str, stop: asyncio.Event) -> int:
    await stop.wait()
    return 0
