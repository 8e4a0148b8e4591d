"""Accepting a job."""

import asyncio
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqi.errors import NotFoundError, SqiError
from sqi.protocol import api
from sqi.scheduler.effects import JobContent, StepContent
from sqi.scheduler.events import JobSubmitted
from sqi.scheduler.state import Job, Step
from sqi.server.auth import require_permission
from sqi.server.service.backend import Backend
from sqi.server.service.jobs import get_job
from sqi.store.tokens import TokenRecord

if TYPE_CHECKING:
    from sqi.templates.prepare import PreparedJob

DEFAULT_PRIORITY = 50
DEFAULT_ID = "default"

# Few, and apart from the threads that read the database: a flood of large templates then costs
# bounded memory, and delays only other templates.
_READERS = ThreadPoolExecutor(2, thread_name_prefix="template")


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    template: str
    source: str = "template"  # how messages refer to the template
    parameters: Mapping[str, str] = field(default_factory=dict)
    farm_id: str | None = None
    queue_id: str | None = None
    owner: str | None = None
    project: str | None = None
    priority: int = DEFAULT_PRIORITY
    max_attempts: int | None = None
    retry_delay_s: int | None = None
    fail_on: Sequence[str] = ()
    retry_on: Sequence[str] = ()


async def submit_job(backend: Backend, caller: TokenRecord, request: Submission) -> api.JobDetail:
    if request.owner and request.owner != caller.name:
        require_permission(caller, "jobs.submit_as")
    for kind, given in (("farm", request.farm_id), ("queue", request.queue_id)):
        if given and given != DEFAULT_ID:
            raise NotFoundError(f"there is no {kind} {given!r}; leave {kind}_id out")
    prepared = await prepare(request)
    job = _new_job(prepared, request, caller)
    steps = tuple(StepContent(step.tasks, step.plan) for step in prepared.steps)
    content = JobContent(request.template, dict(prepared.parameters), steps)
    await backend.loop.ask(JobSubmitted(job, content))
    return await get_job(backend, job.id)


async def prepare(request: Submission) -> "PreparedJob":
    return await asyncio.wrap_future(_READERS.submit(_prepare, request))


async def warm_up() -> None:
    """Have the OpenJD libraries loaded, so that the first submission does not wait for them."""
    with suppress(SqiError):
        await prepare(Submission(template="{}"))


def _prepare(request: Submission) -> "PreparedJob":
    # Importing OpenJD takes half a second, which start-up should not wait for.
    from sqi.templates.prepare import prepare_job

    return prepare_job(
        request.template,
        request.parameters,
        request.source,
        fail_on=request.fail_on,
        retry_on=request.retry_on,
    )


def _new_job(prepared: "PreparedJob", request: Submission, caller: TokenRecord) -> Job:
    now = time.time()
    job = Job(
        id=str(uuid.uuid4()),
        name=prepared.name,
        farm_id=DEFAULT_ID,
        queue_id=DEFAULT_ID,
        owner=request.owner or caller.name,
        submitter=caller.name,
        project=request.project,
        priority=request.priority,
        template_format=prepared.template_format,
        max_attempts=request.max_attempts,
        retry_delay_s=request.retry_delay_s,
        created_at=now,
        updated_at=now,
    )
    job.steps = [
        Step(
            job=job,
            order=order,
            name=step.name,
            depends_on=step.depends_on,
            requirements=step.requirements,
            task_count=step.tasks.count,
            updated_at=now,
        )
        for order, step in enumerate(prepared.steps)
    ]
    return job
