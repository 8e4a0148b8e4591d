"""Finds the images that an attempt announces in its log, and sends the server their previews."""

import asyncio
import os
import re
from collections import deque
from pathlib import PurePath
from urllib.parse import quote

import httpx

from sqi.protocol.link import (
    MAX_LINKED_PREVIEW_BYTES,
    MAX_PREVIEW_NAME_CHARS,
    MAX_PREVIEWS,
    PREVIEW_PATH,
    PreviewPiece,
)
from sqi.worker.link import Link
from sqi.worker.logs import read_chunk
from sqi.worker.previews.decoder import Decoders, PreviewError
from sqi.worker.servers import Servers, is_transient, problem_detail, retry_pause_s

_ANNOUNCEMENT = re.compile(rb"\nsqi_preview:([^\n]*)")
_MAX_PATH_CHARS = 4096
_UPLOAD_TRIES = 4
_CORES_PER_DECODER = 4


class Previewer:
    """What all of a worker's attempts share."""

    def __init__(
        self, servers: Servers, link: Link, variables: dict[str, str], user: str, cpu_count: int = 1
    ) -> None:
        self.link = link
        self.decoders = Decoders(variables, user, max(2, cpu_count // _CORES_PER_DECODER))
        self._servers = servers

    async def upload(self, attempt_id: str, number: int, name: str, jpeg: bytes) -> None:
        is_small = len(jpeg) <= MAX_LINKED_PREVIEW_BYTES
        if is_small and await self.link.store_preview(PreviewPiece(attempt_id, number, name, jpeg)):
            return
        path = PREVIEW_PATH.format(attempt_id=quote(attempt_id, safe=""), number=number)
        for failure_count in range(_UPLOAD_TRIES):
            if failure_count:
                await asyncio.sleep(retry_pause_s(failure_count))
            await self.link.is_up.wait()
            try:
                response = await self._servers.put(path, {"name": name}, jpeg, "image/jpeg")
            except httpx.HTTPError as error:
                cause = str(error) or type(error).__name__
                continue
            if response.is_success:
                return
            cause = problem_detail(response)
            if not is_transient(response.status_code):
                break
        raise PreviewError(f"the server did not take it: {cause}")


class PreviewWatch:
    """The previews of one attempt. Nothing runs until an image is announced."""

    def __init__(self, previewer: Previewer, attempt_id: str, spool: str) -> None:
        self._previewer = previewer
        self._attempt_id = attempt_id
        self._spool = spool
        self._offset = 0
        self._waiting: deque[tuple[int, str]] = deque()  # the first is being made
        self._paths_by_name: dict[str, str] = {}
        self._announced_count = 0
        self._made_count = 0
        self._first_failure = ""
        self._making: asyncio.Task[None] | None = None

    def read_to(self, end_offset: int) -> None:
        while self._offset < end_offset and (chunk := read_chunk(self._spool, self._offset, True)):
            self._offset += len(chunk)
            for path in _ANNOUNCEMENT.findall(b"\n" + chunk):
                if self._announced_count < MAX_PREVIEWS:
                    text = path.decode(errors="replace").strip()[:_MAX_PATH_CHARS]
                    self._waiting.append((self._announced_count, text))
                self._announced_count += 1
        if self._waiting and (self._making is None or self._making.done()):
            self._making = asyncio.create_task(self._make_all())

    async def finish(self, timeout_s: float) -> str:
        """Wait for what is left. Returns the note for the log, if any preview is missing."""
        if self._making:
            await self._previewer.link.is_up.wait()
            await asyncio.wait([self._making], timeout=timeout_s)
            self.cancel()
        if not (missing_count := self._announced_count - self._made_count):
            return ""
        if self._first_failure:
            cause = self._first_failure
        elif self._waiting:
            cause = f"{self._waiting[0][1]}: it was not ready {timeout_s:g} s after the task ended"
        else:
            return f"{missing_count:,} previews were left out: a task may have {MAX_PREVIEWS:,}"
        others = f" (and none of {missing_count - 1:,} more)" if missing_count > 1 else ""
        return f"no preview of {cause}{others}"

    def cancel(self) -> None:
        if making := self._making:
            self._making = None
            making.cancel()

    async def _make_all(self) -> None:
        while self._waiting:
            await self._make(*self._waiting[0])
            self._waiting.popleft()

    async def _make(self, number: int, path: str) -> None:
        try:
            if not os.path.isabs(path):
                raise PreviewError("the path is not absolute")
            jpeg = await self._previewer.decoders.make_preview(path)
            await self._previewer.upload(self._attempt_id, number, self._name_of(path), jpeg)
            self._made_count += 1
        except PreviewError as error:
            self._first_failure = self._first_failure or f"{path or 'an empty path'}: {error}"

    def _name_of(self, path: str) -> str:
        """The file's name, with as many folders as tell it from the attempt's other images."""
        parts = PurePath(path).parts
        for depth in range(1, len(parts) + 1):
            name = "/".join(parts[-depth:])[-MAX_PREVIEW_NAME_CHARS:]
            if self._paths_by_name.setdefault(name, path) == path:
                break
        return name
