"""The list of jobs."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from sqi.errors import BadRequestError
from sqi.model.listing import JobFilter, PageRequest
from sqi.model.states import JobStatus
from sqi.server.http.requests import BackendDep
from sqi.server.service import catalog, jobs, summaries
from sqi.server.web.rendering import page_router, render
from sqi.server.web.users import CurrentUser

ROWS_PER_PAGE = 50

PageNumber = Annotated[int, Query(ge=1, le=10**7)]

router = page_router()


@router.get("/jobs")
async def show_jobs(
    request: Request,
    backend: BackendDep,
    _user: CurrentUser,
    q: str = "",
    status: JobStatus | Literal["", "busy", "waiting", "failing"] = "",
    owner: str = "",
    project: str = "",
    queue: str = "",
    sort: Literal["created_at", "priority", "status", "name"] = "created_at",
    order: Literal["asc", "desc"] = "desc",
    page: PageNumber = 1,
) -> Response:
    wanted = await job_filter(
        backend, q=q, status=status, owner=owner, project=project, queue=queue
    )
    offset = (page - 1) * ROWS_PER_PAGE
    paging = PageRequest(
        limit=ROWS_PER_PAGE, offset=offset, sort_by=sort, descending=order == "desc"
    )
    return render(
        request,
        "jobs",
        jobs=await jobs.list_jobs(backend, wanted, paging),
        queue_names=await queue_names(backend),
        statuses=list(JobStatus),
        sort=sort,
        order=order,
        is_filtered=bool(q or status or owner or project or queue or offset),
    )


async def job_filter(
    backend: BackendDep, *, q: str, status: str, owner: str, project: str, queue: str
) -> JobFilter:
    wanted = JobFilter(
        search=q.strip(), owner=owner.strip(), project=project.strip(), queue_id=queue
    )
    if status in ("busy", "waiting", "failing"):  # by the rules of the first page's tiles
        ended_status = JobStatus.FAILED if status == "failing" else None
        job_ids = (await summaries.get_overview(backend)).job_ids[status]
        return replace(wanted, status=ended_status, or_ids=job_ids)
    if status not in ("", *JobStatus):
        raise BadRequestError("the filter has no such status; choose one from its list")
    return replace(wanted, status=JobStatus(status) if status else None)


async def queue_names(backend: BackendDep) -> dict[str, str]:
    """By id, as commands take them: FARM/NAME, or NAME in the default farm."""
    farms = {it.id: f"{it.name}/" for it in await catalog.farms.all(backend) if it.id != "default"}
    return {it.id: farms.get(it.farm_id, "") + it.name for it in await catalog.queues.all(backend)}
