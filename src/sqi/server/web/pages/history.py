"""Who did what, and when."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response

from sqi.errors import BadRequestError
from sqi.model.history import SubjectKind
from sqi.model.listing import PageRequest
from sqi.protocol.api import LONGEST_EXTENDED_JOB_NAME
from sqi.server.http.requests import BackendDep
from sqi.server.service import history
from sqi.server.service.paging import page_of
from sqi.server.web.pages.jobs import ROWS_PER_PAGE, PageNumber
from sqi.server.web.rendering import page_router, render
from sqi.server.web.users import CurrentUser

_Text = Annotated[str, Query(max_length=LONGEST_EXTENDED_JOB_NAME)]

router = page_router()


@router.get("/history")
async def show_history(
    request: Request,
    backend: BackendDep,
    user: CurrentUser,
    subject_kind: SubjectKind | Literal[""] = "",
    subject_id: _Text = "",
    subject: _Text = "",
    actor: _Text = "",
    by_farm: bool | Literal[""] = "",
    page: PageNumber = 1,
) -> Response:
    paging = PageRequest(limit=ROWS_PER_PAGE, offset=(page - 1) * ROWS_PER_PAGE, descending=True)
    refusal = ""
    try:
        entries = await history.list_history(
            backend,
            user.principal,
            paging,
            subject_kind=subject_kind or None,
            subject_id=subject_id,
            subject=subject,
            actor=actor.strip(),
            by_farm=None if by_farm == "" else by_farm,
        )
    except BadRequestError as error:  # the filters stay, so that the user can type on
        entries, refusal = page_of([], 0, paging), str(error)
    return render(
        request,
        "history",
        entries=entries,
        refusal=refusal,
        kinds=[it for it in SubjectKind if it != SubjectKind.TOKEN or user.may("tokens.manage")],
        is_filtered=any(request.query_params.values()),
    )
