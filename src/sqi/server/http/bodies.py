"""Reading request bodies within limits, and writing large answers."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute

MAX_TEMPLATE_BYTES = 8 * 1024 * 1024
MAX_REQUEUE_BYTES = 8 * 1024 * 1024  # room for the most task ids that it may name
MAX_JSON_BYTES = 1024 * 1024
MAX_JSON_ITEMS = 10_000  # each is checked, and each fault described, without a pause

_ITEMS_PER_TURN = 50


async def read_body(request: Request, max_bytes: int) -> bytes:
    too_large = HTTPException(413, f"the request is larger than the limit of {max_bytes:,} bytes")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise too_large
    body = bytearray()
    async for block in request.stream():
        body += block
        if len(body) > max_bytes:
            raise too_large
    return bytes(body)


def limit_items(content: bytes) -> bytes:
    """Counts the items of all lists and objects in JSON, at far less than the cost of parsing."""
    most_quotes = 4 * MAX_JSON_ITEMS  # around a key and a value for each
    parts = content.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', most_quotes + 1)
    outside = b'"'.join(parts[::2]).translate(None, b" \t\r\n")
    filled_count = sum(outside.count(it[:1]) - outside.count(it) for it in (b"[]", b"{}"))
    if len(parts) > most_quotes + 1 or outside.count(b",") + filled_count > MAX_JSON_ITEMS:
        raise HTTPException(
            400, f"the body's lists and objects have more than {MAX_JSON_ITEMS:,} items together"
        )
    return content


async def json_list_answer(key: str, items: list[Any]) -> Response:
    """`{key: items}`. It empties the list in slices, since even freeing it may take long."""
    encoded: list[msgspec.Raw] = []
    while items:
        encoded += (msgspec.Raw(msgspec.json.encode(it)) for it in items[:_ITEMS_PER_TURN])
        del items[:_ITEMS_PER_TURN]
        await asyncio.sleep(0)
    return Response(msgspec.json.encode({key: encoded}), media_type="application/json")


class _BoundedRequest(Request):
    _content: bytes | None = None

    async def body(self) -> bytes:
        if self._content is None:
            self._content = await read_body(self, MAX_JSON_BYTES)
        return self._content

    async def json(self) -> Any:
        # Unlike the standard parser, this refuses NaN and text that no database can store.
        try:
            return msgspec.json.decode(limit_items(await self.body()))
        except RecursionError:
            raise HTTPException(400, "the body is nested too deeply") from None
        except ValueError as error:
            raise HTTPException(400, f"the body is not valid JSON: {error}") from None


class BoundedRoute(APIRoute):
    """Limits the size of JSON bodies, which FastAPI reads before the token is checked."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_bounded(request: Request) -> Response:
            return await handle(_BoundedRequest(request.scope, request.receive))

        return handle_bounded
