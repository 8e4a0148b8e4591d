"""Accepting a job."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqi.errors import BadRequestError, InputError, SqiError
from sqi.model.catalog import Catalog, FarmRecord, Queue
from sqi.model.files.manifest import SnapshotSummary
from sqi.model.job_options import JobOptions
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.plan import StepPlan
from sqi.model.queue_rules import check_entry, priority_in
from sqi.model.states import JobStatus
from sqi.protocol import api
from sqi.scheduler.entities import Job, JobContent, Step, StepContent
from sqi.scheduler.events import JobSubmitted
from sqi.scheduler.lifecycle.jobs import check_is_repeat
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Permission, Principal, authorize
from sqi.server.service.files.uploads import holding
from sqi.server.service.jobs import get_job
from sqi.server.service.submitting.added_frames import with_added_frames
from sqi.server.service.submitting.lost_outputs import warn_of_lost_outputs
from sqi.server.service.submitting.submission import Submission
from sqi.server.service.submitting.uploaded_jobs import (
    for_workers_that_fetch,
    warn_of_stored_inputs,
)
from sqi.server.service.template_reader import in_reader
from sqi.store.load import load_job_template
from sqi.templates.parameters import describe_template
from sqi.templates.prepare import PreparedJob, prepare_job


async def submit_job(
    backend: Backend, caller: Principal, request: Submission, fitted: Submission | None = None
) -> api.JobDetail:
    """`fitted` has all that the job is made of. A repeat is still known by `request`."""
    authorize_submission(caller, request)
    job_id, fitted = request.job_id(caller), fitted or request
    try:
        prepared, queue = await prepare(backend, fitted)
        check_name(fitted.name or "", prepared.steps[0].plan)
        fitted = _admitted(queue, caller, fitted)
    except SqiError:
        # What was accepted once is accepted again, even if its queue has changed since.
        if not await is_repeat(backend, job_id, request):
            raise
    else:
        warnings = await warn_of_lost_outputs(fitted, prepared)
        if not fitted.snapshot_id:
            warnings += await warn_of_stored_inputs(backend, fitted.options)
        steps = tuple(StepContent(step.tasks, step.plan) for step in prepared.steps)
        content = JobContent(fitted.template, dict(prepared.parameters), steps, fitted.inputs())
        try:
            async with holding(backend, fitted.snapshot_id) as snapshot:
                job = _new_job(job_id, prepared, fitted, queue, caller, request.digest(), snapshot)
                job.warnings = warnings
                is_new = await backend.loop.ask(JobSubmitted(job, content, copy_of=request.copy_of))
            if is_new:
                return await get_job(backend, job_id, content.parameters)
        except InputError:
            if not await is_repeat(backend, job_id, request):
                raise
    return await get_job(backend, job_id)


def authorize_submission(caller: Principal, request: Submission) -> None:
    authorize(caller, Permission.WRITE_JOBS)
    if request.owner and request.owner != caller.name:
        authorize(caller, Permission.SUBMIT_AS)


def _admitted(queue: Queue, caller: Principal, request: Submission) -> Submission:
    check_entry(queue, caller.person)
    priority = priority_in(
        queue, caller.person, request.options.priority, is_chosen=request.is_priority_chosen
    )
    return replace(request, options=replace(request.options, priority=priority))


def check_name(name: str, plan: StepPlan) -> None:
    """A name in place of the template's has the same limit."""
    is_extended = "FEATURE_BUNDLE_1" in plan.extensions
    longest = api.LONGEST_EXTENDED_JOB_NAME if is_extended else api.LONGEST_JOB_NAME
    if len(name) > longest:
        raise BadRequestError(f"name: it has {len(name)} characters; keep to {longest}")


async def prepare(backend: Backend, request: Submission) -> tuple[PreparedJob, Queue]:
    async with backend.loop.reading() as state:
        queue = choose_queue(state.catalog, request)
    offered = request.queue_parameters
    queue_values: dict[str, str] = {}
    for environment in queue.environments if offered else ():
        summary = await in_reader(describe_template, environment.template, environment.source)
        queue_values |= {
            it.name: offered[it.name] for it in summary.parameters if it.name in offered
        }
    prepared = await in_reader(
        prepare_job,
        request.template,
        {**queue_values, **request.parameters},
        request.source,
        environments=(*queue.environments, *request.environments),
        fail_on=request.fail_on,
        retry_on=request.retry_on,
    )
    if request.added_frames:
        prepared = await in_reader(with_added_frames, prepared, request.added_frames)
    return for_workers_that_fetch(prepared) if request.snapshot_id else prepared, queue


async def is_repeat(backend: Backend, job_id: str, request: Submission) -> bool:
    """Whether this request has made the job already. Raises if another request has."""
    if not request.idempotency_key:
        return False
    if request.is_preset() and (earlier := await backend.query(load_job_template, job_id)):
        # An upgrade may have rewritten the preset since, but not its name.
        names = [
            (await in_reader(describe_template, it, request.source)).name
            for it in (earlier, request.template)
        ]
        if names[0] == names[1]:
            request = replace(request, template=earlier)
    digest = request.digest()
    return bool(await backend.view_jobs([job_id], lambda _, job: check_is_repeat(job, digest)))


def choose_queue(catalog: Catalog, request: Submission) -> Queue:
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


def without_repeats(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(dict.fromkeys(it)) if isinstance(it, list | tuple) else it
        for name, it in options.items()
    }


def _new_job(
    job_id: str,
    prepared: PreparedJob,
    request: Submission,
    queue: Queue,
    caller: Principal,
    digest: str | None,
    snapshot: SnapshotSummary | None,
) -> Job:
    now = time.time()
    job = Job(
        id=job_id,
        name=request.name or prepared.name,
        farm_id=queue.farm_id,
        queue_id=queue.id,
        owner=request.owner or caller.name,
        submitter=caller.name,
        template_format=prepared.template_format,
        options=JobOptions.from_fields(without_repeats(request.options.to_fields())),
        status=JobStatus.PAUSED if request.paused else JobStatus.PENDING,
        request_digest=digest,
        is_errand=request.is_errand,
        snapshot_id=request.snapshot_id,
        snapshot=snapshot,
        created_at=now,
        updated_at=now,
    )
    job.steps = [
        Step(
            job=job,
            order=order,
            name=step.name,
            depends_on=step.depends_on,
            frame_links=step.frame_links,
            requirements=step.requirements,
            task_count=step.tasks.count,
            chunking=step.tasks.chunking,
            updated_at=now,
        )
        for order, step in enumerate(prepared.steps)
    ]
    return job
