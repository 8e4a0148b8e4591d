"""The first page: the farm at a glance."""

from fastapi import Request, Response

from sqi.model.listing import JobFilter, PageRequest
from sqi.model.states import JobStatus
from sqi.model.worker_condition import condition_of
from sqi.server.http.requests import BackendDep
from sqi.server.service import fleets, jobs, summaries, workers
from sqi.server.service.files.downloads import glance_at_store
from sqi.server.web.rendering import page_router, render
from sqi.server.web.users import CurrentUser

_ROWS_SHOWN = 8
_LATEST_FAILED = PageRequest(limit=5, sort_by="completed_at", descending=True)

router = page_router()


@router.get("/")
async def show_farm(request: Request, backend: BackendDep, _user: CurrentUser) -> Response:
    overview = await summaries.get_overview(backend)
    groups = {
        name: await jobs.view_jobs(backend, ids[:_ROWS_SHOWN])
        for name, ids in overview.job_ids.items()
    }
    failed = await jobs.list_jobs(backend, JobFilter(status=JobStatus.FAILED), _LATEST_FAILED)
    # The overview may be a little older, and still hold a job that has failed since.
    active_ids = {job.id for job in groups["failing"]}
    groups["failing"] += [job for job in failed.items if job.id not in active_ids]
    troubled = await workers.view_workers(backend, overview.troubled_ids[:_ROWS_SHOWN])
    return render(
        request,
        "farm",
        overview=overview,
        groups=groups,
        job_counts={**overview.jobs, "failing": overview.jobs["failing"] + failed.total},
        failed_job_count=failed.total,
        troubled=list(troubled.values()),
        fleets=await summaries.reused(backend, "fleets", fleets.list_fleets),
        condition_of=condition_of,
        store=await glance_at_store(backend),
    )
