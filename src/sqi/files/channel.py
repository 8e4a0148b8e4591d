"""The requests of a transfer. Each is safe to repeat, so a lost server only delays it."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import cache, partial
from typing import NamedTuple, Protocol, TypeVar, cast

import httpx
import msgspec

from sqi import errors
from sqi.backoff import backoff_s
from sqi.detached import start_detached
from sqi.files.packs import Bytes
from sqi.protocol.api import Problem
from sqi.protocol.files import PackRange

Answer = TypeVar("Answer")

_FIRST_RETRY_S, _SLOWEST_RETRY_S = 0.1, 3.0
_STOP_POLL_S = 0.1
_DIRECT_TIMEOUT = httpx.Timeout(60, connect=5)
_JOINED_BELOW_BYTES = 128 * 1024  # on average; smaller pieces would each cost a system call
_ERROR_BY_STATUS: dict[int, type[errors.SqiError]] = {
    400: errors.InputError,
    401: errors.UnauthenticatedError,
    403: errors.ForbiddenError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.InputError,
    422: errors.InputError,
    507: errors.StoreFullError,
}


class StoppedError(Exception):
    """The transfer is no longer wanted."""


class _Response(NamedTuple):
    status_code: int
    reason_phrase: str
    content: bytes


class Server(Protocol):
    """Several threads use it at once."""

    def current(self) -> httpx.Client:
        """With the API's prefix and the caller's token. Raises UnavailableError."""

    def note_failure(self, http: httpx.Client) -> None: ...


class Channel:
    def __init__(
        self, server: Server, patience_s: float, on_outage: Callable[[str], None] = lambda _: None
    ) -> None:
        self.stop = threading.Event()
        self.is_direct = True  # until the S3 store has proved to be out of reach
        self._server = server
        self._patience_s = patience_s
        self._on_outage = on_outage

    def ask(self, path: str, answer: type[Answer], question: object = None) -> Answer:
        """A POST, or without a question a GET."""
        body = [] if question is None else [msgspec.json.encode(question)]
        content = self._send("POST" if body else "GET", path, body, "application/json")
        try:
            return msgspec.json.decode(content, type=answer)
        except ValueError as error:
            raise errors.SqiError(f"cannot understand the server's answer ({error})") from error

    def put(self, path: str, pieces: Sequence[Bytes]) -> None:
        self._send("PUT", path, pieces, "application/octet-stream")

    def read(self, part: PackRange) -> bytes:
        """Empty if it must be located again."""
        if part.url.startswith("/"):
            try:
                return self._send("GET", part.url, [], "")
            except (errors.NotFoundError, errors.ForbiddenError):  # repacked, or too late
                return b""
        wanted = {"Range": f"bytes={part.offset}-{part.offset + part.size_bytes - 1}"}
        try:
            response = self._unless_stopped(
                partial(_exchange, _direct_client(), "GET", part.url, [], wanted)
            )
            if response.status_code == 206:
                return response.content
        except httpx.HTTPError:
            pass
        self.is_direct = False
        return b""

    def pause(self, seconds: float = 0) -> None:
        if self.stop.wait(seconds) if seconds else self.stop.is_set():
            raise StoppedError

    def _unless_stopped(self, request: Callable[[], _Response]) -> _Response:
        """Nothing can interrupt a request that hangs, so it runs in a thread that can be left."""
        answer = start_detached(request)
        while not wait([answer], _STOP_POLL_S).done:
            self.pause()
        return answer.result()

    def _send(self, method: str, path: str, pieces: Sequence[Bytes], content_type: str) -> bytes:
        size_bytes = sum(map(len, pieces))
        headers = (
            {"Content-Type": content_type, "Content-Length": str(size_bytes)} if pieces else {}
        )
        is_small = size_bytes <= _JOINED_BELOW_BYTES * len(pieces)
        body = [b"".join(pieces)] if pieces and is_small else pieces
        deadline_s, failure_count = None, 0
        while True:
            self.pause()
            try:
                return self._try(method, path, body, headers)
            except errors.UnavailableError as error:
                if deadline_s is None:
                    deadline_s = time.monotonic() + self._patience_s
                elif failure_count == 2:
                    self._on_outage(str(error))
                if time.monotonic() > deadline_s:
                    raise
            self.pause(backoff_s(failure_count, _FIRST_RETRY_S, _SLOWEST_RETRY_S))
            failure_count += 1

    def _try(self, method: str, path: str, body: Sequence[Bytes], headers: dict[str, str]) -> bytes:
        http = self._server.current()
        request = partial(_exchange, http, method, path, body, headers)
        try:
            response = self._unless_stopped(request)
        except (httpx.RequestError, RuntimeError) as error:  # the latter if it has been closed
            self._server.note_failure(http)
            cause = (str(error) or type(error).__name__).rstrip(".")
            place = http.base_url.netloc.decode()
            raise errors.UnavailableError(
                f"cannot reach the server at {place} ({cause})"
            ) from error
        status = response.status_code
        if httpx.codes.is_success(status):
            return response.content
        try:
            detail = msgspec.json.decode(response.content, type=Problem).detail
        except ValueError:
            detail = f"the server, or a proxy before it, answered {status} {response.reason_phrase}"
        is_passing = status >= 500 or status in (408, 429)
        raise _ERROR_BY_STATUS.get(
            status, errors.UnavailableError if is_passing else errors.SqiError
        )(detail)


def _exchange(
    http: httpx.Client, method: str, url: str, body: Sequence[Bytes], headers: dict[str, str]
) -> _Response:
    """Both bodies are streamed. A response lies in a cycle, and would keep them for a long time."""
    pieces = (cast("bytes", it) for it in body) if body else None
    with http.stream(method, url, content=pieces, headers=headers) as response:
        content = b"".join(response.iter_bytes())
    return _Response(response.status_code, response.reason_phrase, content)


@cache
def _direct_client() -> httpx.Client:
    """It carries no token of the farm."""
    return httpx.Client(timeout=_DIRECT_TIMEOUT)
