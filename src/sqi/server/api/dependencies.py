"""What the API's routes take from a request: the caller, paging and common fields."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from fastapi import Depends, Header, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import Field

from sqi.model.listing import PageRequest
from sqi.protocol.api import (
    LARGEST_INTEGER,
    LONGEST_EXTENDED_JOB_NAME,
    LONGEST_NAME,
    MAX_PAGE_ITEMS,
)
from sqi.server.http.requests import BackendDep, address_of, work_for
from sqi.server.security.principal import Permission, Principal, authorize
from sqi.server.service import tokens

Name = Annotated[str, Field(max_length=LONGEST_NAME)]
JobName = Annotated[str, Field(max_length=LONGEST_EXTENDED_JOB_NAME)]  # its template may allow less
IdempotencyKey = Annotated[
    Name | None, Header(description="A repeat with the same key gives the same job, not another")
]

_bearer = HTTPBearer(auto_error=False)


async def _identify(
    request: Request,
    backend: BackendDep,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> Principal:
    caller = tokens.identify(backend, bearer.credentials if bearer else None, address_of(request))
    work_for(request, caller)
    return caller


Caller = Annotated[Principal, Depends(_identify)]


def allowed_to(permission: Permission) -> Callable[[Principal], Awaitable[Principal]]:
    async def check(caller: Caller) -> Principal:
        authorize(caller, permission)
        return caller

    return check


JobWriter = Annotated[Principal, Depends(allowed_to(Permission.WRITE_JOBS))]


async def _paging(
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS)] = 50,
    offset: Annotated[int, Query(ge=0, le=LARGEST_INTEGER)] = 0,
    sort_dir: Literal["asc", "desc"] = "asc",
) -> PageRequest:
    return PageRequest(limit=limit, offset=offset, descending=sort_dir == "desc")


Paging = Annotated[PageRequest, Depends(_paging)]
