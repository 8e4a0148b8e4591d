"""One worker's WebSocket: checking its Hello, then passing frames both ways."""

import asyncio
from contextlib import suppress

import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect

from sqi import __version__
from sqi.errors import UnauthenticatedError
from sqi.protocol import link as wire
from sqi.server.security.auth import RevokedError, Tokens
from sqi.server.workers.links import REVOKED, Link, Links
from sqi.server.workers.log_intake import LogIntake
from sqi.server.workers.preview_intake import PreviewIntake

_HELLO_TIMEOUT_S = 30


class _RefusedError(Exception):
    def __init__(self, kind: wire.RefusalKind, message: str) -> None:
        self.refusal = wire.Refusal(kind, message)


class _AnyHello(msgspec.Struct):
    """The part of Hello that every version of the protocol keeps."""

    protocol: int
    version: str = "unknown"


async def serve_link(
    links: Links,
    log_intake: LogIntake,
    preview_intake: PreviewIntake,
    tokens: Tokens,
    socket: WebSocket,
    address: str,
) -> None:
    await socket.accept()
    # Starlette raises RuntimeError for any use of a socket that the other side has closed.
    with suppress(WebSocketDisconnect, TimeoutError, RuntimeError):
        try:
            await _serve(links, log_intake, preview_intake, tokens, socket, address)
        except _RefusedError as error:
            await socket.send_bytes(wire.encode_frame([error.refusal]))
        await socket.close()


async def _serve(
    links: Links,
    log_intake: LogIntake,
    preview_intake: PreviewIntake,
    tokens: Tokens,
    socket: WebSocket,
    address: str,
) -> None:
    worker_id = _identify(tokens, socket, address)
    async with asyncio.timeout(_HELLO_TIMEOUT_S):
        hello, *early_messages = _decode_first_frame(await _receive_frame(socket))
    if not isinstance(hello, wire.Hello):
        raise _RefusedError(wire.RefusalKind.BAD_MESSAGE, "the first message must be Hello")
    if refusal := await links.check_hello(worker_id, hello, address):
        raise _RefusedError(refusal.kind, refusal.message)
    _identify(tokens, socket, address)  # it may have been revoked meanwhile
    link = links.open(worker_id, hello, address)
    for message in early_messages:
        links.receive(link, message)
    receiving = asyncio.create_task(_receive(links, log_intake, preview_intake, link, socket))
    try:
        await _send(link, socket)
    finally:
        receiving.cancel()
        links.close(link)


def _identify(tokens: Tokens, socket: WebSocket, address: str) -> str:
    _, _, secret = socket.headers.get("authorization", "").partition(" ")
    try:
        caller = tokens.identify(secret, address)
    except RevokedError:
        raise _RefusedError(REVOKED.kind, REVOKED.message) from None
    except UnauthenticatedError:
        caller = None
    if caller is None or not caller.is_worker:
        message = "the server does not know this worker's credential"
        raise _RefusedError(wire.RefusalKind.UNKNOWN_CREDENTIAL, message)
    return caller.id


def _decode_first_frame(frame: bytes) -> list[wire.WorkerMessage]:
    try:
        first = msgspec.json.decode(frame, type=list[msgspec.Raw])[0]
        hello = msgspec.json.decode(first, type=_AnyHello)
        if hello.protocol != wire.PROTOCOL_VERSION:
            older = "worker" if hello.protocol < wire.PROTOCOL_VERSION else "server"
            raise _RefusedError(
                wire.RefusalKind.PROTOCOL,
                f"this worker (version {hello.version}) speaks protocol {hello.protocol} and the "
                f"server (version {__version__}) speaks {wire.PROTOCOL_VERSION}; "
                f"upgrade the {older}",
            )
        return wire.decode_worker_frame(frame)
    except (ValueError, RecursionError, IndexError) as error:
        raise _RefusedError(wire.RefusalKind.BAD_MESSAGE, f"a bad Hello: {error}") from None


async def _receive_frame(socket: WebSocket) -> bytes:
    event = await socket.receive()
    if event["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    frame: bytes = event.get("bytes") or (event.get("text") or "").encode()
    return frame


async def _receive(
    links: Links,
    log_intake: LogIntake,
    preview_intake: PreviewIntake,
    link: Link,
    socket: WebSocket,
) -> None:
    try:
        while True:
            for message in wire.decode_worker_frame(await _receive_frame(socket)):
                links.receive(link, message)
                if isinstance(message, wire.LogPiece) and not link.is_closing:
                    log_intake.take_piece(link, message)
                elif isinstance(message, wire.PreviewPiece) and not link.is_closing:
                    preview_intake.take_piece(link, message)
    except (ValueError, RecursionError) as error:
        link.send(wire.Refusal(wire.RefusalKind.BAD_MESSAGE, f"a bad message: {error}"))
    except WebSocketDisconnect:
        link.outbox.clear()
    finally:
        links.close(link)


async def _send(link: Link, socket: WebSocket) -> None:
    while link.outbox or not link.is_closing:
        await link.has_messages.wait()
        link.has_messages.clear()
        messages, link.outbox = link.outbox, []
        if messages:
            await socket.send_bytes(wire.encode_frame(messages))
