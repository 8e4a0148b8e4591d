"""The list of jobs, and what can be done to several at once."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from sqi.errors import BadRequestError, ConflictError, ForbiddenError, NotFoundError
from sqi.formatting import counted, some_of
from sqi.model.job_options import JobPatch
from sqi.model.listing import JobFilter, PageRequest
from sqi.model.states import JobStatus
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Principal
from sqi.server.service import catalog, jobs, summaries
from sqi.server.service.cancel_preview import CanceledJob, preview_cancel
from sqi.server.web.forms import Form, PostedForm
from sqi.server.web.rendering import notice, page_router, question, render
from sqi.server.web.users import CurrentUser, JobWriter

ROWS_PER_PAGE = 50

PageNumber = Annotated[int, Query(ge=1, le=10**7)]


@dataclass(frozen=True)
class _Change:
    apply: Callable[[BackendDep, Principal, str], Awaitable[bool]]  # whether it changed the job
    past_tense: str
    why_not_one: str = "already was"
    why_not_several: str = "already were"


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
    wanted = JobFilter(
        search=q.strip(), owner=owner.strip(), project=project.strip(), queue_id=queue
    )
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
        queue_names=await queue_names(backend),
        statuses=list(JobStatus),
        sort=sort,
        order=order,
        is_filtered=bool(q or status or owner or project or queue or offset),
    )


async def queue_names(backend: BackendDep) -> dict[str, str]:
    """By id, as commands take them: FARM/NAME, or NAME in the default farm."""
    farms = {it.id: f"{it.name}/" for it in await catalog.farms.all(backend) if it.id != "default"}
    return {it.id: farms.get(it.farm_id, "") + it.name for it in await catalog.queues.all(backend)}


@router.post("/jobs")
async def change_jobs(
    request: Request, backend: BackendDep, caller: JobWriter, form: PostedForm
) -> Response:
    if not (job_ids := list(dict.fromkeys(form.texts("job")))):
        raise BadRequestError("tick the jobs first")
    change = _chosen_change(form)
    canceled = await preview_cancel(backend, caller, job_ids) if form.text("do") == "cancel" else []
    if canceled and form.is_unconfirmed:
        return _ask_to_cancel(request, canceled)
    canceled_ids = {job.id for job in canceled}  # some may end with an earlier one of them
    done_count, refusals = 0, {}
    for job_id in job_ids:
        try:
            done_count += await change.apply(backend, caller, job_id) or job_id in canceled_ids
        except (ConflictError, ForbiddenError, NotFoundError) as refusal:
            refusals[job_id] = refusal
    names = {job.id: job.name for job in await jobs.view_jobs(backend, list(refusals))}
    reasons = [_name_job(str(it), key, names.get(key)) for key, it in refusals.items()]
    if len(refusals) == len(job_ids):
        raise type(refusals[job_ids[0]])(some_of(reasons))
    parts = [f"{counted(done_count, 'job') if done_count else 'no job'} {change.past_tense}"]
    if dependent_count := sum(job.prerequisite is not None for job in canceled):
        parts[0] += f", and with that {counted(dependent_count, 'dependent job')}"
    if same_count := len(job_ids) - done_count - len(refusals):
        why_not = change.why_not_one if same_count == 1 else change.why_not_several
        parts.append(f"{same_count:,} {why_not}")
    if refusals:
        parts.append(f"{len(refusals):,} could not be")
        return notice(request, "; ".join(parts), tone="warning", details=reasons)
    return notice(request, "; ".join(parts), tone="done" if done_count else "neutral")


def _name_job(refusal: str, job_id: str, name: str | None) -> str:
    if name is None:
        return f"job {job_id[:8]} has been deleted, or never was"
    return refusal.replace(job_id, name) if job_id in refusal else f"job {name}: {refusal}"


def _ask_to_cancel(request: Request, canceled: list[CanceledJob]) -> Response:
    what = counted(len(canceled), "job")
    running_count = sum(job.running_count for job in canceled)
    stopped = f" and stop {counted(running_count, 'running task')}" if running_count else ""
    details = [
        f"{job.name}: {counted(job.running_count, 'task')} running, {job.waiting_count:,} waiting"
        + (f"; it is canceled because it depends on {job.prerequisite}" if job.prerequisite else "")
        # Of a list that is cut, the work that would be lost must show.
        for job in sorted(canceled, key=lambda job: (not job.running_count, not job.prerequisite))
    ]
    return question(request, f"cancel {what}{stopped}?", verb=f"Cancel {what}", details=details)


def _chosen_change(form: Form) -> _Change:
    match form.text("do"):
        case "pause":
            return _Change(partial(jobs.patch_job, patch=JobPatch(paused=True)), "paused")
        case "resume":
            resume = partial(jobs.patch_job, patch=JobPatch(paused=False))
            return _Change(resume, "resumed", "was not paused", "were not paused")
        case "retry":
            why_not = "had no failed or canceled task"
            return _Change(_retry, "retried", why_not, why_not)
        case "cancel":
            return _Change(jobs.cancel_job, "canceled")
        case "priority":
            priority = form.number("priority", least=1)
            patch = JobPatch(options={"priority": priority})
            return _Change(partial(jobs.patch_job, patch=patch), f"set to priority {priority}")
    raise BadRequestError("choose pause, resume, priority, retry or cancel")


async def _retry(backend: BackendDep, caller: Principal, job_id: str) -> bool:
    return (await jobs.retry_job(backend, caller, job_id)).retried > 0
