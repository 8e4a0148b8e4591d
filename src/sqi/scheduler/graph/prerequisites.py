"""What a job needs in order to run, or to run again. Nothing here changes anything."""

from collections.abc import Iterator

from sqi.errors import ConflictError, InputError
from sqi.model.catalog import FarmRecord, Queue
from sqi.model.frames.frame_links import MAX_FRAME_JOBS, MAX_FRAME_TIES, MAX_RUNS_PER_FRAME
from sqi.model.job_options import JobOptions
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.graph.frame_ties import (
    frame_map_of,
    frame_source_ids,
    source_jobs,
    steps_with_frames,
    unready_by,
)
from sqi.scheduler.state import SchedulerState

_WAIT_FOR_ALL = "use --depends-on to wait for the whole job"


def describe_job(job: Job) -> str:
    return f"job {job.name} ({job.id[:8]})"


def needed_ids(options: JobOptions) -> list[str]:
    return [*options.depends_on, *frame_source_ids(options)]


def unfinished(state: SchedulerState, job_ids: tuple[str, ...]) -> tuple[str, ...]:
    others = filter(None, map(state.jobs.get, dict.fromkeys(job_ids)))
    return tuple(other.id for other in others if other.status != JobStatus.COMPLETED)


def check_entries(options: JobOptions) -> None:
    """What can be refused without loading any job."""
    if len(options.depends_on_frames) > MAX_FRAME_JOBS:
        raise InputError(
            f"depends_on_frames: that is more than {MAX_FRAME_JOBS} jobs; {_WAIT_FOR_ALL}"
        )
    frame_source_ids(options)


def check_options(
    state: SchedulerState, job: Job, options: JobOptions, earlier: JobOptions
) -> None:
    """Refuse new dependencies that cannot be met. Those that the job had may be gone by now."""
    check_entries(options)
    for job_id in (it for it in options.depends_on if it not in earlier.depends_on):
        other = _find(state, job, "depends_on", job_id)
        if other.status in (JobStatus.FAILED, JobStatus.CANCELED):
            raise InputError(
                f"depends_on: job {job_id} has ended as {other.status}; retry it first"
            )
    if options.depends_on_frames and options.depends_on_frames != earlier.depends_on_frames:
        _check_frame_sources(state, job, options, set(frame_source_ids(earlier)))


def check_no_cycle(state: SchedulerState, job: Job, options: JobOptions) -> None:
    seen = set(needed_ids(job.options))
    named = {"depends_on": options.depends_on, "depends_on_frames": frame_source_ids(options)}
    for option, first_id in ((name, it) for name, job_ids in named.items() for it in job_ids):
        frontier = [first_id]
        while frontier:
            if (job_id := frontier.pop()) == job.id:
                cause = "it is this job" if first_id == job.id else "it depends on this job itself"
                raise InputError(
                    f"{option}: {describe_job(state.jobs[first_id])} would close a cycle, "
                    f"since {cause}; name another"
                )
            if job_id not in seen and job_id in state.jobs:
                seen.add(job_id)
                frontier += needed_ids(state.jobs[job_id].options)


def check_frame_links(job: Job) -> None:
    for step in (it for it in job.steps if it.frame_links):
        for tied in (step, *(job.steps[link.step_order] for link in step.frame_links)):
            _check_layout("SQI_FRAME_DEPENDENCIES", tied)


def check_revivable(state: SchedulerState, job: Job) -> None:
    """Refuse to run tasks again outside their queue's limits, or without what they depend on."""
    for refusal in _obstacles(state, job):
        raise ConflictError(refusal)


def check_frames_will_come(step: Step, tasks: IndexSet) -> None:
    for tie in step.frame_sources:
        other = tie.source.job
        if other is not step.job and other.status is JobStatus.CANCELED and unready_by(tie) & tasks:
            raise ConflictError(
                f"job {step.job.id} needs frames of {describe_job(other)}, which has ended as "
                "canceled; retry that one first"
            )


def is_revivable(state: SchedulerState, job: Job) -> bool:
    return next(_obstacles(state, job), None) is None


def follows_others(state: SchedulerState, job: Job) -> bool:
    """Whether the farm may run the job's tasks again by itself, after those of another job."""
    if not job.status.is_terminal:
        return True
    is_unwanted = job.status is JobStatus.CANCELED and not job.cancel_reason
    return bool(job.steps) and not is_unwanted and is_revivable(state, job)


def _obstacles(state: SchedulerState, job: Job) -> Iterator[str]:
    yield from _missing_groups(state, job)
    for job_id in job.awaiting:
        other = state.jobs.get(job_id)
        if other is None:
            yield (
                f"job {job.id} waits for job {job_id[:8]}, which has been deleted; "
                "submit it again without that dependency, or remove it with `sqi edit`"
            )
        elif other.status in (JobStatus.FAILED, JobStatus.CANCELED):
            yield (
                f"job {job.id} waits for {describe_job(other)}, which has ended as "
                f"{other.status}; retry that one first"
            )
    sources = source_jobs(job) if job.lacking else {}
    for job_id in (it for it in job.lacking if it not in sources):
        yield (
            f"job {job.id} needs frames of job {job_id[:8]}, which has been deleted; "
            "remove that dependency with `sqi edit`"
        )


def _missing_groups(state: SchedulerState, job: Job) -> Iterator[str]:
    for kind, record_id in ((Queue, job.queue_id), (FarmRecord, job.farm_id)):
        if record_id != DEFAULT_ID and state.catalog.find(kind, record_id) is None:
            yield (
                f"job {job.id} cannot run again, since its {kind.noun} has been deleted; "
                "move it with `sqi edit --queue`, or submit it again to another queue"
            )


def _find(state: SchedulerState, job: Job, option: str, job_id: str) -> Job:
    other = state.jobs.get(job_id)
    if other is None:
        raise InputError(f"{option}: there is no job {job_id[:80]!r}")
    if other.farm_id != job.farm_id:
        raise InputError(f"{option}: job {job_id} is in another farm; submit to the same one")
    return other


def _check_frame_sources(
    state: SchedulerState, job: Job, options: JobOptions, earlier_ids: set[str]
) -> None:
    option, instead = "depends_on_frames", _WAIT_FOR_ALL
    if not (targets := steps_with_frames(job)):
        raise InputError(f"{option}: no step of this job has frames; {instead}")
    known, sources = source_jobs(job), []
    for job_id in frame_source_ids(options):
        if job_id in earlier_ids:
            sources += steps_with_frames(known[job_id]) if job_id in known else []
            continue
        other = _find(state, job, option, job_id)
        if other.status is JobStatus.CANCELED:
            raise InputError(f"{option}: job {job_id} has ended as canceled; retry it first")
        if not (steps := steps_with_frames(other)):
            raise InputError(f"{option}: no step of {describe_job(other)} has frames; {instead}")
        sources += steps
    if len(sources) * len(targets) > MAX_FRAME_TIES:
        raise InputError(
            f"{option}: each of {len(targets):,} steps would follow each of {len(sources):,}, "
            f"which makes more than {MAX_FRAME_TIES:,} pairs; {instead}"
        )
    for step in (*targets, *sources):
        _check_layout(option, step)


def _check_layout(place: str, step: Step) -> None:
    if frame_map_of(step).runs_per_frame > MAX_RUNS_PER_FRAME:
        raise InputError(
            f"{place}: step {step.name!r} goes through its frames more than "
            f"{MAX_RUNS_PER_FRAME:,} times; name the frame parameter first in its 'combination'"
        )
