"""What the farm's work has used, and the same as a download."""

from typing import Annotated

from fastapi import Query, Request, Response

from sqi.errors import BadRequestError
from sqi.model.usage import wording
from sqi.model.usage.query import DEFAULT_KEYS, DEFAULT_SINCE, KEYS, LONGEST_TEXT
from sqi.server.http.requests import BackendDep
from sqi.server.service import usage
from sqi.server.web.rendering import page_router, render
from sqi.server.web.users import CurrentUser

ROWS_SHOWN = 200

_Text = Annotated[str, Query(max_length=LONGEST_TEXT)]
_GROUPINGS = (
    ",".join(DEFAULT_KEYS),
    *KEYS,
    *(f"day,{key}" for key in KEYS if key != "day"),
    "project,queue",
    "project,worker",
    ",".join(KEYS),
)
_SHORTCUTS = {"1h": "1 hour", "today": "Today", "7d": "7 days", "30d": "30 days", "all": "All"}
_BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read a file as UTF-8

router = page_router()


@router.get("/usage")
async def show_usage(
    request: Request,
    backend: BackendDep,
    user: CurrentUser,
    by: _Text = "",
    since: _Text = "",
    until: _Text = "",
) -> Response:
    report, count, refusal = None, 0, ""
    try:
        report, count = await usage.get_top_usage(
            backend, user.principal, [by], since, until, ROWS_SHOWN
        )
    except BadRequestError as error:  # the fields stay, so that the user can type on
        refusal = str(error)
    grouping = ",".join(report.by) if report else by or _GROUPINGS[0]
    return render(
        request,
        "usage",
        report=report,
        count=count,
        refusal=refusal,
        grouping=grouping,
        groupings=dict.fromkeys((*_GROUPINGS, grouping)),
        shortcuts=_SHORTCUTS,
        default_since=DEFAULT_SINCE,
        words=wording,
    )


@router.get("/usage.csv")
async def download_usage(
    backend: BackendDep, user: CurrentUser, by: _Text = "", since: _Text = "", until: _Text = ""
) -> Response:
    text = await usage.get_usage_csv(backend, user.principal, [by], since, until)
    headers = {"Content-Disposition": 'attachment; filename="usage.csv"'}
    return Response(_BYTE_ORDER_MARK + text, media_type="text/csv", headers=headers)
