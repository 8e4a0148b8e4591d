"""The route for bulk data. Each server answers it by itself, whether or not it leads."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from itertools import chain
from tempfile import TemporaryFile
from typing import TypeVar
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sqi.errors import ForbiddenError, SqiError, StoreFullError
from sqi.files.packs import Bytes
from sqi.protocol.api import API_PREFIX
from sqi.protocol.files import BLOBS_PATH, MAX_PACK_BYTES
from sqi.server.files.store import FileStore
from sqi.server.files.tickets import PutPacks
from sqi.server.http.problems import answer_failure
from sqi.server.service.files.streams import open_stream

Result = TypeVar("Result")

_PREFIX = f"{API_PREFIX}{BLOBS_PATH}/"
_THREAD_COUNT = 4
_MOST_BYTES_IN_MEMORY = 64 * 2**20  # packs beyond it wait in temporary files


class BlobRoute:
    def __init__(self, store: FileStore, other_routes: ASGIApp) -> None:
        self._store = store
        self._other_routes = other_routes
        # Threads of its own, so that a slow store holds up no commit.
        self._threads = ThreadPoolExecutor(_THREAD_COUNT, thread_name_prefix="blobs")
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(_PREFIX):
            await self._other_routes(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            response = await self._answer(request, scope["path"].removeprefix(_PREFIX))
        except (SqiError, HTTPException, ClientDisconnect) as error:
            scope["request_id"] = uuid.uuid4().hex
            response = await answer_failure(request, error)
        await response(scope, receive, send)

    async def _answer(self, request: Request, ticket: str) -> Response:
        grant = await self._in_thread(lambda: self._store.tickets.check(ticket))
        if request.method != ("PUT" if isinstance(grant, PutPacks) else "GET"):
            raise ForbiddenError(f"the ticket does not allow {request.method}")
        if isinstance(grant, PutPacks):
            async with self._receiving(request) as read_pack:
                await self._in_thread(lambda: self._store.put(grant.sender, read_pack()))
            return Response(status_code=204)
        stream = await self._in_thread(lambda: open_stream(self._store, grant))
        first = await self._in_thread(lambda: next(stream.pieces, b""))  # it may yet be refused
        headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
        if stream.file_name:
            name = quote(stream.file_name, safe="")
            headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{name}"
        if stream.size_bytes is not None:
            headers["Content-Length"] = str(stream.size_bytes)
        pieces = self._pieces(chain([first], stream.pieces))
        return StreamingResponse(pieces, headers=headers, media_type="application/octet-stream")

    @asynccontextmanager
    async def _receiving(self, request: Request) -> AsyncIterator[Callable[[], Bytes]]:
        declared = request.headers.get("content-length", "")
        if not declared.isdecimal() or (size_bytes := int(declared)) > MAX_PACK_BYTES:
            raise HTTPException(413, f"give a Content-Length of up to {MAX_PACK_BYTES:,} bytes")
        if self._held_bytes + size_bytes <= _MOST_BYTES_IN_MEMORY:
            self._held_bytes += size_bytes
            try:
                blocks = [block async for block in request.stream()]
                yield lambda: b"".join(blocks)
            finally:
                self._held_bytes -= size_bytes
            return
        try:
            with TemporaryFile() as file:
                async for block in request.stream():
                    file.write(block)
                file.seek(0)
                yield file.read
        except OSError as error:
            raise StoreFullError(
                f"the server's temporary folder failed: {error.strerror}"
            ) from error

    async def _pieces(self, pieces: Iterator[Bytes]) -> AsyncIterator[Bytes]:
        while (piece := await self._in_thread(lambda: next(pieces, None))) is not None:
            yield piece

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._threads.submit(work))
