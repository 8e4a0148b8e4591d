"""The OpenAPI description: what FastAPI derives from the routes, and what it cannot know."""

from typing import Any

from fastapi import APIRouter, FastAPI, Request
from pydantic import TypeAdapter

from sqi.protocol import api
from sqi.server.http.problems import PROBLEM_TYPE

_SCHEMAS = "#/components/schemas/"
_MEANINGS = {
    400: "A field, a query parameter or the body is malformed",
    401: "The token is missing, unknown, expired or revoked",
    403: "The token does not allow this",
    404: "Something that the request names does not exist",
    409: "The present state forbids this",
    413: "The body is too large",
    422: "A template, a parameter, a frame, a dependency or an Idempotency-Key cannot be used",
    429: "This address has sent too many unknown tokens, or this token too many templates at once",
    503: "The database cannot be used now; try again",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`, where its shape does not imply the status."""
    content = {PROBLEM_TYPE: {"schema": {"$ref": f"{_SCHEMAS}Problem"}}}
    return {str(it): {"description": _MEANINGS[it], "content": content} for it in statuses}


def body_of(schemas_by_media_type: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """For the `openapi_extra` of a route that reads its own body."""
    content = {kind: {"schema": schema} for kind, schema in schemas_by_media_type.items()}
    return {"requestBody": {"required": True, "content": content}}


REFUSES_TEMPLATES = problems(422)

_TEMPLATE = {
    "type": "object",
    "description": "An OpenJD job template",
    "required": ["specificationVersion", "name", "steps"],
    "properties": {
        "specificationVersion": {"const": "jobtemplate-2023-09"},
        "name": {"type": "string"},
        "steps": {"type": "array", "minItems": 1, "items": {"type": "object"}},
    },
    "examples": [
        {
            "specificationVersion": "jobtemplate-2023-09",
            "name": "Hello",
            "steps": [{"name": "Greet", "script": {"actions": {"onRun": {"command": "hostname"}}}}],
        }
    ],
}
TAKES_A_SUBMISSION = body_of(
    {
        "application/json": _TEMPLATE,
        "application/x-yaml": _TEMPLATE,
        api.SUBMISSION_TYPE: {"$ref": f"{_SCHEMAS}SubmissionBody"},
    }
)
TAKES_A_REQUEUE = body_of({"application/json": {"$ref": f"{_SCHEMAS}RequeueRequest"}})

router = APIRouter(tags=["description"])


@router.get("/openapi.json", name="get_description_at_root")
@router.get(f"{api.API_PREFIX}/openapi.json")
def get_description(request: Request) -> dict[str, Any]:
    """This document."""
    # Not async: the first call takes long enough to hold up the farm.
    description: dict[str, Any] = request.app.openapi()
    return description


class DescribedApp(FastAPI):
    _description: dict[str, Any] | None = None

    def openapi(self) -> dict[str, Any]:
        if self._description is None:
            self._description = _completed(super().openapi())
        return self._description


def _completed(description: dict[str, Any]) -> dict[str, Any]:
    schemas = description["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for kind in (api.Problem, api.SubmissionBody, api.RequeueRequest):
        schema = TypeAdapter(kind).json_schema(ref_template=_SCHEMAS + "{model}")
        schemas |= schema.pop("$defs", {}) | {kind.__name__: schema}
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            declared = operation["responses"]
            if PROBLEM_TYPE not in declared.get("422", {}).get("content", {}):
                declared.pop("422", None)  # FastAPI's own, for what we answer with 400
            implied = problems(*_implied_statuses(method, path, operation))
            operation["responses"] = dict(sorted((implied | declared).items()))
    return description


def _implied_statuses(method: str, path: str, operation: dict[str, Any]) -> set[int]:
    statuses: set[int] = set()
    if "security" in operation:
        statuses |= {401, 403, 429, 503}
    if "{" in path:
        statuses.add(404)
    if any(parameter["in"] != "path" for parameter in operation.get("parameters", ())):
        statuses.add(400)
    if "requestBody" in operation:
        statuses |= {400, 404, 413}
    if method != "get":
        statuses.add(409)
    return statuses
