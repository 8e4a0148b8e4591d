"""The submission that would make a stored job again, with or without changes."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqi.documents.values import suggest
from sqi.errors import ConflictError, InputError, NotFoundError
from sqi.integrations import scenes
from sqi.model.catalog import Catalog, Queue
from sqi.model.frames.frame_links import FrameLink
from sqi.model.job_inputs import JobInputs
from sqi.model.job_options import JobOptions, JobPatch
from sqi.model.plan import StepPlan, TemplateText
from sqi.model.states import JobStatus
from sqi.protocol.catalog import Parameter
from sqi.scheduler.entities import Job
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.service.submitting.added_frames import add_frames
from sqi.server.service.submitting.queue_parameters import merged_parameters
from sqi.server.service.submitting.submission import Submission
from sqi.server.service.submitting.submit import prepare
from sqi.server.service.template_reader import in_reader
from sqi.store.revisions import load_job_source

StepOutline = tuple[str, tuple[int, ...], tuple[FrameLink, ...]]  # what no edit can change


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredJob:
    id: str
    name: str
    status: JobStatus
    options: JobOptions
    revision: int
    farm_id: str
    queue: Queue | None  # None if it has been deleted
    named_queue: Queue | None  # the one that a change names
    steps: tuple[StepOutline, ...]
    has_results: bool  # a task runs, or has run to its end

    def queue_to_use(self) -> Queue:
        if queue := self.named_queue or self.queue:
            return queue
        raise ConflictError("queue_id: the job's queue has been deleted; name another with --queue")


async def read_job(backend: Backend, job_id: str, queue: str | None = None) -> StoredJob:
    def view(state: SchedulerState, job: Job) -> StoredJob:
        return StoredJob(
            id=job.id,
            name=job.name,
            status=job.status,
            options=job.options,
            revision=job.revision,
            farm_id=job.farm_id,
            queue=state.catalog.find(Queue, job.queue_id),
            named_queue=_find_queue(state.catalog, job.farm_id, queue) if queue else None,
            steps=tuple((it.name, it.depends_on, it.frame_links) for it in job.steps),
            has_results=any(it.running or len(it.succeeded) > len(it.skipped) for it in job.steps),
        )

    return await backend.view_job(job_id, view)


async def describe_parameters_of(backend: Backend, job: StoredJob) -> list[Parameter]:
    request, _ = await _load(backend, job)
    around = job.queue.environments if job.queue else ()
    return await merged_parameters([*around, *_own_templates(request)])


async def submission_of(backend: Backend, job: StoredJob) -> Submission:
    request, is_whole = await _load(backend, job)
    return request if is_whole else await _with_recovered_inputs(backend, job, request)


async def with_changes(
    backend: Backend, job: StoredJob, request: Submission, patch: JobPatch
) -> Submission:
    """The queue, parameters and frames of the patch."""
    queue = job.queue_to_use()
    values = await _values_in(queue, job.queue, request)
    request = replace(request, queue_id=queue.id, parameters=values | dict(patch.parameters))
    if patch.add_frames is None:
        return request
    prepared, _ = await prepare(backend, request)
    return await in_reader(add_frames, request, prepared, patch.add_frames)


def _find_queue(catalog: Catalog, farm_id: str, id_or_name: str) -> Queue:
    typed = id_or_name.strip()
    if queue := catalog.named(Queue, f"{farm_id}/{typed.lower()}") or catalog.find(Queue, typed):
        return queue
    names = [it.name for it in catalog.all(Queue) if it.farm_id == farm_id]
    advice = suggest(typed, names) if names else "create it first"
    raise NotFoundError(f"queue_id: the job's farm has no queue {typed!r}; {advice}")


async def _load(backend: Backend, job: StoredJob) -> tuple[Submission, bool]:
    """Also whether the job's inputs were stored."""
    stored = await backend.query(load_job_source, job.id)
    if stored is None:
        raise NotFoundError(f"there is no job {job.id!r}")
    template, parameters, inputs = stored
    known = inputs or JobInputs(source=scenes.source_of_job(template, parameters) or "template")
    request = Submission(
        template=template,
        source=known.source,
        product=known.product,
        parameters=parameters,
        environments=known.environments,
        fail_on=known.fail_on,
        retry_on=known.retry_on,
        snapshot_id=known.snapshot_id,
        added_frames=known.added_frames,
    )
    return request, inputs is not None


async def _with_recovered_inputs(
    backend: Backend, job: StoredJob, request: Submission
) -> Submission:
    """An earlier version kept only the plans. They show what the template alone does not give."""
    refusal = ConflictError(
        f"job {job.id} was stored by an earlier version, which did not keep its environment "
        "templates, and it has others than its queue has now; submit it again from its files"
    )
    try:
        prepared, _ = await prepare(
            backend, replace(request, queue_id=(job.queue or job.queue_to_use()).id)
        )
    except InputError as error:
        raise refusal from error
    made = [step.plan for step in prepared.steps]
    kept = [(await backend.contents.get(job.id, order)).plan for order in range(len(job.steps))]
    if not await asyncio.to_thread(_have_same_environments, kept, made):
        raise refusal
    both = list(zip(kept, made, strict=True))
    return replace(
        request,
        fail_on=_lacking((old.fail_patterns, new.fail_patterns) for old, new in both),
        retry_on=_lacking((old.retry_patterns, new.retry_patterns) for old, new in both),
    )


def _have_same_environments(kept: list[StepPlan], made: list[StepPlan]) -> bool:
    def definitions(plans: list[StepPlan]) -> list[list[object]]:
        return [[it.definition for it in plan.environments] for plan in plans]

    return definitions(kept) == definitions(made)


def _lacking(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(it for kept, made in pairs for it in kept if it not in made))


def _own_templates(request: Submission) -> list[TemplateText]:
    return [*request.environments, TemplateText(request.template, request.source)]


async def _values_in(queue: Queue, earlier: Queue | None, request: Submission) -> dict[str, str]:
    """The job's values, less those that only its earlier queue defined, or gave as a default."""
    own = _own_templates(request)
    wanted = _defaults(await merged_parameters([*queue.environments, *own]))
    given: Mapping[str, str | None] = {}
    if earlier and earlier.id != queue.id:
        given = _defaults(await merged_parameters([*earlier.environments, *own]))
    return {
        name: value
        for name, value in request.parameters.items()
        if name in wanted and (wanted[name] is None or value != given.get(name))
    }


def _defaults(parameters: list[Parameter]) -> Mapping[str, str | None]:
    return {it.name: it.default for it in parameters}
