"""Routes under /tasks and /attempts."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from sqi.protocol import api
from sqi.server.api.dependencies import JobWriter, allowed_to
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service import tasks
from sqi.server.service.results import attempts

Cursor = Annotated[int, Query(ge=0, le=LARGEST_CURSOR)]
ChunkLimit = Annotated[int, Query(ge=1, le=api.MAX_PAGE_ITEMS)]

router = APIRouter(
    route_class=BoundedRoute,
    tags=["tasks"],
    dependencies=[Depends(allowed_to(Permission.READ_JOBS))],
)


@router.get("/tasks/{task_id}")
async def get_task(backend: BackendDep, task_id: str) -> api.Task:
    return await tasks.get_task(backend, task_id)


@router.post("/tasks/{task_id}/retry", status_code=202)
async def retry_task(backend: BackendDep, caller: JobWriter, task_id: str) -> api.TaskChanged:
    return await tasks.retry_task(backend, caller, task_id)


@router.post("/tasks/{task_id}/cancel", status_code=202)
async def cancel_task(backend: BackendDep, caller: JobWriter, task_id: str) -> api.TaskChanged:
    return await tasks.cancel_task(backend, caller, task_id)


@router.get("/tasks/{task_id}/attempts")
async def list_task_attempts(backend: BackendDep, task_id: str) -> api.Attempts:
    return await attempts.list_task_attempts(backend, task_id)


@router.get("/tasks/{task_id}/logs")
async def read_task_log(
    backend: BackendDep, task_id: str, after_nats_seq: Cursor = 0, limit: ChunkLimit = 100
) -> api.LogPage:
    """The log of the task's latest attempt."""
    return await attempts.read_task_log(backend, task_id, after_nats_seq, limit)


@router.get("/attempts/{attempt_id}")
async def get_attempt(backend: BackendDep, attempt_id: str) -> api.Attempt:
    return await attempts.get_attempt(backend, attempt_id)


@router.get("/attempts/{attempt_id}/logs")
async def read_attempt_log(
    backend: BackendDep, attempt_id: str, after_nats_seq: Cursor = 0, limit: ChunkLimit = 100
) -> api.LogPage:
    return await attempts.read_attempt_log(backend, attempt_id, after_nats_seq, limit)
