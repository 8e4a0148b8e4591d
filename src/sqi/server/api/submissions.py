"""The routes that take a template."""

from dataclasses import replace
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response

from sqi.documents import decode_text
from sqi.errors import BadRequestError
from sqi.model.plan import TemplateText
from sqi.protocol import api
from sqi.server.api.dependencies import IdempotencyKey, JobName, JobWriter, Name, allowed_to
from sqi.server.api.description import REFUSES_TEMPLATES, TAKES_A_SUBMISSION
from sqi.server.api.job_options import TAKES_OPTIONS, OptionsInQuery, Paused
from sqi.server.api.scenes import Movie
from sqi.server.http.bodies import (
    MAX_TEMPLATE_BYTES,
    BoundedRoute,
    json_list_answer,
    limit_items,
    read_body,
)
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service.submitting import checks, scenes
from sqi.server.service.submitting.submission import Submission

_PARAMETER_PREFIX = "param."
_INPUTS = TAKES_A_SUBMISSION | TAKES_OPTIONS

Patterns = Annotated[tuple[str, ...], Query(description="RE2, searched in each line of a log")]

router = APIRouter(
    route_class=BoundedRoute,
    prefix="/jobs",
    tags=["jobs"],
    dependencies=[Depends(allowed_to(Permission.READ_JOBS))],
    responses=REFUSES_TEMPLATES,
)


async def _read_submission(
    request: Request,
    farm_id: str | None = None,
    queue_id: str | None = None,
    source: Annotated[str, Query(description="What messages call the template")] = "template",
) -> Submission:
    content = await read_body(request, MAX_TEMPLATE_BYTES)
    if request.headers.get("content-type", "").startswith(api.SUBMISSION_TYPE):
        try:
            body = msgspec.json.decode(limit_items(content), type=api.SubmissionBody)
        except (ValueError, RecursionError) as error:
            raise BadRequestError(f"the body is no valid submission: {error}") from None
    else:
        body = api.SubmissionBody(template=decode_text(content, source), source=source)
    in_query = {
        key.removeprefix(_PARAMETER_PREFIX): value
        for key, value in request.query_params.items()
        if key.startswith(_PARAMETER_PREFIX)
    }
    return Submission(
        template=body.template,
        source=body.source,
        parameters=body.parameters | in_query,
        queue_parameters=body.queue_parameters,
        environments=[TemplateText(it.template, it.source) for it in body.environments],
        farm_id=farm_id,
        queue_id=queue_id,
        is_priority_chosen="priority" in request.query_params,
    )


Submitted = Annotated[Submission, Depends(_read_submission)]


@router.post("", status_code=201, openapi_extra=_INPUTS)
async def submit(
    backend: BackendDep,
    caller: JobWriter,
    submitted: Submitted,
    options: OptionsInQuery,
    name: JobName | None = None,
    owner: Name | None = None,
    fail_on: Patterns = (),
    retry_on: Patterns = (),
    paused: Paused = False,
    movie: Movie | None = None,
    snapshot_id: Annotated[Name | None, Query(description="From POST /snapshots")] = None,
    idempotency_key: IdempotencyKey = None,
) -> api.JobDetail:
    """The body is an OpenJD template. Parameters go in the query as `param.<Name>=<value>`."""
    wanted = replace(
        submitted,
        name=name,
        owner=owner,
        options=options,
        fail_on=fail_on,
        retry_on=retry_on,
        paused=paused,
        movie=movie or None,
        snapshot_id=snapshot_id or None,
        idempotency_key=idempotency_key,
    )
    return await scenes.submit(backend, caller, wanted)


@router.post("/check", response_model=api.Explanation, openapi_extra=_INPUTS)
async def check(backend: BackendDep, submitted: Submitted, options: OptionsInQuery) -> Response:
    """Takes what a submission takes, stores nothing, and says which workers could run it."""
    wanted = scenes.without_reading(replace(submitted, options=options))
    explanation = await checks.check_job(backend, wanted)
    return await json_list_answer("steps", explanation.steps)
