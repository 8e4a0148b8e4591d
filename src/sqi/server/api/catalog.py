"""Routes for what admins set up, and for what the farm lacks."""

from typing import Any, Literal

from fastapi import APIRouter, Depends, Request

from sqi.protocol import api
from sqi.protocol import catalog as views
from sqi.server.api.dependencies import Paging, allowed_to
from sqi.server.api.description import REFUSES_TEMPLATES
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service import catalog, explanations

router = APIRouter(
    route_class=BoundedRoute,
    tags=["catalog"],
    dependencies=[Depends(allowed_to(Permission.READ_SETTINGS))],
)

_MANAGES = [Depends(allowed_to(Permission.MANAGE_SETTINGS))]


def _add_routes(
    path: str, collection: catalog.Collection[Any, Any], request_type: Any, view_type: Any
) -> None:
    noun, item = collection.kind.noun.replace(" ", "_"), f"{path}/{{record_id}}"
    refusals = REFUSES_TEMPLATES if collection is catalog.queues else None  # its environments

    async def list_all(backend: BackendDep) -> Any:
        return await collection.all(backend)

    if collection is not catalog.queues:  # which come in pages
        router.get(path, name=f"list_{noun}s", response_model=list[view_type])(list_all)

    @router.post(
        path,
        name=f"create_{noun}",
        response_model=view_type,
        status_code=201,
        dependencies=_MANAGES,
        responses=refusals,
    )
    async def create(backend: BackendDep, request: request_type) -> Any:
        return await collection.save(backend, request, is_new=True)

    @router.get(item, name=f"get_{noun}", response_model=view_type)
    async def get(backend: BackendDep, record_id: str) -> Any:
        return await collection.get(backend, record_id)

    @router.put(
        item,
        name=f"replace_{noun}",
        response_model=view_type,
        dependencies=_MANAGES,
        responses=refusals,
    )
    async def replace(
        backend: BackendDep, record_id: str, request: request_type, sent: Request
    ) -> Any:
        given = await sent.json()
        return await collection.save(backend, request, record_id, is_new=False, given_fields=given)

    @router.delete(item, name=f"delete_{noun}", status_code=204, dependencies=_MANAGES)
    async def delete(backend: BackendDep, record_id: str) -> None:
        await collection.delete(backend, record_id)


@router.get("/queues")
async def list_queues(
    backend: BackendDep,
    paging: Paging,
    farm_id: str | None = None,
    paused: bool | None = None,
    sort_by: Literal["name", "priority", "created_at"] = "name",
) -> api.Page[views.Queue]:
    return await catalog.list_queues(backend, farm_id, paused, paging.sorted_by(sort_by))


_add_routes("/farms", catalog.farms, views.FarmRequest, views.Farm)
_add_routes("/queues", catalog.queues, views.QueueRequest, views.Queue)
_add_routes("/usage-pools", catalog.usage_pools, views.UsagePoolRequest, views.UsagePool)
_add_routes(
    "/storage-locations",
    catalog.storage_locations,
    views.StorageLocationRequest,
    views.StorageLocation,
)
_add_routes(
    "/compute-locations",
    catalog.compute_locations,
    views.ComputeLocationRequest,
    views.ComputeLocation,
)


@router.get("/demand")
async def get_demand(backend: BackendDep) -> api.Demand:
    return await explanations.get_demand(backend)
