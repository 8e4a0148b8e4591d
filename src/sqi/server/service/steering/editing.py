"""Changing a job that has been submitted. A change applies whole, or not at all."""

import asyncio
from dataclasses import replace
from weakref import WeakValueDictionary

from sqi.errors import ConflictError, InputError
from sqi.model.job_options import JobPatch
from sqi.model.states import JobStatus
from sqi.scheduler.entities import StepContent
from sqi.scheduler.events import JobChanged, Replan, WantedStep
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.server.service.jobs import authorize_change
from sqi.server.service.submitting import stored_jobs
from sqi.server.service.submitting.lost_outputs import refuse_lost_outputs
from sqi.server.service.submitting.patches import checked
from sqi.server.service.submitting.stored_jobs import StoredJob
from sqi.server.service.submitting.stored_scenes import refit_edit
from sqi.server.service.submitting.submit import check_name, prepare
from sqi.server.service.submitting.uploaded_jobs import refuse_new_paths
from sqi.templates.prepare import PreparedJob

# By job id. Edits that read the template take turns, so that each builds on the one before.
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def edit_job(backend: Backend, caller: Principal, job_id: str, patch: JobPatch) -> bool:
    """Whether that changed anything. A job that is so already is left alone."""
    await authorize_change(backend, caller, job_id)
    return await _edit_in_turn(backend, caller, job_id, patch)


async def edit_job_strictly(
    backend: Backend, caller: Principal, job_id: str, patch: JobPatch
) -> None:
    """As the API does it, where pausing a paused job is a conflict."""
    await authorize_change(backend, caller, job_id)
    status = await backend.view_job(job_id, lambda _, job: job.status)
    if status.is_terminal and patch.to_fields().keys() <= {"priority", "action"}:
        raise ConflictError(f"job {job_id} cannot be changed: it has ended as {status}")
    if not status.is_terminal and patch.paused == (status is JobStatus.PAUSED):
        raise ConflictError(f"job {job_id} is {'already' if patch.paused else 'not'} paused")
    await _edit_in_turn(backend, caller, job_id, patch)


async def _edit_in_turn(backend: Backend, caller: Principal, job_id: str, patch: JobPatch) -> bool:
    patch = checked(patch)
    if not (patch.parameters or patch.queue_id or patch.add_frames is not None):
        return await _edit(backend, caller, job_id, patch)
    async with _turns.setdefault(job_id, asyncio.Lock()):
        return await _edit(backend, caller, job_id, patch)


async def _edit(backend: Backend, caller: Principal, job_id: str, patch: JobPatch) -> bool:
    job = await stored_jobs.read_job(backend, job_id, patch.queue_id)
    queue_id = _other_queue_id(job)
    name, replan = patch.name, None
    if name:
        check_name(name, (await backend.contents.get(job_id, 0)).plan)
    if patch.parameters or patch.add_frames is not None or _has_other_environments(job):
        replan = await _replan(backend, caller, job, patch)
    # A name that the template gave follows the new values.
    if replan and not name and job.name == (await backend.contents.get(job_id, 0)).plan.job_name:
        name = replan.steps[0].content.plan.job_name
    is_so = patch.paused == (job.status is JobStatus.PAUSED) and not job.status.is_terminal
    rest = replace(
        patch,
        name=None if name == job.name else name,
        queue_id=queue_id,
        paused=None if is_so else patch.paused,
    )
    # Even at the default, unsetting the priority may meet a cap, or hand it back to the owner.
    has_options = patch.apply_to(job.options) != job.options or "priority" in patch.unset
    if not (replan or has_options or rest.name or rest.queue_id or rest.paused is not None):
        return False
    return await backend.loop.ask(JobChanged(job_id, rest, replan, caller.person))


def _other_queue_id(job: StoredJob) -> str | None:
    queue = job.named_queue
    if queue and queue.farm_id != job.farm_id:
        raise InputError(f"queue_id: queue {queue.name} is in another farm; resubmit the job to it")
    return queue.id if queue and queue != job.queue else None


def _has_other_environments(job: StoredJob) -> bool:
    if job.named_queue is None:
        return False
    return job.queue is None or job.queue.environments != job.named_queue.environments


async def _replan(
    backend: Backend, caller: Principal, job: StoredJob, patch: JobPatch
) -> Replan | None:
    """None if the job is so already."""
    earlier = await stored_jobs.submission_of(backend, job)
    wanted = await stored_jobs.with_changes(backend, job, earlier, patch)
    wanted = await refit_edit(
        backend, caller, wanted, earlier.parameters, has_results=job.has_results
    )
    prepared, _ = await prepare(backend, wanted)
    is_same = (prepared.parameters, wanted.inputs()) == (earlier.parameters, earlier.inputs())
    if is_same and not _has_other_environments(job):
        return None
    _check_steps(job, prepared)
    if wanted.snapshot_id:
        await refuse_new_paths(backend, job.id, prepared, earlier.parameters)
    await refuse_lost_outputs(wanted, prepared, earlier.parameters)
    return Replan(
        base_revision=job.revision,
        parameters=prepared.parameters,
        steps=tuple(
            WantedStep(StepContent(it.tasks, it.plan), it.requirements) for it in prepared.steps
        ),
        template=None if wanted.template == earlier.template else wanted.template,
        inputs=wanted.inputs(),
        earlier_parameters=dict(earlier.parameters),
    )


def _check_steps(job: StoredJob, prepared: PreparedJob) -> None:
    advice = "which no edit can; resubmit the job with them"
    if [it[:2] for it in job.steps] != [(it.name, it.depends_on) for it in prepared.steps]:
        raise InputError(f"parameters: these values would change the job's steps, {advice}")
    for (name, _, links), step in zip(job.steps, prepared.steps, strict=True):
        # An earlier version did not read them, and such a job goes on waiting for whole steps.
        if links and links != step.frame_links:
            raise InputError(
                f"parameters: these values would change which frames step {name!r} waits for, "
                f"{advice}"
            )
