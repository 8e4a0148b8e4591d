"""The worker's one WebSocket to the server, opened again whenever it breaks or falls silent."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NoReturn, Protocol

import httpx
import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidURI, WebSocketException

from sqi.errors import InputError, SqiError, UnavailableError
from sqi.protocol.link import (
    LINK_PATH,
    MAX_SERVER_FRAME_BYTES,
    MAX_WORKER_FRAME_BYTES,
    Acknowledge,
    Assign,
    CheckRoots,
    EndSession,
    Heartbeat,
    Hello,
    Lend,
    LogPiece,
    LogStored,
    LogWanted,
    PreviewPiece,
    PreviewStored,
    Probe,
    Refusal,
    RefusalKind,
    StallLimit,
    Stop,
    Welcome,
    Withdraw,
    WorkerMessage,
    decode_server_frame,
    encode_frame,
)
from sqi.protocol.plan_memory import PlanMemory
from sqi.worker.deadline import Deadline
from sqi.worker.servers import Servers, retry_pause_s

logger = logging.getLogger(__name__)

_OPEN_TIMEOUT_S = 10.0
_WELCOME_TIMEOUT_S = 30.0
_MAX_LEASE_MARGIN_S = 2.0  # time to kill the tasks before the server reassigns them
# With texts and log pieces of bounded length, that stays under the server's limit.
_MAX_MESSAGES_PER_FRAME = 64

AttemptMessage = Assign | Withdraw | StallLimit | Stop | EndSession | Acknowledge | LogWanted


class Listener(Protocol):
    def hello(self) -> Hello: ...

    def on_welcome(self) -> None: ...

    def on_roots(self, message: CheckRoots) -> None: ...

    def on_lend(self, message: Lend) -> None: ...

    def on_message(self, message: AttemptMessage) -> None: ...

    def on_link_lost(self) -> None: ...

    def on_lease_end(self) -> None:
        """The server may be about to give this worker's tasks to others."""


def _lease_s(welcome: Welcome) -> float:
    slack_s = welcome.worker_timeout_s - welcome.heartbeat_interval_s
    return welcome.worker_timeout_s - min(_MAX_LEASE_MARGIN_S, slack_s / 4)


