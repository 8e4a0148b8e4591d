"""The routes of the history."""

from typing import Annotated

from fastapi import APIRouter, Query

from sqi.model.history import SubjectKind
from sqi.protocol import api
from sqi.protocol.api import LONGEST_EXTENDED_JOB_NAME, LONGEST_NAME
from sqi.server.api.dependencies import Caller, Paging
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep
from sqi.server.service import history

_Subject = Annotated[
    str | None,
    Query(
        max_length=LONGEST_EXTENDED_JOB_NAME,
        description="An id, a name that the subject has or has had, or the start of an id",
    ),
]
_Actor = Annotated[
    str | None,
    Query(
        max_length=LONGEST_NAME,
        description="A token's name. `farm` is the farm itself, unless `by_farm` is false",
    ),
]
_BeforeId = Annotated[
    int | None, Query(ge=0, le=LARGEST_CURSOR, description="Only entries older than this one")
]

router = APIRouter(route_class=BoundedRoute, tags=["history"])


@router.get("/history")
async def list_history(
    backend: BackendDep,
    caller: Caller,
    paging: Paging,
    subject_kind: SubjectKind | None = None,
    subject_id: Annotated[str | None, Query(max_length=LONGEST_NAME)] = None,
    subject: _Subject = None,
    actor: _Actor = None,
    by_farm: bool | None = None,
    before_id: _BeforeId = None,
) -> api.Page[api.HistoryEntry]:
    """Who did what, and when. Only an admin gets the entries about tokens."""
    return await history.list_history(
        backend,
        caller,
        paging,
        subject_kind=subject_kind,
        subject_id=subject_id,
        subject=subject,
        actor=actor,
        by_farm=by_farm,
        before_id=before_id,
    )


@router.get("/jobs/{job_id}/history")
async def list_job_history(
    backend: BackendDep,
    caller: Caller,
    paging: Paging,
    job_id: str,
    actor: _Actor = None,
    by_farm: bool | None = None,
    before_id: _BeforeId = None,
) -> api.Page[api.HistoryEntry]:
    """Who did what to a job, also to one that has been deleted."""
    return await history.list_job_history(
        backend, caller, job_id, paging, actor=actor, by_farm=by_farm, before_id=before_id
    )
