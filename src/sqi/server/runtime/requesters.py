"""For whom the running code works, so that work can take turns and be dropped.

Work is dropped only where it asks here, which it does before a change and never within one.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from sqi.errors import ConflictError

Result = TypeVar("Result")

_POLL_S = 0.1


class ClientLeftError(ConflictError):
    """Nobody waits for the answer any more."""


@dataclass(frozen=True, slots=True)
class Requester:
    token_id: str
    has_left: Callable[[], Awaitable[bool]]  # ask only once the request's body has been read
    name: str | None = None  # for the history; None for the server itself


async def _never() -> bool:
    return False


_THE_SERVER = Requester("", _never)
requester: ContextVar[Requester] = ContextVar("requester", default=_THE_SERVER)


async def require_client() -> None:
    if await requester.get().has_left():
        raise ClientLeftError("the client left before the answer was ready")


async def unless_client_leaves(work: asyncio.Future[Result], patience_s: float = _POLL_S) -> Result:
    """The work's result. The first look for the client comes after `patience_s`."""
    while not work.done():
        await asyncio.wait([work], timeout=patience_s)
        if not work.done():
            await require_client()
        patience_s = _POLL_S
    return work.result()
