"""One server's part in the farm: standing for election, then leading or following."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn, TypeVar

from sqi.connect.pinning import pinned_context
from sqi.errors import SqiError, UnavailableError
from sqi.server.app import create_app, with_backend
from sqi.server.cluster.forwarding import Forwarder
from sqi.server.cluster.router import TOKENS_ADDED_PATH, LeaderRouter, Upstream
from sqi.server.http.address import ServerAddress
from sqi.server.runtime.backend import Backend
from sqi.server.runtime.term import load_term, run_term
from sqi.server.service.notifications.unmatched import watch_unmatched
from sqi.store import leadership
from sqi.store.leadership import Candidate, Leader
from sqi.store.postgres import DeposedError, PostgresDatabase
from sqi.store.shared_values import provide_value
from sqi.throttled_log import ThrottledLog

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_LONGEST_PAUSE_S = 0.5
_RESIGN_TIMEOUT_S = 2.0


class ClusterMember:
    def __init__(self, database: PostgresDatabase, server_address: ServerAddress) -> None:
        config, tls = server_address.config, server_address.tls
        self._secret = provide_value(database, "cluster_secret", lambda: secrets.token_hex(32))
        self.app = LeaderRouter(self._secret, tls.authority_pem if tls else b"")
        self.has_settled = asyncio.Event()  # requests work here, with this server's own tokens too
        self._database, self._server_address = database, server_address
        self._timeout_s = config.leader_timeout.total_seconds()
        self._pause_s = min(_LONGEST_PAUSE_S, self._timeout_s / 5)
        own_url = server_address.port.url(server_address.port.public_host, uses_tls=tls is not None)
        url = config.advertise_url.rstrip("/") or own_url
        # The lock on the data directory means that whoever had this id before is gone.
        server_id = f"{socket.gethostname()} {config.data_dir.resolve()} {url}"
        self._candidate = Candidate(server_id, url, tls.local_pin if tls else "")
        self._throttled_log = ThrottledLog(logger)
        # A thread of its own, so that a busy server still renews its lease in time.
        self._elector = ThreadPoolExecutor(1, thread_name_prefix="election")
        # Building the routes takes a while, which a takeover should not wait for.
        self._routes = create_app(server_address)

    async def run(self) -> NoReturn:
        while True:
            fault = "a leader is being elected"
            try:
                leader = await self._elect()
                while leader is not None and leader.server != self._candidate:
                    leader = await self._follow(leader)
                if leader is not None:
                    await self._lead(leader.epoch)
            except* SqiError as errors:
                fault = str(errors.exceptions[0])
                self._throttled_log.error(f"not serving for now: {fault}")
            self.app.disconnect(fault)
            await asyncio.sleep(self._pause_s)

    async def _lead(self, epoch: int) -> None:
        fenced = self._database.fenced(epoch)
        backend = Backend(self._server_address.config, fenced, self._server_address.public.url)
        upstream = Upstream(
            with_backend(self._routes, backend), backend.tokens.load, valid_until_s=0
        )
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._renew_lease(fenced, upstream))
                await load_term(backend)
                group.create_task(run_term(backend, watch_unmatched))
                self.app.connect(upstream)
                self.has_settled.set()
                logger.info("this server is the leader (epoch %d)", epoch)
        except asyncio.CancelledError:
            self.app.disconnect("the server is stopping")
            with suppress(UnavailableError):
                await self._ask(lambda: leadership.resign(fenced), _RESIGN_TIMEOUT_S)
            raise

    async def _renew_lease(self, fenced: PostgresDatabase, upstream: Upstream) -> NoReturn:
        while True:
            upstream.valid_until_s = await self._renew(fenced) + self._timeout_s
            await asyncio.sleep(self._pause_s)

    async def _renew(self, fenced: PostgresDatabase) -> float:
        """Try for one timeout, and return when the try that succeeded began.

        A failure extends nothing: requests stop at `valid_until_s`, and each commit is fenced.
        """
        deadline_s = time.monotonic() + self._timeout_s
        while True:
            asked_at_s = time.monotonic()
            try:
                await self._ask(lambda: leadership.renew(fenced), deadline_s - asked_at_s)
                return asked_at_s
            except UnavailableError as error:
                is_late = time.monotonic() + self._pause_s >= deadline_s
                if is_late or isinstance(error, DeposedError):
                    raise
                self._throttled_log.error(f"cannot renew the lease, and trying again: {error}")
            await asyncio.sleep(self._pause_s)

    async def _follow(self, leader: Leader) -> Leader | None:
        """Forward requests to the leader until it is replaced or its lease ends."""
        self.app.disconnect("the leader is changing")
        url, pin = leader.server.url, leader.server.pin
        logger.info("the leader is %s (epoch %d)", url, leader.epoch)
        connecting = asyncio.create_task(self._connect_to(url, pin))
        try:
            while (latest := await self._elect()) == leader:
                await asyncio.sleep(self._pause_s)
            return latest
        finally:
            connecting.cancel()

    async def _connect_to(self, url: str, pin: str) -> None:
        """Runs in a task of its own, so that a frozen leader cannot stall the election polling."""
        while True:
            try:
                tls = await asyncio.to_thread(pinned_context, url, pin) if pin else None
                break
            except SqiError as error:
                self._throttled_log.error(f"cannot pass requests on: {error}")
                self.app.disconnect(str(error))
                await asyncio.sleep(self._pause_s)
        forwarder = Forwarder(url, tls, self._secret)
        try:
            self.app.connect(Upstream(forwarder))
            while not self.has_settled.is_set():
                with suppress(UnavailableError):
                    await forwarder.notify(TOKENS_ADDED_PATH)
                    self.has_settled.set()
                await asyncio.sleep(self._pause_s / 5)
            await asyncio.Event().wait()
        finally:
            await forwarder.close()

    async def _elect(self) -> Leader | None:
        arguments = self._database, self._candidate, self._timeout_s
        # A frozen leader's transaction may hold its row for one timeout.
        return await self._ask(lambda: leadership.elect(*arguments), 2 * self._timeout_s)

    async def _ask(self, work: Callable[[], Result], timeout_s: float) -> Result:
        try:
            return await asyncio.wait_for(
                asyncio.wrap_future(self._elector.submit(work)), timeout_s
            )
        except TimeoutError:
            raise UnavailableError(f"the database {self._database.name} does not answer") from None
