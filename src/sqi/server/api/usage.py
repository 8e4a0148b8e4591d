"""The routes of the usage totals."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from sqi.model.usage.query import DEFAULT_KEYS, DEFAULT_SINCE, KEYS, LONGEST_TEXT
from sqi.protocol.usage import UsageReport
from sqi.server.api.dependencies import Caller
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.requests import BackendDep
from sqi.server.service import usage

_TIMES = "A duration back from now such as `7d`, a date, a date and time, `today` or `yesterday`"
_Since = Annotated[str, Query(max_length=LONGEST_TEXT, description=f"{_TIMES}; or `all`")]
_Until = Annotated[str, Query(max_length=LONGEST_TEXT, description=f"{_TIMES}. A day is included")]
_By = Annotated[
    tuple[str, ...], Query(description=f"Any of {', '.join(KEYS)}: repeated, or with commas")
]

router = APIRouter(route_class=BoundedRoute, tags=["usage"])


@router.get("/usage", response_model=UsageReport)
async def get_usage(
    backend: BackendDep,
    caller: Caller,
    since: _Since = DEFAULT_SINCE,
    until: _Until = "now",
    by: _By = DEFAULT_KEYS,
) -> Response:
    """What the attempts that have ended used and reserved, also those of deleted jobs."""
    report = await usage.get_usage(backend, caller, by, since, until)
    return Response(await asyncio.to_thread(_encode, report), media_type="application/json")


@router.get("/usage.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
async def get_usage_csv(
    backend: BackendDep,
    caller: Caller,
    since: _Since = DEFAULT_SINCE,
    until: _Until = "now",
    by: _By = DEFAULT_KEYS,
) -> Response:
    """The same items as CSV. A name that looks like a formula has an apostrophe before it."""
    text = await usage.get_usage_csv(backend, caller, by, since, until)
    return Response(text, media_type="text/csv")


def _encode(report: UsageReport) -> bytes:
    """Row by row: one call for all would keep the event loop waiting, even from a thread."""
    items = [msgspec.Raw(msgspec.json.encode(it)) for it in report.items]
    return msgspec.json.encode(vars(report) | {"items": items})
