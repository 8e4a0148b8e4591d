"""The list of jobs, and what can be done to several at once."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from sqi.errors import BadRequestError, ConflictError, ForbiddenError, NotFoundError
from sqi.formatting import counted
from sqi.model.states import JobStatus
from sqi.scheduler import events
from sqi.server.http.requests import BackendDep
from sqi.server.service import catalog, jobs, summaries
from sqi.server.web.rendering import notice, page_router, render
from sqi.server.web.users import CurrentUser, Form, PostedForm
from sqi.store.queries import JobFilter, PageRequest

ROWS_PER_PAGE = 50

PageNumber = Annotated[int, Query(ge=1, le=10**7)]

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
    window = PageRequest(
        limit=ROWS_PER_PAGE, offset=offset, sort_by=sort, descending=order == "desc"
    )
    return render(
        request,
        "jobs",
        jobs=await jobs.list_jobs(backend, wanted, window),
        queues=await catalog.queues.all(backend),
        statuses=list(JobStatus),
        sort=sort,
        order=order,
        is_filtered=bool(q or status or owner or queue or offset),
    )


@router.post("/jobs")
async def change_jobs(
    request: Request, backend: BackendDep, user: CurrentUser, form: PostedForm
) -> Response:
    caller = user.require("jobs.write")
    changes = [_change_for(form, job_id) for job_id in form.texts("job")]
    if not changes:
        raise BadRequestError("tick the jobs first")
    done_count, refusals = 0, []
    for _, event in changes:
        try:
            done_count += await jobs.change_job(backend, caller, event) != 0
        except (ConflictError, ForbiddenError, NotFoundError) as refusal:
            text = str(refusal)
            for job in await jobs.view_jobs(backend, [event.job_id]):
                text = text.replace(job.id, job.name)
            refusals.append(type(refusal)(text))
    if refusals and not done_count:
        raise refusals[0]
    left = f"; {len(refusals)} not, as {refusals[0]}" if refusals else ""
    return notice(request, f"{counted(done_count, 'job')} {changes[0][0]}{left}")


def _change_for(form: Form, job_id: str) -> tuple[str, events.JobEvent]:
    match form.text("do"):
        case "pause":
            return "paused", events.JobChanged(job_id, paused=True)
        case "resume":
            return "resumed", events.JobChanged(job_id, paused=False)
        case "retry":
            return "retried", events.JobRetried(job_id)
        case "cancel":
            return "canceled", events.JobCanceled(job_id)
        case "priority":
            priority = form.number("priority", least=1)
            return f"set to priority {priority}", events.JobChanged(job_id, priority)
    raise BadRequestError("choose pause, resume, priority, retry or cancel")
