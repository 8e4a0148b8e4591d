"""What routes take from a request: the backend, the caller, paging and bodies."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Header, Query
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import Field

from sqi.protocol.api import LARGEST_INTEGER, LONGEST_NAME, MAX_PAGE_ITEMS
from sqi.server.runtime.backend import Backend
from sqi.server.security.auth import require_permission
from sqi.store.queries import PageRequest
from sqi.store.tokens import TokenRecord

LARGEST_CURSOR = 2**53

Positive = Annotated[int, Field(ge=1, le=LARGEST_INTEGER)]
NotNegative = Annotated[int, Field(ge=0, le=LARGEST_INTEGER)]
Name = Annotated[str, Field(max_length=LONGEST_NAME)]
IdempotencyKey = Annotated[
    Name | None, Header(description="A repeat with the same key gives the same job, not another")
]

_bearer = HTTPBearer(auto_error=False)


# Dependencies are async because FastAPI would give each plain function a thread.
async def backend_of(connection: HTTPConnection) -> Backend:
    backend: Backend = connection.scope["backend"]
    return backend


BackendDep = Annotated[Backend, Depends(backend_of)]


def address_of(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""


async def _identify(
    connection: HTTPConnection,
    backend: BackendDep,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> TokenRecord:
    return backend.tokens.identify(bearer.credentials if bearer else None, address_of(connection))


Caller = Annotated[TokenRecord, Depends(_identify)]


def allowed_to(permission: str) -> Callable[[TokenRecord], Awaitable[TokenRecord]]:
    async def check(caller: Caller) -> TokenRecord:
        require_permission(caller, permission)
        return caller

    return check


JobWriter = Annotated[TokenRecord, Depends(allowed_to("jobs.write"))]


@dataclass(frozen=True, slots=True)
class _Paging:
    limit: int
    offset: int
    descending: bool

    def window(self, sort_by: str = "created_at") -> PageRequest:
        return PageRequest(
            limit=self.limit, offset=self.offset, sort_by=sort_by, descending=self.descending
        )


async def _paging(
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS)] = 50,
    offset: Annotated[int, Query(ge=0, le=LARGEST_INTEGER)] = 0,
    sort_dir: Literal["asc", "desc"] = "asc",
) -> _Paging:
    return _Paging(limit, offset, sort_dir == "desc")


Paging = Annotated[_Paging, Depends(_paging)]
