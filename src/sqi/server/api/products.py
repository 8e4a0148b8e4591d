"""Routes under /products."""

from fastapi import APIRouter, Depends
from starlette.convertors import PathConvertor, register_url_convertor

from sqi.model.job_options import JobOptions
from sqi.protocol import api
from sqi.protocol.catalog import Parameter, Product, ProductRequest
from sqi.server.api.dependencies import IdempotencyKey, JobWriter, allowed_to
from sqi.server.api.description import REFUSES_TEMPLATES
from sqi.server.api.job_options import ProductJobRequest
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service.submitting import products
from sqi.server.service.submitting.submission import Submission


class _ProductName(PathConvertor):
    """One part or two. Routes see the decoded path, so `%2F` and `/` are the same."""

    regex = rf"[^/]+(?:/(?!(?:{'|'.join(products.RESERVED_PARTS)})$)[^/]+)?"


register_url_convertor("product", _ProductName())

_MANAGES = [Depends(allowed_to(Permission.MANAGE_PRODUCTS))]

router = APIRouter(
    route_class=BoundedRoute,
    prefix="/products",
    tags=["products"],
    dependencies=[Depends(allowed_to(Permission.READ_PRODUCTS))],
)


@router.get("")
async def list_products(backend: BackendDep) -> list[Product]:
    return await products.list_products(backend)


@router.post("", status_code=201, dependencies=_MANAGES, responses=REFUSES_TEMPLATES)
async def create_product(backend: BackendDep, request: ProductRequest) -> Product:
    return await products.create_product(backend, request)


@router.get("/{name:product}")
async def get_product(backend: BackendDep, name: str) -> Product:
    return await products.get_product(backend, name)


@router.put("/{name:product}", dependencies=_MANAGES, responses=REFUSES_TEMPLATES)
async def replace_product(backend: BackendDep, name: str, request: ProductRequest) -> Product:
    return await products.replace_product(backend, name, request)


@router.delete("/{name:product}", status_code=204, dependencies=_MANAGES)
async def delete_product(backend: BackendDep, name: str) -> None:
    await products.delete_product(backend, name)


@router.get("/{name:product}/parameters", responses=REFUSES_TEMPLATES)
async def list_product_parameters(backend: BackendDep, name: str) -> list[Parameter]:
    return await products.get_parameters(backend, name)


@router.post("/{name:product}/jobs", status_code=201, responses=REFUSES_TEMPLATES)
async def submit_product(
    backend: BackendDep,
    caller: JobWriter,
    name: str,
    request: ProductJobRequest,
    idempotency_key: IdempotencyKey = None,
) -> api.JobDetail:
    wanted = Submission(
        parameters=request.parameters or {},
        name=request.name,
        farm_id=request.farm_id,
        queue_id=request.queue_id,
        owner=request.owner,
        # Submitter panels send "" for a field left empty.
        options=JobOptions.from_fields({key: it for key, it in request if it != ""}),
        is_priority_chosen=bool(request.priority),
        paused=bool(request.paused),
        movie=request.movie or None,
        idempotency_key=idempotency_key,
    )
    return await products.submit_product(backend, caller, name, wanted)
