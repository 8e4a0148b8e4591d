"""Routes under /jobs."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel, Field

from sqi.documents import decode_text
from sqi.errors import InputError
from sqi.model.states import JobStatus, TaskStatus
from sqi.protocol import api
from sqi.scheduler import events
from sqi.server.api.bodies import MAX_TEMPLATE_BYTES, BoundedRoute, read_body
from sqi.server.api.requests import (
    LARGEST_INTEGER,
    JobWriter,
    Paging,
    Served,
    allowed_to,
)
from sqi.server.service import attempts, explanations, jobs, submission, tasks
from sqi.store.queries import JobFilter

_PARAMETER_PREFIX = "param."

Positive = Annotated[int, Field(ge=1, le=LARGEST_INTEGER)]
NotNegative = Annotated[int, Field(ge=0, le=LARGEST_INTEGER)]
Name = Annotated[str, Field(max_length=api.LONGEST_NAME)]
Patterns = Annotated[tuple[str, ...], Query(description="RE2, searched in each line of a log")]
Source = Annotated[str, Query(description="What messages call the template")]

router = APIRouter(
    route_class=BoundedRoute,
    prefix="/jobs",
    tags=["jobs"],
    dependencies=[Depends(allowed_to("jobs.read"))],
)


class JobChange(BaseModel, extra="forbid"):
    action: Literal["pause", "resume"] | None = None
    priority: Positive | None = None


@router.post("", status_code=201)
async def submit_job(
    backend: Served,
    caller: JobWriter,
    request: Request,
    farm_id: str | None = None,
    queue_id: str | None = None,
    owner: Name | None = None,
    project: Name | None = None,
    priority: Positive = submission.DEFAULT_PRIORITY,
    max_attempts: Positive | None = None,
    retry_delay_seconds: NotNegative | None = None,
    fail_on: Patterns = (),
    retry_on: Patterns = (),
    source: Source = "template",
) -> api.JobDetail:
    """The body is an OpenJD template. Parameters go in the query as `param.<Name>=<value>`."""
    for unsupported in ("depends_on", "failure_limit"):
        if unsupported in request.query_params:
            raise InputError(f"this server does not support {unsupported}; leave it out")
    wanted = replace(
        await _read_template(request, source),
        fail_on=fail_on,
        retry_on=retry_on,
        farm_id=farm_id,
        queue_id=queue_id,
        owner=owner,
        project=project,
        priority=priority,
        max_attempts=max_attempts,
        retry_delay_s=retry_delay_seconds,
    )
    return await submission.submit_job(backend, caller, wanted)


@router.post("/check")
async def check_job(
    backend: Served, request: Request, source: Source = "template"
) -> api.Explanation:
    """Takes what a submission takes, stores nothing, and says which workers could run it."""
    return await explanations.check_job(backend, await _read_template(request, source))


async def _read_template(request: Request, source: str) -> submission.Submission:
    return submission.Submission(
        template=decode_text(await read_body(request, MAX_TEMPLATE_BYTES), source),
        source=source,
        parameters={
            key.removeprefix(_PARAMETER_PREFIX): value
            for key, value in request.query_params.items()
            if key.startswith(_PARAMETER_PREFIX)
        },
    )


@router.get("")
async def list_jobs(
    backend: Served,
    paging: Paging,
    status: JobStatus | None = None,
    farm_id: str | None = None,
    queue_id: str | None = None,
    owner: str | None = None,
    project: str | None = None,
    id_prefix: str | None = None,
    search: str | None = None,
    sort_by: Literal["created_at", "priority", "status", "updated_at", "name"] = "created_at",
) -> api.Page[api.Job]:
    wanted = JobFilter(
        status=status,
        farm_id=farm_id,
        queue_id=queue_id,
        owner=owner,
        project=project,
        id_prefix=id_prefix,
        search=search,
    )
    return await jobs.list_jobs(backend, wanted, paging.window(sort_by))


@router.get("/{job_id}")
async def get_job(backend: Served, job_id: str) -> api.JobDetail:
    return await jobs.get_job(backend, job_id)


@router.patch("/{job_id}")
async def change_job(
    backend: Served, caller: JobWriter, job_id: str, change: JobChange
) -> api.JobDetail:
    paused = None if change.action is None else change.action == "pause"
    await jobs.change_job(backend, caller, events.JobChanged(job_id, change.priority, paused))
    return await jobs.get_job(backend, job_id)


@router.delete("/{job_id}", status_code=204)
async def delete_job(backend: Served, caller: JobWriter, job_id: str) -> None:
    await jobs.delete_job(backend, caller, job_id)


@router.post("/{job_id}/cancel", status_code=204)
async def cancel_job(backend: Served, caller: JobWriter, job_id: str) -> None:
    await jobs.change_job(backend, caller, events.JobCanceled(job_id))


@router.post("/{job_id}/retry")
async def retry_job(backend: Served, caller: JobWriter, job_id: str) -> api.JobRetried:
    return await jobs.retry_job(backend, caller, job_id)


@router.get("/{job_id}/why")
async def explain_job(backend: Served, job_id: str) -> api.Explanation:
    return await explanations.explain_job(backend, job_id)


@router.get("/{job_id}/tasks")
async def list_tasks(
    backend: Served,
    paging: Paging,
    job_id: str,
    status: TaskStatus | None = None,
    sort_by: Literal["created_at", "status", "updated_at", "name"] = "created_at",
) -> api.Page[api.Task]:
    return await tasks.list_tasks(backend, job_id, status, paging.window(sort_by))


@router.get("/{job_id}/attempts")
async def list_job_attempts(backend: Served, paging: Paging, job_id: str) -> api.Page[api.Attempt]:
    """In order of assignment, so new attempts only ever join the end."""
    return await attempts.list_job_attempts(backend, job_id, paging.window())
