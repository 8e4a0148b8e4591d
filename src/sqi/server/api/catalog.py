"""Routes for what admins set up, and for what the farm lacks."""

from typing import Any

from fastapi import APIRouter, Depends

from sqi.protocol import api
from sqi.server.api.bodies import BoundedRoute
from sqi.server.api.requests import Served, allowed_to
from sqi.server.service import catalog, explanations

router = APIRouter(
    route_class=BoundedRoute, tags=["catalog"], dependencies=[Depends(allowed_to("infra.read"))]
)

_MANAGES = [Depends(allowed_to("infra.manage"))]


def _add_routes(
    path: str, collection: catalog.Collection[Any, Any, Any], request_type: Any, view_type: Any
) -> None:
    noun, item = collection.kind.noun.replace(" ", "_"), f"{path}/{{record_id}}"

    @router.get(path, name=f"list_{noun}s", response_model=list[view_type])
    async def list_all(backend: Served) -> Any:
        return await collection.all(backend)

    @router.post(
        path,
        name=f"create_{noun}",
        response_model=view_type,
        status_code=201,
        dependencies=_MANAGES,
    )
    async def create(backend: Served, request: request_type) -> Any:
        return await collection.save(backend, request)

    @router.get(item, name=f"get_{noun}", response_model=view_type)
    async def get(backend: Served, record_id: str) -> Any:
        return await collection.get(backend, record_id)

    @router.put(item, name=f"replace_{noun}", response_model=view_type, dependencies=_MANAGES)
    async def replace(backend: Served, record_id: str, request: request_type) -> Any:
        return await collection.save(backend, request, record_id)

    @router.delete(item, name=f"delete_{noun}", status_code=204, dependencies=_MANAGES)
    async def delete(backend: Served, record_id: str) -> None:
        await collection.delete(backend, record_id)


_add_routes("/usage-pools", catalog.usage_pools, api.UsagePoolRequest, api.UsagePool)


@router.get("/demand")
async def get_demand(backend: Served) -> api.Demand:
    return await explanations.get_demand(backend)
