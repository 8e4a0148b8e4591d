"""Routes under /workers."""

from typing import Literal

from fastapi import APIRouter, Depends

from sqi.model.states import WorkerStatus
from sqi.protocol import api
from sqi.server.api.requests import Paging, Served, allowed_to
from sqi.server.service import workers

router = APIRouter(
    prefix="/workers", tags=["workers"], dependencies=[Depends(allowed_to("workers.read"))]
)


@router.get("")
async def list_workers(
    backend: Served,
    paging: Paging,
    status: WorkerStatus | None = None,
    compute_location: str | None = None,
    sort_by: Literal[
        "hostname", "name", "status", "registered_at", "last_heartbeat_at"
    ] = "hostname",
) -> api.Page[api.Worker]:
    wanted = workers.WorkerFilter(status=status, compute_location=compute_location)
    return await workers.list_workers(backend, wanted, paging.window(sort_by))


@router.get("/{worker_id}")
async def get_worker(backend: Served, worker_id: str) -> api.WorkerDetail:
    return await workers.get_worker(backend, worker_id)
