"""The routes that workers use: enrolment, the link, and uploads of logs and previews."""

import asyncio
from contextlib import suppress
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Path, Query, Request, WebSocket, WebSocketDisconnect

from sqi import __version__
from sqi.errors import UnauthenticatedError
from sqi.protocol import api
from sqi.protocol import link as wire
from sqi.server.api.description import body_of
from sqi.server.http.bodies import read_body
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep, address_of, allowed_to
from sqi.server.runtime.backend import Backend
from sqi.server.security.auth import RevokedError
from sqi.server.service import attempts, previews, tokens
from sqi.server.workers.links import REVOKED, Link
from sqi.store.tokens import TokenRecord

_HELLO_TIMEOUT_S = 30

router = APIRouter(tags=["worker link"])


class _RefusedError(Exception):
    def __init__(self, kind: wire.RefusalKind, message: str) -> None:
        self.refusal = wire.Refusal(kind, message)


class _AnyHello(msgspec.Struct):
    """The part of Hello that every version of the protocol keeps."""

    protocol: int
    version: str = "unknown"


@router.post(wire.ENROLL_PATH, status_code=201, dependencies=[Depends(allowed_to("workers.join"))])
async def enroll_worker(backend: BackendDep) -> api.Enrollment:
    return await tokens.enroll_worker(backend)


@router.put(wire.LOG_PATH, openapi_extra=body_of({"application/octet-stream": {}}))
async def append_log(
    backend: BackendDep,
    worker: Annotated[TokenRecord, Depends(allowed_to("attempts.report"))],
    request: Request,
    attempt_id: str,
    offset: Annotated[int, Query(ge=0, le=LARGEST_CURSOR)],
) -> api.LogReceipt:
    content = await read_body(request, wire.MAX_LOG_UPLOAD_BYTES)
    return await attempts.append_log(backend, worker.id, attempt_id, offset, content)


@router.put(wire.PREVIEW_PATH, status_code=204, openapi_extra=body_of({"image/jpeg": {}}))
async def store_preview(
    backend: BackendDep,
    worker: Annotated[TokenRecord, Depends(allowed_to("attempts.report"))],
    request: Request,
    attempt_id: str,
    number: Annotated[int, Path(ge=0, lt=wire.MAX_PREVIEWS)],
    name: Annotated[str, Query(min_length=1, max_length=wire.MAX_PREVIEW_NAME_CHARS)],
) -> None:
    jpeg = await read_body(request, wire.MAX_PREVIEW_BYTES)
    await previews.store_preview(backend, worker.id, attempt_id, number, name, jpeg)


async def serve_link(backend: Backend, socket: WebSocket) -> None:
    await socket.accept()
    # Starlette raises RuntimeError for any use of a socket that the other side has closed.
    with suppress(WebSocketDisconnect, TimeoutError, RuntimeError):
        try:
            await _converse(backend, socket)
        except _RefusedError as error:
            await socket.send_bytes(wire.encode_frame([error.refusal]))
        await socket.close()


async def _converse(backend: Backend, socket: WebSocket) -> None:
    worker_id = _identify(backend, socket)
    async with asyncio.timeout(_HELLO_TIMEOUT_S):
        hello, *early_messages = _decode_greeting(await _receive_frame(socket))
    if not isinstance(hello, wire.Hello):
        raise _RefusedError(wire.RefusalKind.BAD_MESSAGE, "the first message must be Hello")
    if refusal := await backend.links.check_hello(worker_id, hello, address_of(socket)):
        raise _RefusedError(refusal.kind, refusal.message)
    _identify(backend, socket)  # it may have been revoked meanwhile
    link = backend.links.open(worker_id, hello, address_of(socket))
    for message in early_messages:
        backend.links.receive(link, message)
    listening = asyncio.create_task(_listen(backend, link, socket))
    try:
        await _speak(link, socket)
    finally:
        listening.cancel()
        backend.links.close(link)


def _identify(backend: Backend, socket: WebSocket) -> str:
    _, _, secret = socket.headers.get("authorization", "").partition(" ")
    try:
        token = backend.tokens.identify(secret, address_of(socket))
    except RevokedError:
        raise _RefusedError(REVOKED.kind, REVOKED.message) from None
    except UnauthenticatedError:
        token = None
    if token is None or not token.is_credential:
        message = "the server does not know this worker's credential"
        raise _RefusedError(wire.RefusalKind.UNKNOWN_CREDENTIAL, message)
    return token.id


def _decode_greeting(frame: bytes) -> list[wire.WorkerMessage]:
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


async def _listen(backend: Backend, link: Link, socket: WebSocket) -> None:
    links = backend.links
    try:
        while True:
            for message in wire.decode_worker_frame(await _receive_frame(socket)):
                links.receive(link, message)
                if isinstance(message, wire.LogPiece) and not link.is_closing:
                    backend.log_intake.take_piece(link, message)
    except (ValueError, RecursionError) as error:
        link.send(wire.Refusal(wire.RefusalKind.BAD_MESSAGE, f"a bad message: {error}"))
    except WebSocketDisconnect:
        link.outbox.clear()
    finally:
        links.close(link)


async def _speak(link: Link, socket: WebSocket) -> None:
    while link.outbox or not link.is_closing:
        await link.has_messages.wait()
        link.has_messages.clear()
        messages, link.outbox = link.outbox, []
        if messages:
            await socket.send_bytes(wire.encode_frame(messages))
