"""Routes under /workers."""

from typing import Literal

from fastapi import APIRouter, Depends

from sqi.model.states import WorkerStatus
from sqi.protocol import api
from sqi.server.api.dependencies import Paging, allowed_to
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service import tokens, workers

_MANAGES = [Depends(allowed_to(Permission.MANAGE_WORKERS))]

router = APIRouter(
    route_class=BoundedRoute,
    prefix="/workers",
    tags=["workers"],
    dependencies=[Depends(allowed_to(Permission.READ_WORKERS))],
)


@router.get("")
async def list_workers(
    backend: BackendDep,
    paging: Paging,
    status: WorkerStatus | None = None,
    compute_location: str | None = None,
    farm_id: str | None = None,
    queue_id: str | None = None,
    sort_by: Literal[
        "hostname", "name", "status", "registered_at", "last_heartbeat_at"
    ] = "hostname",
) -> api.Page[api.Worker]:
    wanted = workers.WorkerFilter(
        status=status, compute_location=compute_location, farm_id=farm_id, queue_id=queue_id
    )
    return await workers.list_workers(backend, wanted, paging.sorted_by(sort_by))


@router.get("/{worker_id}")
async def get_worker(backend: BackendDep, worker_id: str) -> api.WorkerDetail:
    return await workers.get_worker(backend, worker_id)


@router.post("/{worker_id}/disable", dependencies=_MANAGES)
async def disable_worker(backend: BackendDep, worker_id: str) -> api.WorkerChanged:
    """Its running tasks finish, and it gets no more."""
    return await workers.set_disabled(backend, worker_id, disabled=True)


@router.post("/{worker_id}/enable", dependencies=_MANAGES)
async def enable_worker(backend: BackendDep, worker_id: str) -> api.WorkerChanged:
    return await workers.set_disabled(backend, worker_id, disabled=False)


@router.post("/{worker_id}/evict", dependencies=_MANAGES)
async def evict_worker(backend: BackendDep, worker_id: str) -> api.WorkerChanged:
    """Disable it, and have it hand back its running tasks at no cost to them."""
    return await workers.evict_worker(backend, worker_id)


@router.put("/{worker_id}/lending", dependencies=[Depends(allowed_to(Permission.MANAGE_SETTINGS))])
async def lend_worker(
    backend: BackendDep, worker_id: str, lending: api.Lending
) -> api.WorkerDetail:
    """Set when it renders. A field that is left out is up to the worker's own settings."""
    return await workers.set_lending(backend, worker_id, lending)


@router.post("/{worker_id}/release", dependencies=_MANAGES)
async def release_worker(backend: BackendDep, worker_id: str) -> api.WorkerChanged:
    """End its quarantines."""
    return await workers.release_worker(backend, worker_id)


@router.delete("/{worker_id}", status_code=204, dependencies=_MANAGES)
async def delete_worker(backend: BackendDep, worker_id: str) -> None:
    await workers.delete_worker(backend, worker_id)


# Only a join token lets the machine back in, and a wrangler cannot make one.
@router.post(
    "/{worker_id}/revoke",
    status_code=204,
    dependencies=[Depends(allowed_to(Permission.MANAGE_TOKENS))],
)
async def revoke_worker(backend: BackendDep, worker_id: str) -> None:
    """Void its credential. Its link closes, and its tasks go to other workers."""
    await workers.get_worker(backend, worker_id)
    await tokens.revoke_token(backend, worker_id)
