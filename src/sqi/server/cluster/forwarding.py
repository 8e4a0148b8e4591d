"""Passing requests and WebSockets on to the leader."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from sqi.errors import UnavailableError
from sqi.protocol.link import MAX_SERVER_FRAME_BYTES

# `<the farm's secret> <the client's address> <its scheme>`, so that nobody else can claim one.
FORWARDED_HEADER = b"x-sqi-forwarded"

_CONNECT_TIMEOUT_S = 5.0
_HOP_HEADERS = {
    b"connection",
    b"keep-alive",
    b"te",
    b"upgrade",
    b"expect",
    b"date",
    FORWARDED_HEADER,
}
_SOCKET_HEADERS = {b"authorization", b"user-agent", FORWARDED_HEADER}
_TRY_AGAIN_LATER = 1013

Headers = list[tuple[bytes, bytes]]


class Forwarder:
    def __init__(self, url: str, tls: ssl.SSLContext | None, secret: str) -> None:
        self._url, self._tls, self._secret = url, tls, secret
        self._http = httpx.AsyncHTTPTransport(
            verify=tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # Shorter than the leader keeps an idle connection, or a request could meet its close.
            limits=httpx.Limits(
                max_connections=None, max_keepalive_connections=32, keepalive_expiry=2
            ),
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def notify(self, path: str) -> None:
        """Send the leader a request that this server makes itself."""
        headers = [(FORWARDED_HEADER, f"{self._secret} - http".encode())]
        response = await self._send(httpx.Request("POST", self._url + path, headers=headers))
        await response.aclose()
        if not response.is_success:
            raise UnavailableError(f"the leader at {self._url} answered {response.status_code}")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Raises UnavailableError if the leader cannot be reached."""
        address = scope["client"][0] if scope.get("client") else "-"
        origin = f"{self._secret} {address} {scope['scheme']}".encode()
        headers = [*_end_to_end(scope["headers"]), (FORWARDED_HEADER, origin)]
        query = b"?" + scope["query_string"] if scope["query_string"] else b""
        if scope["type"] == "http":
            await self._forward_request(
                Request(scope, receive), send, scope["raw_path"] + query, headers
            )
        else:
            await self._forward_socket(
                WebSocket(scope, receive, send), scope["raw_path"] + query, headers
            )

    async def _send(self, request: httpx.Request) -> httpx.Response:
        request.extensions["timeout"] = httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S).as_dict()
        try:
            return await self._http.handle_async_request(request)
        except httpx.TransportError as error:
            raise self._unreachable(error) from error

    async def _send_on(self, request: Request, target: bytes, headers: Headers) -> httpx.Response:
        """If the client hangs up, so does this, and the leader drops the work."""
        has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
        body_passed_on = asyncio.Event()

        async def body() -> AsyncIterator[bytes]:
            async for block in request.stream():
                yield block
            body_passed_on.set()

        async def end_at_hang_up(waiting: asyncio.Timeout) -> None:
            if has_body:
                await body_passed_on.wait()
            while (await request.receive())["type"] != "http.disconnect":
                pass
            waiting.reschedule(0)

        onward = httpx.Request(
            request.method,
            self._url,
            headers=headers,
            content=body() if has_body else None,
            extensions={"target": target},
        )
        try:
            async with asyncio.timeout(None) as waiting:
                watcher = asyncio.create_task(end_at_hang_up(waiting))
                try:
                    return await self._send(onward)
                finally:
                    watcher.cancel()
        except TimeoutError:
            raise ClientDisconnect from None

    async def _forward_request(
        self, request: Request, send: Send, target: bytes, headers: Headers
    ) -> None:
        with suppress(ClientDisconnect):
            response = await self._send_on(request, target, headers)
            try:
                kept = [
                    it for it in _end_to_end(response.headers.raw) if it[0] != b"transfer-encoding"
                ]
                await send(
                    {"type": "http.response.start", "status": response.status_code, "headers": kept}
                )
                async for block in response.aiter_raw():
                    await send({"type": "http.response.body", "body": block, "more_body": True})
                await send({"type": "http.response.body"})
            except httpx.TransportError as error:
                raise self._unreachable(error) from error
            finally:
                await response.aclose()

    async def _forward_socket(self, near: WebSocket, target: bytes, headers: Headers) -> None:
        passed = [
            (k.decode(), v.decode("ascii", "ignore")) for k, v in headers if k in _SOCKET_HEADERS
        ]
        try:
            far = await connect(
                self._url.replace("http", "ws", 1) + target.decode("ascii", "ignore"),
                additional_headers=passed,
                user_agent_header=None,
                ssl=self._tls,
                proxy=None,
                compression=None,
                ping_interval=None,
                open_timeout=_CONNECT_TIMEOUT_S,
                max_size=MAX_SERVER_FRAME_BYTES,
            )
        except InvalidStatus as refusal:
            answer = refusal.response
            kept = {
                name: answer.headers[name]
                for name in ("Retry-After", "Content-Type")
                if name in answer.headers
            }
            await near.send_denial_response(Response(bytes(answer.body), answer.status_code, kept))
            return
        except (OSError, TimeoutError, WebSocketException) as error:
            raise self._unreachable(error) from error
        await near.accept()
        pumps = [
            asyncio.create_task(pump(near, far)) for pump in (_pump_to_leader, _pump_from_leader)
        ]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for pump in pumps:
                pump.cancel()
            far.transport.close()

    def _unreachable(self, error: Exception) -> UnavailableError:
        cause = str(error) or type(error).__name__
        return UnavailableError(f"the leader at {self._url} does not answer ({cause})")


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name.lower(), value) for name, value in headers if name.lower() not in _HOP_HEADERS]


async def _pump_to_leader(near: WebSocket, far: ClientConnection) -> None:
    while (event := await near.receive())["type"] != "websocket.disconnect":
        # The other pump passes on whatever the leader said last, and then ends the conversation.
        with suppress(ConnectionClosed):
            await far.send(event.get("bytes") or event.get("text") or b"")


async def _pump_from_leader(near: WebSocket, far: ClientConnection) -> None:
    # Starlette raises RuntimeError for any use of a socket that the other side has closed.
    with suppress(WebSocketDisconnect, RuntimeError):
        try:
            while True:
                frame = await far.recv()
                await (near.send_text(frame) if isinstance(frame, str) else near.send_bytes(frame))
        except ConnectionClosed as closed:
            said = closed.rcvd if closed.rcvd and closed.rcvd.code != 1005 else None
            await near.close(said.code if said else _TRY_AGAIN_LATER, said.reason if said else "")
