"""Submitting a job again, with changes."""

from dataclasses import replace

from sqi.errors import InputError, SqiError
from sqi.model.job_options import JobPatch
from sqi.protocol import api
from sqi.protocol.catalog import Parameter
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.server.service.jobs import authorize_change, get_job
from sqi.server.service.submitting import stored_jobs
from sqi.server.service.submitting.patches import checked
from sqi.server.service.submitting.stored_scenes import refit_copy
from sqi.server.service.submitting.submission import Submission
from sqi.server.service.submitting.submit import (
    authorize_submission,
    is_repeat,
    prepare,
    submit_job,
)
from sqi.server.service.submitting.uploaded_jobs import refuse_new_paths

_DEPENDENCIES = ("depends_on", "depends_on_frames")


async def resubmit_job(
    backend: Backend,
    caller: Principal,
    job_id: str,
    patch: JobPatch,
    *,
    paused: bool = False,
    idempotency_key: str | None = None,
) -> api.JobDetail:
    """The copy belongs to the caller."""
    asked = Submission(
        copy_of=job_id, changes=patch, paused=paused, idempotency_key=idempotency_key
    )
    authorize_submission(caller, asked)
    if await is_repeat(backend, asked.job_id(caller), asked):
        return await get_job(backend, asked.job_id(caller))
    patch = checked(patch)
    job = await stored_jobs.read_job(backend, job_id, patch.queue_id)
    original = await stored_jobs.submission_of(backend, job)
    if original.snapshot_id:  # with other values, the copy could read out the owner's files
        await authorize_change(backend, caller, job_id)
    changed = await stored_jobs.with_changes(backend, job, original, patch)
    # A name that the template gave follows the new values.
    is_named = job.name != (await backend.contents.get(job_id, 0)).plan.job_name
    copy = replace(
        await refit_copy(backend, caller, changed, original.parameters),
        name=patch.name or (job.name if is_named else None),
        options=patch.apply_to(job.options),
        is_priority_chosen="priority" in patch.options,
        paused=paused,
    )
    if copy.snapshot_id and patch.parameters:
        prepared, _ = await prepare(backend, copy)
        await refuse_new_paths(backend, job_id, prepared, original.parameters)
    try:
        return await submit_job(backend, caller, asked, copy)
    except InputError as error:
        raise _with_way_out(error, patch) from None


async def describe_job_template(backend: Backend, job_id: str) -> list[Parameter]:
    """The parameters that the job's template and environments define."""
    job = await stored_jobs.read_job(backend, job_id)
    return await stored_jobs.describe_parameters_of(backend, job)


def _with_way_out(error: InputError, patch: JobPatch) -> SqiError:
    """The caller did not name a dependency that was copied, and may not know how to drop it."""
    option = str(error).partition(": ")[0]
    if option not in _DEPENDENCIES or option in patch.options:
        return error
    return InputError(f"{error}. To resubmit without it, add --unset {option.replace('_', '-')}")
