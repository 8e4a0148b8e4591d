"""Uploads an attempt's log spool while it grows."""

import asyncio
import errno
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

import httpx
import msgspec

from sqi.errors import UnavailableError
from sqi.protocol.api import LogReceipt
from sqi.protocol.link import (
    LOG_PATH,
    MAX_LINKED_LOG_BYTES,
    MAX_LOG_UPLOAD_BYTES,
    SHORTEST_LOG_PAUSE_S,
    LogPiece,
)
from sqi.worker.link import Link
from sqi.worker.servers import Servers, is_transient, problem_detail, retry_pause_s

logger = logging.getLogger(__name__)


class LogUploader:
    def __init__(self, servers: Servers, link: Link) -> None:
        self._servers = servers
        self._link = link

    async def upload(
        self,
        attempt_id: str,
        spool: str,
        complete: asyncio.Event,
        wanted: asyncio.Event,
        offset: int = 0,
        on_read: Callable[[int], None] = lambda _end_offset: None,
    ) -> int | None:
        """Upload until `complete` is set and the server has the whole spool.

        `wanted` asks for the next piece without delay. Returns the number of bytes stored, or None
        if the server accepts no more.
        """
        failure_count, due_at_s = 0, 0.0
        while True:
            is_complete = complete.is_set()
            chunk = read_chunk(spool, offset, is_complete)
            if chunk is None:
                await asyncio.sleep(SHORTEST_LOG_PAUSE_S)
                continue
            on_read(offset + len(chunk))
            has_backlog = len(chunk) >= MAX_LOG_UPLOAD_BYTES // 2
            if wanted.is_set():
                wanted.clear()
                due_at_s = 0.0
            if chunk and (is_complete or has_backlog or time.monotonic() >= due_at_s):
                await self._link.is_up.wait()
                try:
                    receipt = await self._send(attempt_id, offset, chunk)
                except (httpx.HTTPError, UnavailableError, ValueError) as error:
                    if failure_count == 3:
                        logger.warning(
                            "still trying to upload the log of %s: %r", attempt_id, error
                        )
                    failure_count += 1
                    await asyncio.sleep(retry_pause_s(failure_count))
                    continue
                # Nothing was stored although the offset was right, so the log is at its limit.
                if receipt is None or receipt.stored_bytes == offset:
                    return None
                offset, failure_count = receipt.stored_bytes, 0
                due_at_s = time.monotonic() + receipt.pause_s - SHORTEST_LOG_PAUSE_S
            elif is_complete:
                return offset
            if not has_backlog:
                await wait_at_most(complete, SHORTEST_LOG_PAUSE_S)

    async def _send(self, attempt_id: str, offset: int, chunk: bytes) -> LogReceipt | None:
        """None if the server will take no more."""
        if len(chunk) <= MAX_LINKED_LOG_BYTES:
            answer = await self._link.store_log(LogPiece(attempt_id, offset, chunk))
            if answer.stored_bytes is not None:
                return LogReceipt(stored_bytes=answer.stored_bytes, pause_s=answer.pause_s)
            await self._link.is_up.wait()
        path = LOG_PATH.format(attempt_id=quote(attempt_id, safe=""))
        response = await self._servers.put(
            path, {"offset": offset}, chunk, "application/octet-stream"
        )
        # After a 401 the link renews the credential.
        if is_transient(response.status_code) or response.status_code == 401:
            raise UnavailableError(problem_detail(response))
        if not response.is_success:
            if response.status_code != 404:
                logger.warning(
                    "the log of %s was refused: %s", attempt_id, problem_detail(response)
                )
            return None
        return msgspec.json.decode(response.content, type=LogReceipt)


async def wait_at_most(event: asyncio.Event, timeout_s: float) -> None:
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await event.wait()


def read_chunk(spool: str, offset: int, is_complete: bool) -> bytes | None:
    """The next whole lines, so that a reader never meets half a character. None means later."""
    try:
        if os.stat(spool).st_size <= offset:
            return b""
        with open(spool, "rb") as file:
            file.seek(offset)
            chunk = file.read(MAX_LOG_UPLOAD_BYTES)
    except OSError as error:
        return None if error.errno in (errno.EMFILE, errno.ENFILE) else b""
    lines = chunk[: chunk.rfind(b"\n") + 1]
    return chunk if not lines and (is_complete or len(chunk) == MAX_LOG_UPLOAD_BYTES) else lines
