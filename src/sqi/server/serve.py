"""Starting and stopping a server."""

import asyncio
import gc
import logging
import os
import shlex
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Protocol

import uvicorn
from starlette.types import ASGIApp

from sqi.connect.local import ADMIN_TOKEN_FILE, JOIN_TOKEN_FILE, LocalServer
from sqi.errors import SqiError, UnavailableError
from sqi.protocol.link import MAX_WORKER_FRAME_BYTES
from sqi.server.api.blobs import BlobRoute
from sqi.server.app import create_app, with_backend
from sqi.server.config import ServerConfig
from sqi.server.data.directory import (
    check_log_folder,
    close_to_others,
    lock_data_dir,
    provide_tls_files,
    provide_token_files,
    published_url,
    reporting_file_faults,
)
from sqi.server.files.store import FileStore
from sqi.server.http.address import ServerAddress
from sqi.server.http.listening import Port, allow_many_connections, open_port
from sqi.server.runtime.backend import Backend
from sqi.server.runtime.term import load_term, run_term
from sqi.server.security.principal import Principal
from sqi.server.security.tls import prepare_tls
from sqi.server.service.notifications.unmatched import watch_unmatched
from sqi.server.service.sign_ins import create_link_path
from sqi.server.service.template_reader import warm_up
from sqi.store.database import Database
from sqi.store.migrate import migrate
from sqi.store.postgres import PostgresDatabase
from sqi.store.sqlite import DATABASE_FILE, SqliteDatabase

logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_S = 5
_SETTLING_TIMEOUT_S = 15

# Runs beside the server, given its URL and the event that asks it to end. The server answers
# until it has ended, and its result is the exit status.
Companion = Callable[[str, asyncio.Event], Awaitable[int]]


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `_run` takes the signals, because the companion must end first


class _Role(Protocol):
    """What this server does for the farm."""

    @property
    def app(self) -> ASGIApp: ...

    @property
    def has_settled(self) -> asyncio.Event: ...

    async def run(self) -> None: ...


class _OnlyServer:
    def __init__(self, backend: Backend, server_address: ServerAddress) -> None:
        self.app = with_backend(create_app(server_address), backend)
        self.has_settled = asyncio.Event()
        self._backend = backend

    async def run(self) -> None:
        self.has_settled.set()
        await run_term(self._backend, watch_unmatched)


def serve(config: ServerConfig, companion: Companion | None = None) -> int:
    """Serve until SIGINT or SIGTERM, and return the exit status."""
    allow_many_connections()
    with lock_data_dir(config.data_dir):
        port = open_port(config.listen)
        with port.socket, closing(_open_database(config)) as database:
            migrate(database)
            with reporting_file_faults(config.data_dir):
                close_to_others(config)
            with asyncio.Runner(loop_factory=_new_event_loop) as runner:
                return runner.run(_run(config, database, port, companion or _wait_for_stop))


def _new_event_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _tune_interpreter() -> None:
    # By default the collector scans every worker and job each few hundred assignments.
    gc.collect()
    gc.freeze()
    # The middle generation stays small, because a pass over it holds the event loop.
    gc.set_threshold(20_000, 1, 10)
    sys.setswitchinterval(0.001)  # the loop waits this long for a busy thread, at each socket


def _open_database(config: ServerConfig) -> Database:
    if config.database:
        return PostgresDatabase(config.database, config.leader_timeout.total_seconds())
    return SqliteDatabase(config.data_dir / DATABASE_FILE)


async def _run(config: ServerConfig, database: Database, port: Port, companion: Companion) -> int:
    stop = _stop_on_signals()
    _tune_interpreter()
    with reporting_file_faults(config.data_dir):
        hosts = [port.host, port.public_host]
        tls = prepare_tls(config, database, hosts, is_loopback=port.is_loopback)
        server_address = ServerAddress(config, port, tls)
        provide_tls_files(config.data_dir, server_address.tls)
        admin = await provide_token_files(config.data_dir, database)
    role: _Role
    if isinstance(database, PostgresDatabase):
        from sqi.server.cluster.member import ClusterMember

        with reporting_file_faults(config.log_dir or config.data_dir):
            check_log_folder(config, database)
        role = ClusterMember(database, server_address)
    else:
        backend = Backend(config, database, server_address.public.url)
        await load_term(backend)
        role = _OnlyServer(backend, server_address)
    app = BlobRoute(FileStore(config, database), role.app)
    http = _HttpServer(_http_config(app, server_address))
    try:
        async with asyncio.TaskGroup() as group:
            background = [group.create_task(role.run()), group.create_task(warm_up())]
            if server_address.tls:
                background.append(group.create_task(server_address.tls.keep_valid()))
            serving = group.create_task(http.serve([server_address.port.socket]))
            with suppress(TimeoutError):
                await asyncio.wait_for(role.has_settled.wait(), _SETTLING_TIMEOUT_S)
            with ExitStack() as stack:
                _announce(server_address, database, admin, stack)
                exit_status = await companion(server_address.local_url, stop)
            _exit_at_the_latest(exit_status)
            http.should_exit = True
            await serving
            for task in background:
                task.cancel()
    except* SqiError as errors:
        raise errors.exceptions[0] from None
    return exit_status


def _exit_at_the_latest(exit_status: int) -> None:
    """Force the exit after a delay: Python would wait for a thread stuck on its database."""
    timer = threading.Timer(2 * _SHUTDOWN_TIMEOUT_S, os._exit, [exit_status])
    timer.daemon = True
    timer.start()


def _announce(
    server_address: ServerAddress, database: Database, admin: Principal, stack: ExitStack
) -> None:
    config, url = server_address.config, server_address.local_url
    logger.info("serving at %s", url)
    logger.info("the admin token is in %s", config.data_dir / ADMIN_TOKEN_FILE)
    _show_join_command(server_address)
    if config.announce and config.log_format == "text":  # JSON is for a log collector
        _show_sign_in_link(server_address, database, admin)
    stack.enter_context(published_url(config.data_dir, url, announce=config.announce))


def _show_sign_in_link(address: ServerAddress, database: Database, admin: Principal) -> None:
    # Past the logger, which may also write elsewhere.
    with suppress(UnavailableError, OSError):
        link = address.local_url + create_link_path(database, admin)
        print(f"Open the web page with this link, once, within 15 minutes: {link}", flush=True)


def _show_join_command(address: ServerAddress) -> None:
    if address.port.is_loopback and not address.tls:
        return
    data_dir = address.config.data_dir.resolve()
    token = LocalServer(address.local_url, str(data_dir)).read_token(JOIN_TOKEN_FILE)
    if token and sys.stderr.isatty():  # past the logger, which may also write elsewhere
        command = address.public.worker_command(token)
        print(f"To add a worker, run this on it:\n  {command}", file=sys.stderr)
    else:
        logger.info(
            "to add a worker, run this on it with the token from %s: %s",
            shlex.quote(str(data_dir / JOIN_TOKEN_FILE)),
            address.public.worker_command("TOKEN"),
        )


def _http_config(app: ASGIApp, server_address: ServerAddress) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        http="h11",  # httptools, if it were installed, would take headers of any size
        ws="websockets-sansio",
        ws_max_size=MAX_WORKER_FRAME_BYTES,
        ws_ping_interval=None,  # heartbeats do this job, with a timeout that the operator sets
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
    )
    config.load()
    # Our own context, so that a renewed certificate needs no restart.
    config.ssl = server_address.tls.context if server_address.tls else None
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
