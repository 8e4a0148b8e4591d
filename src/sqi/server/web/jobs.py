"""The list of jobs, and what can be done to several at once."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from sqi.errors import BadRequestError, ConflictError, ForbiddenError, NotFoundError
from sqi.formatting import counted
from sqi.model.job_options import JobPatch
from sqi.model.listing import JobFilter, PageRequest
from sqi.model.states import JobStatus
from sqi.protocol import api
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Principal
from sqi.server.service import catalog, jobs, summaries
from sqi.server.web.forms import Form, PostedForm
from sqi.server.web.rendering import notice, page_router, render
from sqi.server.web.users import CurrentUser, JobWriter

ROWS_PER_PAGE = 50

PageNumber = Annotated[int, Query(ge=1, le=10**7)]
_Change = Callable[[BackendDep, Principal, str], Awaitable[api.JobRetried | bool]]

router = page_router()


@router.get("/jobs")
async def show_jobs(
    request: Request,
    backend: BackendDep,
    _user: CurrentUser,
    q: str = "",
    status: JobStatus | Literal["", "waiting", "failing"] = "",
    owner: str = "",
    queue: str = "",
    sort: Literal["created_at", "priority", "status", "name"] = "created_at",
    order: Literal["asc", "desc"] = "desc",
    page: PageNumber = 1,
) -> Response:
    wanted = JobFilter(search=q.strip(), owner=owner.strip(), queue_id=queue)
    if isinstance(status, JobStatus):
        wanted = replace(wanted, status=status)
    elif status:  # by the rules of the first page's tiles
        ended_status = JobStatus.FAILED if status == "failing" else None
        job_ids = (await summaries.get_overview(backend)).job_ids[status]
        wanted = replace(wanted, status=ended_status, or_ids=job_ids)
    offset = (page - 1) * ROWS_PER_PAGE
    paging = PageRequest(
        limit=ROWS_PER_PAGE, offset=offset, sort_by=sort, descending=order == "desc"
    )
    return render(
        request,
        "jobs",
        jobs=await jobs.list_jobs(backend, wanted, paging),
        queues=await catalog.queues.all(backend),
        statuses=list(JobStatus),
        sort=sort,
        order=order,
        is_filtered=bool(q or status or owner or queue or offset),
    )


@router.post("/jobs")
async def change_jobs(
    request: Request, backend: BackendDep, caller: JobWriter, form: PostedForm
) -> Response:
    if not (job_ids := form.texts("job")):
        raise BadRequestError("tick the jobs first")
    past_tense, change = _chosen_change(form)
    done_count, refusals = 0, []
    for job_id in job_ids:
        try:
            answer = await change(backend, caller, job_id)
            done_count += answer.retried > 0 if isinstance(answer, api.JobRetried) else bool(answer)
        except (ConflictError, ForbiddenError, NotFoundError) as refusal:
            text = str(refusal)
            for job in await jobs.view_jobs(backend, [job_id]):
                text = text.replace(job.id, job.name)
            refusals.append(type(refusal)(text))
    if refusals and not done_count:
        raise refusals[0]
    left = f"; {len(refusals)} not, as {refusals[0]}" if refusals else ""
    return notice(request, f"{counted(done_count, 'job')} {past_tense}{left}")


def _chosen_change(form: Form) -> tuple[str, _Change]:
    match form.text("do"):
        case "pause":
            return "paused", partial(jobs.patch_job, patch=JobPatch(paused=True))
        case "resume":
            return "resumed", partial(jobs.patch_job, patch=JobPatch(paused=False))
        case "retry":
            return "retried", jobs.retry_job
        case "cancel":
            return "canceled", jobs.cancel_job
        case "priority":
            priority = form.number("priority", least=1)
            patch = JobPatch(options={"priority": priority})
            return f"set to priority {priority}", partial(jobs.patch_job, patch=patch)
    raise BadRequestError("choose pause, resume, priority, retry or cancel")
