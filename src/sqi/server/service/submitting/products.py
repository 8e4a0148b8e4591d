"""Products: named job templates. The presets are the built-in ones, and admins add others."""

from dataclasses import replace
from functools import cache, lru_cache

import msgspec

from sqi.documents.values import suggest
from sqi.errors import BadRequestError, ConflictError, ForbiddenError, NotFoundError
from sqi.integrations.blender import worker_reading
from sqi.integrations.presets import preset_names, read_preset
from sqi.model import catalog as records
from sqi.protocol import api
from sqi.protocol.catalog import Parameter, Product, ProductRequest
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.server.service.catalog import Collection
from sqi.server.service.submitting import scenes
from sqi.server.service.submitting.submission import Submission
from sqi.server.service.submitting.submit import authorize_submission
from sqi.server.service.template_reader import in_reader
from sqi.templates.checking import check_job
from sqi.templates.describe import describe_parameters
from sqi.templates.parameters import describe_template

# The routes under a product, which a name's second part could not be told from.
RESERVED_PARTS = ("parameters", "jobs")

_TEXT_TYPES = ("STRING", "PATH")


async def list_products(backend: Backend) -> list[Product]:
    # An admin's product outlives a later release that brings a preset of its name.
    by_name = _built_in() | {product.name: product for product in await _custom.all(backend)}
    return [by_name[name] for name in sorted(by_name)]


async def get_product(backend: Backend, name: str) -> Product:
    by_name = {product.name: product for product in await list_products(backend)}
    if name not in by_name:
        raise NotFoundError(f"there is no product {name!r}; {suggest(name, list(by_name))}")
    return by_name[name]


async def get_parameters(backend: Backend, name: str) -> list[Parameter]:
    return await _parameters_of(await get_product(backend, name))


async def create_product(backend: Backend, request: ProductRequest) -> Product:
    if request.name in _built_in():
        raise ConflictError(f"there is a built-in product named {request.name!r}; choose another")
    if (part := request.name.partition("/")[2]) in RESERVED_PARTS:
        raise BadRequestError(f"name: a route ends in /{part}, so a name cannot; choose another")
    return await _custom.save(backend, request, request.name, is_new=True)


async def replace_product(backend: Backend, name: str, request: ProductRequest) -> Product:
    await _require_custom(backend, name)
    if request.name != name:
        raise BadRequestError(
            f"name: product {name} cannot be renamed; create {request.name}, then delete this one"
        )
    return await _custom.save(backend, request, name, is_new=False)


async def delete_product(backend: Backend, name: str) -> None:
    await _require_custom(backend, name)
    await _custom.delete(backend, name)


async def submit_product(
    backend: Backend, caller: Principal, name: str, request: Submission
) -> api.JobDetail:
    """The product supplies the request's template."""
    authorize_submission(caller, request)
    product = await get_product(backend, name)
    # Forms send "" for a field left empty. For a number or a list, that asks for the default.
    never_empty = {it.name for it in await _parameters_of(product) if it.type not in _TEXT_TYPES}
    values = {
        key: text for key, text in request.parameters.items() if text or key not in never_empty
    }
    whole = replace(
        request,
        template=product.template,
        source=f"product {name}",
        product=name,
        parameters=values,
    )
    return await scenes.submit(backend, caller, whole)


async def _require_custom(backend: Backend, name: str) -> None:
    if (await get_product(backend, name)).source == "builtin":
        raise ForbiddenError(
            f"product {name} is built in and cannot be changed; add a copy under another name"
        )


async def _parameters_of(product: Product) -> list[Parameter]:
    described = await in_reader(_describe, product.template, product.name)
    return msgspec.convert(described, list[Parameter])


_describe = lru_cache(maxsize=64)(describe_parameters)


@cache
def _built_in() -> dict[str, Product]:
    # Submitter panels would offer artists the reading of a scene as a way to render it.
    return {name: _from_preset(name) for name in preset_names() if name != worker_reading.PRESET}


def _from_preset(name: str) -> Product:
    template = read_preset(name)
    summary = describe_template(template, name)
    return Product(
        name=name,
        template=template,
        title=summary.name,
        description=summary.description,
        category="Rendering",
        source="builtin",
    )


def _view(_state: SchedulerState, record: records.Product) -> Product:
    fields = msgspec.structs.asdict(record) | {"source": "custom"}
    return msgspec.convert(fields, Product)


async def _check(record: records.Product) -> None:
    await in_reader(check_job, record.template, {}, record.name)
    await in_reader(_describe, record.template, record.name)


_custom = Collection(records.Product, _view, check=_check)
