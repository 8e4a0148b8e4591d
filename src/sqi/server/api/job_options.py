"""Job options as the REST API takes them: flat, in a query or a body."""

from typing import Annotated, Any, Literal, cast

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import Field, StrictInt, ValidationError, create_model

from sqi.model.job_options import MAX_LIST_ITEMS, OPTIONS, JobOptions, Option
from sqi.protocol.api import LARGEST_INTEGER, LONGEST_NAME
from sqi.server.api.dependencies import JobName, Name
from sqi.server.api.scenes import Movie

Paused = Annotated[bool, Field(description="Start no task until it is resumed")]


def _rules(option: Option) -> dict[str, Any]:
    bounds: dict[type, dict[str, int]] = {
        int: {"ge": option.least, "le": LARGEST_INTEGER},
        str: {"max_length": LONGEST_NAME},
        tuple: {"max_length": MAX_LIST_ITEMS},
    }
    return {"description": option.help, **({} if option.read else bounds.get(option.kind, {}))}


def _body_fields() -> dict[str, Any]:
    """In a body, null means the same as leaving the field out."""
    return {it.name: (_body_type(it), Field(None, **_rules(it))) for it in OPTIONS}


def _body_type(option: Option) -> Any:
    """A text that may hold a number may be given as one."""
    return StrictInt | option.annotation if option.read else option.annotation | None


_QueryOptions: Any = create_model(
    "QueryOptions",
    **cast(Any, {it.name: (it.annotation, Field(it.default, **_rules(it))) for it in OPTIONS}),
)


async def _read_query(request: Request) -> JobOptions:
    """As parameters of FastAPI's, the options that are absent would cost half a millisecond."""
    query = request.query_params
    given = {
        it.name: query.getlist(it.name) if it.kind is tuple else query[it.name]
        for it in OPTIONS
        if it.name in query
    }
    try:
        return JobOptions.from_fields(dict(_QueryOptions.model_validate(given)))
    except ValidationError as error:
        faults = [it | {"loc": ("query", *it["loc"])} for it in error.errors()]
        raise RequestValidationError(faults) from None


# For the `openapi_extra` of a route that takes OptionsInQuery.
TAKES_OPTIONS = {
    "parameters": [
        {"name": name, "in": "query", "required": False, "schema": schema}
        | {"description": schema["description"]}
        for name, schema in _QueryOptions.model_json_schema()["properties"].items()
    ]
}
OptionsInQuery = Annotated[JobOptions, Depends(_read_query)]

_AllOptions: Any = create_model("AllOptions", **_body_fields())


class _Changes(_AllOptions, extra="forbid"):  # type: ignore[misc, call-arg]
    name: JobName | None = None
    queue_id: Name | None = Field(None, description="A queue's id or name")
    parameters: dict[str, str] | None = Field(None, description="New values; the others stay")
    add_frames: str | None = Field(None, description="Such as 101-120,130")
    unset: list[Name] | None = Field(
        None, max_length=MAX_LIST_ITEMS, description="Options that go back to their defaults"
    )


class JobChange(_Changes):
    """What is left out or null stays as it is. A list replaces the job's list."""

    action: Literal["pause", "resume"] | None = None


class Resubmission(_Changes):
    """How the copy differs from the job."""

    paused: Paused | None = None


class ProductJobRequest(_AllOptions):  # type: ignore[misc]
    farm_id: str | None = None
    queue_id: str | None = None
    name: JobName | None = None  # of the job, in place of the template's
    owner: Name | None = None
    parameters: dict[str, str] | None = None
    movie: Movie | None = None
    paused: Paused | None = None
