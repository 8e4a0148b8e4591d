"""The first page: the farm at a glance."""

from fastapi import Request, Response

from sqi.model.listing import JobFilter, PageRequest
from sqi.model.states import JobStatus
from sqi.server.http.requests import BackendDep
from sqi.server.service import jobs, summaries
from sqi.server.web.rendering import page_router, render
from sqi.server.web.users import CurrentUser

_JOBS_SHOWN = 8

router = page_router()


@router.get("/")
async def show_farm(request: Request, backend: BackendDep, _user: CurrentUser) -> Response:
    overview = await summaries.get_overview(backend)
    groups = {
        name: await jobs.view_jobs(backend, ids[:_JOBS_SHOWN])
        for name, ids in overview.job_ids.items()
    }
    latest = PageRequest(limit=5, descending=True)
    failed = await jobs.list_jobs(backend, JobFilter(status=JobStatus.FAILED), latest)
    groups["failing"] += failed.items
    return render(request, "farm", overview=overview, groups=groups, failed_job_count=failed.total)
