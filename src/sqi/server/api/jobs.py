"""Routes under /jobs."""

from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Body, Depends, Request, Response
from starlette.convertors import StringConvertor, register_url_convertor

from sqi.errors import BadRequestError
from sqi.model.job_options import JobPatch
from sqi.model.listing import JobFilter
from sqi.model.states import JobStatus, TaskStatus
from sqi.protocol import api
from sqi.protocol.catalog import Parameter
from sqi.server.api.dependencies import IdempotencyKey, JobWriter, Paging, allowed_to
from sqi.server.api.description import TAKES_A_REQUEUE, problems
from sqi.server.api.job_options import JobChange, Resubmission
from sqi.server.http.bodies import MAX_REQUEUE_BYTES, BoundedRoute, json_list_answer, read_body
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service import explanations, jobs, tasks
from sqi.server.service.results import attempts, outputs
from sqi.server.service.steering import editing, requeue, skipping
from sqi.server.service.submitting import resubmit


class _JobId(StringConvertor):
    regex = "(?!check$)[^/]+"  # /jobs/check is a route of its own


register_url_convertor("job", _JobId())

router = APIRouter(
    route_class=BoundedRoute,
    prefix="/jobs",
    tags=["jobs"],
    dependencies=[Depends(allowed_to(Permission.READ_JOBS))],
)


@router.get("")
async def list_jobs(
    backend: BackendDep,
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
    return await jobs.list_jobs(backend, wanted, paging.sorted_by(sort_by))


@router.get("/{job_id:job}")
async def get_job(backend: BackendDep, job_id: str) -> api.JobDetail:
    return await jobs.get_job(backend, job_id)


@router.patch("/{job_id:job}", responses=problems(422))
async def change_job(
    backend: BackendDep, caller: JobWriter, job_id: str, change: JobChange
) -> api.JobDetail:
    """Applies whole or not at all. New values reach the attempts that have not started."""
    patch = JobPatch.from_fields(change.model_dump())
    await editing.edit_job_strictly(backend, caller, job_id, patch)
    return await jobs.get_job(backend, job_id)


@router.get("/{job_id}/parameters", responses=problems(422))
async def list_job_parameters(backend: BackendDep, job_id: str) -> list[Parameter]:
    """The definitions in the job's template and environments. The job itself has the values."""
    return await resubmit.describe_job_template(backend, job_id)


@router.post("/{job_id}/resubmit", status_code=201, responses=problems(422))
async def resubmit_job(
    backend: BackendDep,
    caller: JobWriter,
    job_id: str,
    wanted: Annotated[Resubmission, Body(default_factory=Resubmission)],
    idempotency_key: IdempotencyKey = None,
) -> api.JobDetail:
    """Submits a copy of the job as it is now, with any changes. The caller owns it."""
    patch = JobPatch.from_fields(wanted.model_dump())
    return await resubmit.resubmit_job(
        backend, caller, job_id, patch, paused=bool(wanted.paused), idempotency_key=idempotency_key
    )


@router.post("/{job_id}/skip", responses=problems(422))
async def skip_frames(
    backend: BackendDep, caller: JobWriter, job_id: str, request: api.SkipRequest
) -> api.FramesSkipped:
    """The frames stop if they run, and count as done for what depends on them."""
    return await skipping.skip_frames(backend, caller, job_id, request)


@router.delete("/{job_id:job}", status_code=204)
async def delete_job(backend: BackendDep, caller: JobWriter, job_id: str) -> None:
    await jobs.delete_job(backend, caller, job_id)


@router.post("/{job_id}/cancel", status_code=204)
async def cancel_job(backend: BackendDep, caller: JobWriter, job_id: str) -> None:
    await jobs.cancel_job(backend, caller, job_id)


@router.post("/{job_id}/retry")
async def retry_job(backend: BackendDep, caller: JobWriter, job_id: str) -> api.JobRetried:
    return await jobs.retry_job(backend, caller, job_id)


async def _read_requeue(
    request: Request, backend: BackendDep, caller: JobWriter, job_id: str
) -> api.RequeueRequest:
    """FastAPI would read this large body first, and only then ask who sends it."""
    await jobs.authorize_change(backend, caller, job_id)
    content = await read_body(request, MAX_REQUEUE_BYTES)
    try:
        wanted = msgspec.json.decode(content, type=api.RequeueRequest)
    except (ValueError, RecursionError) as error:
        raise BadRequestError(f"the body is no valid requeue: {error}") from None
    if len(wanted.task_ids) > api.MAX_TASK_IDS:
        raise BadRequestError(
            f"task_ids: that is more than {api.MAX_TASK_IDS:,} tasks; name fewer at a time"
        )
    return wanted


Requeue = Annotated[api.RequeueRequest, Depends(_read_requeue)]


@router.post("/{job_id}/requeue", responses=problems(422), openapi_extra=TAKES_A_REQUEUE)
async def requeue_tasks(
    backend: BackendDep, caller: JobWriter, job_id: str, request: Requeue
) -> api.JobRetried:
    """Run ended tasks again, also those that succeeded, and then the steps that depend on them."""
    return await requeue.requeue(backend, caller, job_id, request)


@router.post("/{job_id}/requeue/preview", responses=problems(422), openapi_extra=TAKES_A_REQUEUE)
async def preview_requeue(
    backend: BackendDep, caller: JobWriter, job_id: str, request: Requeue
) -> api.RequeuePreview:
    """Takes what a requeue takes, changes nothing, and says which tasks would run again."""
    return await requeue.preview_requeue(backend, caller, job_id, request)


@router.get("/{job_id}/why", response_model=api.Explanation)
async def explain_job(backend: BackendDep, job_id: str) -> Response:
    explanation = await explanations.explain_job(backend, job_id)
    return await json_list_answer("steps", explanation.steps)


@router.get("/{job_id}/tasks")
async def list_tasks(
    backend: BackendDep,
    paging: Paging,
    job_id: str,
    status: TaskStatus | None = None,
    sort_by: Literal["created_at", "status", "updated_at", "name", "duration"] = "created_at",
) -> api.Page[api.Task]:
    return await tasks.list_tasks(backend, job_id, status, paging.sorted_by(sort_by))


@router.get("/{job_id}/outputs")
async def list_outputs(backend: BackendDep, paging: Paging, job_id: str) -> api.Page[api.Output]:
    """The files that tasks have announced, in the order of steps, tasks and frames."""
    return await outputs.list_outputs(backend, job_id, paging)


@router.get("/{job_id}/attempts")
async def list_job_attempts(
    backend: BackendDep, paging: Paging, job_id: str
) -> api.Page[api.Attempt]:
    """In order of assignment, so new attempts only ever join the end."""
    return await attempts.list_job_attempts(backend, job_id, paging)
