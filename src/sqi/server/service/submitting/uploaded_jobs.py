"""What is different for a job whose files travel with it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from sqi.errors import InputError
from sqi.integrations.scenes import SceneReport
from sqi.model.files.messages import with_submitters_paths
from sqi.model.files.paths import parts_of
from sqi.model.job_options import JobOptions
from sqi.model.job_warnings import JobWarning, tidy
from sqi.model.matching.requirements import UPLOADS, AttributeNeed
from sqi.model.parameter_errors import ParameterError
from sqi.model.paths import path_values
from sqi.scheduler.graph.frame_ties import frame_source_ids
from sqi.server.runtime.backend import Backend
from sqi.templates.prepare import PreparedJob

_NEED = AttributeNeed(UPLOADS, any_of=("true",))


def for_workers_that_fetch(job: PreparedJob) -> PreparedJob:
    """An earlier worker would run the task without its files."""
    steps = [
        replace(
            it,
            requirements=replace(it.requirements, attributes=(*it.requirements.attributes, _NEED)),
        )
        for it in job.steps
    ]
    return replace(job, steps=tuple(steps))


def as_submitter_sees(report: SceneReport, scene_path: str) -> SceneReport:
    """For a report that a worker made from its copy."""
    with suppress(InputError):
        place = "/" + "/".join(parts_of(scene_path))
        if report.path.replace("\\", "/").endswith(place):
            respell = partial(with_submitters_paths, report.path[: -len(place)])
            problems = [replace(it, message=respell(it.message)) for it in report.problems]
            return replace(report, problems=problems, movie_path=respell(report.movie_path))
    return report


async def warn_of_stored_inputs(backend: Backend, options: JobOptions) -> tuple[JobWarning, ...]:
    """For a job that is not uploaded itself."""
    needed_ids = [*options.depends_on, *frame_source_ids(options)]
    uploaded = await backend.view_jobs(needed_ids, lambda _, job: job.id if job.snapshot else "")
    for job_id in filter(None, uploaded):
        message = (
            f"the outputs of job {job_id[:8]} are in the farm's file store, and only an uploaded "
            "job gets them as inputs; submit this one again with --upload"
        )
        return (JobWarning(*tidy("needs-upload", message)),)
    return ()


async def refuse_new_paths(
    backend: Backend, job_id: str, job: PreparedJob, earlier: Mapping[str, str]
) -> None:
    """For new values of an uploaded job, whose inputs and places for outputs are fixed."""
    snapshot = await backend.view_job(job_id, lambda _, it: it.snapshot)
    for name, path in path_values(job.steps[0].plan.job_parameters) if snapshot else ():
        with suppress(InputError):
            parts = parts_of(path.rstrip("/\\"))
            if snapshot and any(
                it.holds(parts) or it.holds((*parts, "")) for it in snapshot.outputs
            ):
                continue
        if job.parameters[name] != earlier.get(name):
            advice = "the job's files were uploaded for another path; submit it again with --upload"
            raise ParameterError(f"parameter {name}: {advice}", {name: advice})
