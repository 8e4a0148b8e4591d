"""Accepting a job."""

import asyncio
import hashlib
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import ParamSpec, TypeVar

import msgspec

from sqi.errors import InputError, SqiError
from sqi.model.catalog import Catalog, FarmRecord, Queue
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.plan import TemplateText
from sqi.protocol import api
from sqi.scheduler.effects import JobContent, StepContent
from sqi.scheduler.events import JobSubmitted
from sqi.scheduler.lifecycle.jobs import check_is_repeat
from sqi.scheduler.state import Job, Step
from sqi.server.runtime.backend import Backend
from sqi.server.security.auth import require_permission
from sqi.server.service.jobs import get_job
from sqi.store.tokens import TokenRecord
from sqi.templates.prepare import PreparedJob, prepare_job

DEFAULT_PRIORITY = 50

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Few, and apart from the threads that read the database: a flood of large templates then costs
# bounded memory, and delays only other templates.
_READERS = ThreadPoolExecutor(2, thread_name_prefix="template")


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    template: str
    source: str = "template"  # how messages refer to the template
    product: str | None = None  # the one whose template this is
    parameters: Mapping[str, str] = field(default_factory=dict)
    environments: Sequence[TemplateText] = ()
    name: str | None = None  # in place of the template's
    farm_id: str | None = None  # an id or a name
    queue_id: str | None = None  # likewise
    owner: str | None = None
    project: str | None = None
    priority: int = DEFAULT_PRIORITY
    max_attempts: int | None = None
    retry_delay_s: int | None = None
    failure_limit: int | None = None
    depends_on: Sequence[str] = ()
    fail_on: Sequence[str] = ()
    retry_on: Sequence[str] = ()
    idempotency_key: str | None = None


async def submit_job(backend: Backend, caller: TokenRecord, request: Submission) -> api.JobDetail:
    if request.owner and request.owner != caller.name:
        require_permission(caller, "jobs.submit_as")
    job_id, digest = _identify(caller, request)
    try:
        prepared, queue = await prepare(backend, request)
    except SqiError:
        # What was accepted once is accepted again, even if its queue has changed since.
        if not (
            digest and await backend.view_jobs([job_id], lambda _, it: check_is_repeat(it, digest))
        ):
            raise
    else:
        job = _new_job(job_id, prepared, request, queue, caller)
        job.request_digest = digest
        steps = tuple(StepContent(step.tasks, step.plan) for step in prepared.steps)
        content = JobContent(request.template, dict(prepared.parameters), steps)
        await backend.loop.ask(JobSubmitted(job, content))
    return await get_job(backend, job_id)


async def prepare(backend: Backend, request: Submission) -> tuple[PreparedJob, Queue]:
    async with backend.loop.reading() as state:
        queue = _choose_queue(state.catalog, request)
    prepared = await in_reader(
        prepare_job,
        request.template,
        request.parameters,
        request.source,
        environments=(*queue.environments, *request.environments),
        fail_on=request.fail_on,
        retry_on=request.retry_on,
    )
    return prepared, queue


async def in_reader(
    read: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Where all work on templates is done."""
    return await asyncio.wrap_future(_READERS.submit(read, *args, **kwargs))


async def warm_up() -> None:
    """Have the OpenJD libraries loaded, so that the first submission does not wait for them."""
    with suppress(SqiError):
        await in_reader(prepare_job, "{}", {})


def _identify(caller: TokenRecord, request: Submission) -> tuple[str, str | None]:
    """The job's id follows from an idempotency key, so a repeat meets the job that it made."""
    if not request.idempotency_key:
        return str(uuid.uuid4()), None
    key = hashlib.sha256(msgspec.json.encode([caller.name, request.idempotency_key])).digest()
    # A repeat stays one when an admin has changed the product in between.
    asked = replace(request, source="", template="" if request.product else request.template)
    content = msgspec.json.encode(asked, order="deterministic")
    return str(uuid.UUID(bytes=key[:16], version=4)), hashlib.sha256(content).hexdigest()


def _choose_queue(catalog: Catalog, request: Submission) -> Queue:
    farm = catalog.resolve(FarmRecord, request.farm_id or DEFAULT_ID)
    if request.queue_id:
        queue = catalog.named(Queue, f"{farm.id}/{request.queue_id.lower()}")
        queue = queue or catalog.get(Queue, request.queue_id)
        if request.farm_id and queue.farm_id != farm.id:
            raise InputError(f"queue {queue.name} is not in farm {farm.name}; leave farm_id out")
        return queue
    queues = [queue for queue in catalog.all(Queue) if queue.farm_id == farm.id]
    defaults = [queue for queue in queues if DEFAULT_ID in (queue.id, queue.name)]
    if not defaults and len(queues) != 1:
        raise InputError(f"farm {farm.name} has no queue named default; name one with queue_id")
    return (defaults or queues)[0]


def _new_job(
    job_id: str, prepared: PreparedJob, request: Submission, queue: Queue, caller: TokenRecord
) -> Job:
    now = time.time()
    job = Job(
        id=job_id,
        name=request.name or prepared.name,
        farm_id=queue.farm_id,
        queue_id=queue.id,
        owner=request.owner or caller.name,
        submitter=caller.name,
        project=request.project,
        priority=request.priority,
        template_format=prepared.template_format,
        max_attempts=request.max_attempts,
        retry_delay_s=request.retry_delay_s,
        failure_limit=request.failure_limit,
        depends_on=tuple(dict.fromkeys(request.depends_on)),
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
            chunking=step.tasks.chunking,
            updated_at=now,
        )
        for order, step in enumerate(prepared.steps)
    ]
    return job