class Link:
    def __init__(self, servers: Servers) -> None:
        self.is_up = asyncio.Event()
        self.server_knows_lending = True
        self._loop = asyncio.get_running_loop()
        self._servers = servers
        self._problem = ""
        self._must_reconnect = False
        self._outbox: list[WorkerMessage] = []
        self._should_flush = asyncio.Event()
        self._failure_count = 0
        self._logged_warnings: set[str] = set()
        self._unanswered_at: deque[float] = deque()  # when Hello and each Heartbeat were sent
        self._next_flush = Deadline()
        self._log_answers: dict[str, asyncio.Future[LogStored]] = {}
        self._preview_answers: dict[str, asyncio.Future[bool]] = {}
        self._takes_previews = False
        self._lease_s = 0.0
        self._lease_end: asyncio.TimerHandle | None = None

    @property
    def has_lease(self) -> bool:
        """Whether the link is up, and the server cannot have given this worker's tasks away."""
        end = self._lease_end
        return self.is_up.is_set() and end is not None and self._loop.time() < end.when()

    def send(self, message: WorkerMessage, max_delay_s: float = 0) -> None:
        """Dropped while the link is down: `on_welcome` sends the current state again.

        A message that may be delayed shares a frame with later ones. The order is kept.
        """
        if not self.is_up.is_set():
            return
        self._outbox.append(message)
        if max_delay_s:
            self._next_flush.set_at_latest(max_delay_s, self._should_flush.set)
        else:
            self._should_flush.set()

    def announce(self, problem: str) -> None:
        """Put this in every heartbeat, and send one now."""
        self._problem = problem
        if self.is_up.is_set():
            self._send_heartbeat()

    def reconnect(self) -> None:
        if self.is_up.is_set():
            self._must_reconnect = True
            self._should_flush.set()

    def _send_heartbeat(self) -> None:
        self._unanswered_at.append(self._loop.time())
        self.send(Heartbeat(self._problem))

    async def store_log(self, piece: LogPiece) -> LogStored:
        """The answer has no size if the link is down, or breaks."""
        if not self.is_up.is_set():
            return LogStored(piece.attempt_id)
        self._log_answers[piece.attempt_id] = self._loop.create_future()
        self.send(piece)
        return await self._log_answers[piece.attempt_id]

    def _on_log_stored(self, stored: LogStored) -> None:
        if (answer := self._log_answers.pop(stored.attempt_id, None)) and not answer.done():
            answer.set_result(stored)

    async def store_preview(self, piece: PreviewPiece) -> bool:
        """False if it must go by HTTP instead."""
        if not (self.is_up.is_set() and self._takes_previews):
            return False
        self._preview_answers[piece.attempt_id] = self._loop.create_future()
        self.send(piece)
        return await self._preview_answers[piece.attempt_id]

    def _on_preview_stored(self, stored: PreviewStored) -> None:
        if (answer := self._preview_answers.pop(stored.attempt_id, None)) and not answer.done():
            answer.set_result(stored.is_stored)

    async def run(self, listener: Listener) -> NoReturn:
        """Stay connected until cancelled. Raises SqiError when trying again cannot help."""
        while True:
            try:
                await self._connect(listener)
                continue
            except UnavailableError as error:
                warning = str(error)
            except TimeoutError:
                warning = f"{self._servers.url} does not answer; trying again"
            except ConnectionClosed:
                warning = f"lost the link to {self._servers.url}; trying again"
            except (httpx.InvalidURL, InvalidURI) as error:
                raise InputError(
                    f"the server's URL is unusable ({error}); write http://HOST:PORT"
                ) from None
            except (OSError, WebSocketException, httpx.HTTPError) as error:
                cause = str(error) or type(error).__name__
                warning = f"cannot reach {self._servers.url} ({cause}); trying again"
            if warning not in self._logged_warnings:
                self._logged_warnings.add(warning)
                logger.warning("%s", warning)
            self._servers.try_another()
            self._failure_count += 1
            round_count, place_in_round = divmod(self._failure_count, self._servers.count)
            if not place_in_round:
                await asyncio.sleep(retry_pause_s(round_count))

    async def _connect(self, listener: Listener) -> None:
        """Hold one connection. Returns normally only if the worker must enrol again."""
        is_credential_new = await self._servers.prepare()
        url = self._servers.url
        is_secure = url.lower().startswith("https:")
        async with connect(
            f"{'wss' if is_secure else 'ws'}:{url.partition(':')[2]}{LINK_PATH}",
            additional_headers=self._servers.authorization,
            ssl=self._servers.tls if is_secure else None,
            proxy=None,
            compression=None,
            ping_interval=None,
            open_timeout=_OPEN_TIMEOUT_S,
            close_timeout=0.5,
            max_size=MAX_SERVER_FRAME_BYTES,
        ) as socket:
            self._unanswered_at = deque([self._loop.time()])
            with suppress(ConnectionClosed):  # a quick server's refusal is still there to be read
                await socket.send(encode_frame([listener.hello()]))
            async with asyncio.timeout(None) as limit:
                refusal = await self._receive_loop(socket, listener, lambda: limit.reschedule(0))
        if refusal.kind is not RefusalKind.UNKNOWN_CREDENTIAL:
            raise SqiError(f"{url} refused this worker: {refusal.message}")
        self._servers.require_enrollment()
        if is_credential_new:
            raise UnavailableError(f"{url} no longer knows this worker; enrolling again")
        logger.info("%s does not know this worker; enrolling again", url)

    async def _receive_loop(
        self, socket: ClientConnection, listener: Listener, time_out: Callable[[], None]
    ) -> Refusal:
        sender, silence, plans = None, Deadline(), PlanMemory()
        silence_limit_s = _WELCOME_TIMEOUT_S
        try:
            while True:
                silence.set(silence_limit_s, time_out)
                frame = await socket.recv(decode=False)
                try:
                    messages = decode_server_frame(frame)
                except msgspec.DecodeError as error:
                    raise SqiError(
                        f"cannot understand {self._servers.url} ({error}). "
                        "Install the same version of sqi-farm here as on the server."
                    ) from None
                for message in messages:
                    if isinstance(message, Assign):
                        listener.on_message(plans.restore(message))
                    elif isinstance(message, Refusal):
                        return message
                    elif isinstance(message, Welcome):
                        silence_limit_s = message.silence_limit_s or message.worker_timeout_s
                        sender = sender or asyncio.create_task(
                            self._send_loop(socket, message.heartbeat_interval_s)
                        )
                        self._lease_s = _lease_s(message)
                        self._takes_previews = message.takes_previews
                        self.server_knows_lending = message.knows_lending
                        self._renew_lease(listener)
                        self._on_welcome(listener)
                    elif isinstance(message, Heartbeat):
                        self._renew_lease(listener)
                    elif isinstance(message, Probe):
                        self.send(message)
                    elif isinstance(message, LogStored):
                        self._on_log_stored(message)
                    elif isinstance(message, PreviewStored):
                        self._on_preview_stored(message)
                    elif isinstance(message, Lend):
                        listener.on_lend(message)
                    elif isinstance(message, CheckRoots):
                        listener.on_roots(message)
                    else:
                        listener.on_message(message)
        finally:
            silence.close()
            self.is_up.clear()
            self._must_reconnect = False
            self._outbox.clear()
            for attempt_id in list(self._log_answers):
                self._on_log_stored(LogStored(attempt_id))
            for attempt_id in list(self._preview_answers):
                self._on_preview_stored(PreviewStored(attempt_id))
            if sender:
                sender.cancel()
                listener.on_link_lost()

    def _renew_lease(self, listener: Listener) -> None:
        """Counted from when the answered message was sent, the earliest that it can arrive."""
        if self._unanswered_at:
            if self._lease_end:
                self._lease_end.cancel()
            self._lease_end = self._loop.call_at(
                self._unanswered_at.popleft() + self._lease_s, listener.on_lease_end
            )

    def _on_welcome(self, listener: Listener) -> None:
        logger.info("connected to %s", self._servers.url)
        self._failure_count = 0
        self._logged_warnings.clear()
        self.is_up.set()
        listener.on_welcome()

    async def _send_loop(self, socket: ClientConnection, heartbeat_interval_s: float) -> None:
        next_heartbeat = Deadline()

        def beat() -> None:
            next_heartbeat.set(heartbeat_interval_s, beat)
            if self.is_up.is_set():
                self._send_heartbeat()

        next_heartbeat.set(heartbeat_interval_s, beat)
        # The receive loop sees a closed connection too, and handles it.
        with suppress(ConnectionClosed), closing(next_heartbeat):
            while True:
                await self._should_flush.wait()
                self._should_flush.clear()
                self._next_flush.clear()
                while batch := self._outbox[:_MAX_MESSAGES_PER_FRAME]:
                    del self._outbox[: len(batch)]
                    for frame in _frames_of(batch):
                        await socket.send(frame)
                if self._must_reconnect:
                    await socket.close()


def _frames_of(batch: list[WorkerMessage]) -> list[bytes]:
    """Results that list many outputs may not fit in one frame together."""
    frame = encode_frame(batch)
    if len(frame) <= MAX_WORKER_FRAME_BYTES:
        return [frame]
    return [encode_frame([message]) for message in batch]
