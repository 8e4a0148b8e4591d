"""Giving each request to whoever can answer it now: this server, the leader, or nobody."""

import asyncio
import hmac
import math
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sqi.connect.pinning import AUTHORITY_PATH
from sqi.errors import UnavailableError
from sqi.server.cluster.forwarding import FORWARDED_HEADER
from sqi.server.http.problems import answer_failure

TOKENS_ADDED_PATH = "/cluster/tokens-added"

_TRY_AGAIN_LATER = 1013


@dataclass(eq=False)
class Upstream:
    """Where requests go until the leadership changes."""

    app: ASGIApp
    reload_tokens: Callable[[], Awaitable[None]] | None = None  # only the leader's own has this
    # A leader that was frozen must not answer from its memory before it knows that it still leads.
    valid_until_s: float = math.inf
    requests: set[asyncio.Timeout] = field(default_factory=set)


class LeaderRouter:
    def __init__(self, secret: str, authority_pem: bytes) -> None:
        self._secret = secret.encode()
        self._authority_pem = authority_pem
        self._upstream: Upstream | None = None
        self._fault = "the server is starting"

    def connect(self, upstream: Upstream) -> None:
        self.disconnect("the leader has changed")
        self._upstream = upstream

    def disconnect(self, fault: str) -> None:
        """End every call, so that none hangs on a frozen leader and workers look for the next."""
        upstream, self._upstream, self._fault = self._upstream, None, fault
        for request in upstream.requests if upstream else ():
            request.reschedule(0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        upstream, is_forwarded = self._upstream, self._take_origin(scope)
        leads = upstream is not None and upstream.reload_tokens is not None
        if scope["type"] == "http" and scope["method"] == "GET":
            if scope["path"] == "/healthz":
                health = {"status": "ok", "role": "leader" if leads else "follower"}
                return await JSONResponse(health)(scope, receive, send)
            if scope["path"] == AUTHORITY_PATH and self._authority_pem:
                authority = Response(self._authority_pem, media_type="application/x-pem-file")
                return await authority(scope, receive, send)
        last_sent = ""

        async def send_noted(message: Message) -> None:
            nonlocal last_sent
            last_sent = message["type"]
            await send(message)

        try:
            if (
                upstream is None
                or upstream.valid_until_s < time.monotonic()
                or (is_forwarded and not leads)
            ):
                raise UnavailableError(
                    self._fault if upstream is None else "the leader is changing"
                )
            if is_forwarded and upstream.reload_tokens and scope["path"] == TOKENS_ADDED_PATH:
                await upstream.reload_tokens()
                return await Response(status_code=204)(scope, receive, send)
            await self._dispatch(upstream, scope, receive, send_noted)
        except UnavailableError as error:
            with suppress(OSError, RuntimeError):  # the caller has gone too
                if not last_sent:
                    await _refuse(error, scope, receive, send)
                elif last_sent in ("websocket.accept", "websocket.send"):
                    await send({"type": "websocket.close", "code": _TRY_AGAIN_LATER})

    async def _dispatch(
        self, upstream: Upstream, scope: Scope, receive: Receive, send: Send
    ) -> None:
        try:
            async with asyncio.timeout(None) as request:
                upstream.requests.add(request)
                try:
                    await upstream.app(scope, receive, send)
                finally:
                    upstream.requests.remove(request)
        except TimeoutError:
            raise UnavailableError(f"this could not be confirmed: {self._fault}") from None

    def _take_origin(self, scope: Scope) -> bool:
        """Restore the client's address and scheme on a request that another server forwarded."""
        words = dict(scope["headers"]).get(FORWARDED_HEADER, b"").split()
        if len(words) != 3 or not hmac.compare_digest(words[0], self._secret):
            return False
        scope["client"], scope["scheme"] = (words[1].decode(), 0), words[2].decode()
        return True


async def _refuse(error: UnavailableError, scope: Scope, receive: Receive, send: Send) -> None:
    scope.setdefault("request_id", uuid.uuid4().hex)
    response = await answer_failure(HTTPConnection(scope), error)
    await response(scope, receive, send)
