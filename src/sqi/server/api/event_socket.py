"""One client's WebSocket of live events."""

import asyncio
import logging
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from fastapi import WebSocket, WebSocketDisconnect, status

from sqi.errors import BadRequestError, SqiError, UnauthenticatedError, UnavailableError
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep, address_of
from sqi.server.security.principal import Principal
from sqi.server.service import tokens
from sqi.server.service.subscriptions import (
    Subscription,
    TooSlowError,
    note_slow_subscriber,
    subscribe,
)

logger = logging.getLogger(__name__)

MAX_SUBSCRIPTIONS = 256

_MAX_FRAME_BYTES = 4096
_SEND_TIMEOUT_S = 5.0
_CLOSE_TIMEOUT_S = 1.0
_TOKEN_CHECK_S = 1.0
_TOKEN_CHECKS_PER_PONG = 30

_Seq = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_CURSOR)]


class _Options(msgspec.Struct):
    since_seq: _Seq = 0


class _Request(msgspec.Struct):
    type: Literal["subscribe", "unsubscribe", "ping", "pong"]
    subject: str = ""
    payload: _Options | None = None
    seq: _Seq = 0


class EventSocket:
    def __init__(self, backend: BackendDep, socket: WebSocket, caller: Principal) -> None:
        self._backend, self._socket, self._caller = backend, socket, caller
        self._pumps: dict[str, tuple[Subscription, asyncio.Task[None]]] = {}
        self._tasks = asyncio.TaskGroup()

    async def serve(self) -> None:
        code, reason = status.WS_1000_NORMAL_CLOSURE, ""
        try:
            async with self._tasks:
                self._tasks.create_task(self._keep_alive())
                self._tasks.create_task(self._listen())
        except* WebSocketDisconnect:
            pass
        except* UnauthenticatedError as errors:
            code, reason = status.WS_1008_POLICY_VIOLATION, str(errors.exceptions[0])
        except* UnavailableError:
            code, reason = status.WS_1013_TRY_AGAIN_LATER, "the farm is not available just now"
        except* TooSlowError:
            code, reason = status.WS_1013_TRY_AGAIN_LATER, "too slow; resume with since_seq"
            note_slow_subscriber(self._backend)
            logger.info("disconnected a slow event subscriber at %s", address_of(self._socket))
        finally:
            for subject in list(self._pumps):
                self._unsubscribe(subject)
        # Starlette raises RuntimeError for any use of a socket that the other side has closed.
        with suppress(WebSocketDisconnect, TimeoutError, RuntimeError):
            await asyncio.wait_for(self._socket.close(code, reason), _CLOSE_TIMEOUT_S)

    async def _keep_alive(self) -> None:
        while True:
            for _ in range(_TOKEN_CHECKS_PER_PONG):
                await asyncio.sleep(_TOKEN_CHECK_S)
                tokens.confirm(self._backend, self._caller)
            await self._send(type="pong")  # keeps proxies open, and finds a peer that has vanished

    async def _listen(self) -> None:
        while (event := await self._socket.receive())["type"] != "websocket.disconnect":
            frame = event.get("bytes") or (event.get("text") or "").encode()
            try:
                if len(frame) > _MAX_FRAME_BYTES:
                    raise ValueError(f"it is longer than {_MAX_FRAME_BYTES} bytes")
                request = msgspec.json.decode(frame, type=_Request)
            except (ValueError, RecursionError) as error:
                message = f'a bad frame: {error}; send {{"type": "subscribe", "subject": "jobs"}}'
                await self._send(type="error", payload={"code": "bad_frame", "message": message})
            else:
                await self._answer(request)
            await asyncio.sleep(0)
        raise WebSocketDisconnect

    async def _answer(self, request: _Request) -> None:
        if request.type == "ping":
            await self._send(type="pong", seq=request.seq)
        elif request.type == "subscribe":
            await self._subscribe(request)
        elif request.type == "unsubscribe":
            self._unsubscribe(request.subject)
            await self._acknowledge(request)

    async def _subscribe(self, request: _Request) -> None:
        subject, waker, acknowledged = request.subject, asyncio.Event(), asyncio.Event()
        since_seq = request.payload.since_seq if request.payload else 0
        self._unsubscribe(subject)
        try:
            if len(self._pumps) >= MAX_SUBSCRIPTIONS:
                raise BadRequestError(
                    f"this socket has {MAX_SUBSCRIPTIONS} subscriptions; unsubscribe from one"
                )
            subscription = await subscribe(self._backend, self._caller, subject, since_seq, waker)
        except UnavailableError:
            raise  # clients reconnect after a close, but give up after a refusal
        except SqiError as refusal:
            await self._acknowledge(request, str(refusal))
            return
        pump = self._tasks.create_task(self._pump(subject, subscription, waker, acknowledged))
        self._pumps[subject] = subscription, pump
        await self._acknowledge(request, missed=subscription.has_missed)
        acknowledged.set()

    def _unsubscribe(self, subject: str) -> None:
        if subject in self._pumps:
            subscription, pump = self._pumps.pop(subject)
            pump.cancel()
            subscription.close()

    async def _pump(
        self,
        subject: str,
        subscription: Subscription,
        waker: asyncio.Event,
        acknowledged: asyncio.Event,
    ) -> None:
        await acknowledged.wait()
        while True:
            waker.clear()
            pushes = await subscription.next_pushes()
            for seq, payload in pushes:
                await self._send(type="push", subject=subject, seq=seq, payload=payload)
            # A send that has room does not yield, and the scheduler shares this thread.
            await (asyncio.sleep(0) if pushes else waker.wait())

    async def _acknowledge(self, request: _Request, error: str = "", missed: bool = False) -> None:
        payload = {"client_seq": request.seq, "error": error, "missed": missed}
        await self._send(type="ack", subject=request.subject, payload=payload)

    async def _send(self, **frame: object) -> None:
        tokens.confirm(self._backend, self._caller)
        try:
            async with asyncio.timeout(_SEND_TIMEOUT_S):
                await self._socket.send_text(msgspec.json.encode(frame).decode())
        except TimeoutError:
            raise TooSlowError from None
        except RuntimeError:
            raise WebSocketDisconnect from None
