"""HTTP requests to the API: typed answers, refusals as errors, and waiting out an outage."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TypeVar
from urllib.parse import quote

import httpx
import msgspec

from sqi import __version__
from sqi.backoff import backoff_s
from sqi.client.connections import Connections
from sqi.client.endpoint import START_A_FARM, Endpoint
from sqi.client.liveness import wait_while_alive
from sqi.connect import pinning
from sqi.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    SqiError,
    StoreFullError,
    UnauthenticatedError,
    UnavailableError,
)
from sqi.protocol.api import MAX_PAGE_ITEMS, Page, Problem

Answer = TypeVar("Answer")
Query = Mapping[str, str | int | list[str] | None]

_NOT_TEXT = "an argument is not valid text. Give it in UTF-8."
_FIRST_RETRY_S = 0.1
_SLOWEST_RETRY_S = 2.0
_LEAST_TIMEOUT_IN_DOUBT_S = 10.0


class _InDoubtError(UnavailableError):
    """The request was sent, and the server may have acted on it."""


_ERROR_BY_STATUS: dict[int, type[SqiError]] = {
    400: InputError,
    401: UnauthenticatedError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    413: InputError,
    422: InputError,
    429: UnavailableError,
    502: _InDoubtError,
    503: _InDoubtError,
    504: _InDoubtError,
    507: StoreFullError,
}


def segment(identifier: str) -> str:
    """An id as one segment of a path, so that no id can name another route."""
    if not identifier.strip("."):
        raise InputError(f"{identifier!r} is not an id.")
    return quote(identifier, safe="", errors="replace")


def encode(request: object) -> bytes:
    try:
        return msgspec.json.encode(request)
    except UnicodeError as error:
        raise InputError(_NOT_TEXT) from error


class Transport:
    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self.endpoint = endpoint
        self.outage_timeout_s = 0.0
        self.on_outage: Callable[[UnavailableError], None] | None = None
        self.connections = Connections(endpoint, timeout_s)

    @property
    def url(self) -> str:
        return self.connections.url

    def close(self) -> None:
        self.connections.close()

    def get(self, path: str, answer: type[Answer], query: Query | None = None) -> Answer:
        """Reading is safe to repeat, so it is tried again for `outage_timeout_s`."""
        return self.decode(self._persist(lambda: self.send("GET", path, query)), answer)

    def post_once(
        self,
        path: str,
        query: Query,
        body: bytes,
        content_type: str,
        key: str,
        *,
        timeout_s: float | None = None,
    ) -> bytes:
        """A write that the server acts on once for each `key`, and so is safe to repeat."""
        is_in_doubt = False

        def post() -> bytes:
            nonlocal is_in_doubt
            try:
                return self.send(
                    "POST",
                    path,
                    query,
                    body,
                    content_type,
                    idempotency_key=key,
                    timeout_s=timeout_s,
                )
            except _InDoubtError:
                is_in_doubt = True
                raise

        try:
            return self._persist(post, timeout_in_doubt_s=_LEAST_TIMEOUT_IN_DOUBT_S)
        except UnavailableError as error:
            if not is_in_doubt:
                raise
            raise UnavailableError(
                f"{str(error).rstrip('.')}. The job may exist. Submitting it again with the "
                f"idempotency key {key} cannot make a second one."
            ) from error

    def _persist(self, request: Callable[[], bytes], timeout_in_doubt_s: float = 0) -> bytes:
        deadline = None
        failure_count = 0
        while True:
            try:
                return request()
            except UnavailableError as error:
                if deadline is None:
                    least_s = timeout_in_doubt_s if isinstance(error, _InDoubtError) else 0
                    deadline = time.monotonic() + max(self.outage_timeout_s, least_s)
                    if self.outage_timeout_s and self.on_outage:
                        self.on_outage(error)
                if time.monotonic() >= deadline:
                    raise
            time.sleep(backoff_s(failure_count, _FIRST_RETRY_S, _SLOWEST_RETRY_S))
            failure_count += 1

    def items(
        self,
        path: str,
        page_type: type[Page[Answer]],
        query: Query | None = None,
        *,
        offset: int = 0,
        limit: int | None = None,
    ) -> Iterator[Answer]:
        """The items of a paged listing, fetched as they are needed."""
        end = None if limit is None else offset + limit
        while end is None or offset < end:
            size = MAX_PAGE_ITEMS if end is None else min(MAX_PAGE_ITEMS, end - offset)
            page = self.get(path, page_type, {**(query or {}), "limit": size, "offset": offset})
            yield from page.items
            offset += len(page.items)
            if not page.items or offset >= page.total:
                return

    def send(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
        *,
        idempotency_key: str | None = None,
        timeout_s: float | None = None,
    ) -> bytes:
        """`timeout_s` is for an answer that is known to take longer than others."""
        headers = {} if body is None else {"Content-Type": content_type}
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        is_repeatable = method == "GET" or bool(idempotency_key)
        tries_left = len(self.endpoint.urls)
        doubt = None
        while True:
            try:
                http = self.connections.current()
            except UnavailableError as error:
                raise doubt or error from None
            try:
                return self._request(
                    http, method, path, query, body, headers, is_repeatable, timeout_s
                )
            except UnavailableError as error:
                if not self.connections.has_choice:
                    raise
                self.connections.move_on()
                tries_left -= 1
                doubt = error if isinstance(error, _InDoubtError) else doubt
                if not tries_left or (doubt and not is_repeatable):
                    raise doubt or error from None

    def _request(
        self,
        http: httpx.Client,
        method: str,
        path: str,
        query: Query | None,
        body: bytes | None,
        headers: dict[str, str],
        is_repeatable: bool,
        timeout_s: float | None,
    ) -> bytes:
        params = {key: value for key, value in (query or {}).items() if value is not None}
        timeout = http.timeout
        if timeout_s:
            timeout = httpx.Timeout(timeout_s, connect=timeout.connect)
        request = partial(
            http.request,
            method,
            path,
            params=params,
            content=body,
            headers=headers,
            timeout=timeout,
        )
        try:
            response = wait_while_alive(request, timeout, http, self.url)
        except UnicodeError as error:
            raise InputError(_NOT_TEXT) from error
        except httpx.InvalidURL as error:
            raise InputError(
                f"the arguments do not fit in a request ({error}). Pass long values in a file."
            ) from error
        except httpx.RequestError as error:
            mismatch = pinning.explain_failure(self.url, error)
            raise mismatch or self._outage(error, is_repeatable) from error
        if not response.is_success:
            raise self._refusal(response)
        return response.content

    def decode(self, content: bytes, answer: type[Answer]) -> Answer:
        try:
            return msgspec.json.decode(content, type=answer)
        except ValueError as error:
            raise SqiError(
                f"cannot understand the answer of {self.url} ({error}). Check that it "
                f"is a sqi-farm server, and no newer than this client ({__version__})."
            ) from error

    def _outage(self, error: httpx.RequestError, is_repeatable: bool) -> UnavailableError:
        url = self.url
        cause = (str(error) or type(error).__name__).rstrip(".")
        if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            doubt = "" if is_repeatable else " It may have acted: look before you try again."
            return _InDoubtError(f"the server at {url} did not answer ({cause}).{doubt}")
        if self.endpoint.is_local_server:
            return UnavailableError(
                f"cannot reach your server at {url} ({cause}). Start it with `{START_A_FARM}`."
            )
        return UnavailableError(
            f"cannot reach the server at {url} ({cause}). Check that it runs at that address."
        )

    def _refusal(self, response: httpx.Response) -> SqiError:
        status = response.status_code
        kind = _ERROR_BY_STATUS.get(status, SqiError)
        try:
            detail = msgspec.json.decode(response.content, type=Problem).detail
        except ValueError:
            detail = (
                f"{self.url} answered {status} {response.reason_phrase}. "
                "Check that it is the address of a running sqi-farm server."
            )
        if kind is UnauthenticatedError and not self.endpoint.token:
            detail = (
                f"the server at {self.url} needs a token. Set SQI_TOKEN to one that "
                "an admin made with `sqi tokens create`, or give it to `sqi login`."
            )
        return kind(detail)
