"""Which ended jobs a batch of events needs in memory."""

from collections.abc import Collection, Iterable

from sqi.errors import InputError
from sqi.model.job_options import JobOptions
from sqi.scheduler import events
from sqi.scheduler.graph.frame_ties import frame_source_ids, source_jobs
from sqi.scheduler.graph.prerequisites import check_entries, needed_ids
from sqi.scheduler.state import SchedulerState

Batch = Collection[events.Event[object]]

_RERUNS = (
    events.JobRetried,
    events.TaskRetried,
    events.TasksRequeued,
    events.RequeuePreviewed,
    events.FramesSkipped,
)


def rerun_job_ids(batch: Batch) -> set[str]:
    """The jobs that may run tasks again or gain some, and so reopen those that depend on them."""
    return {
        event.job_id
        for event in batch
        if isinstance(event, _RERUNS)
        or (isinstance(event, events.JobChanged) and (event.replan or _new_options(event)))
    }


def absent_whole_jobs(state: SchedulerState, batch: Batch, dependent_ids: set[str]) -> set[str]:
    """Those that may change, and those whose frames they need. Repeat it after loading them."""
    changed = dependent_ids | {it.job_id for it in batch if isinstance(it, events.JobEvent)}
    wanted = set(changed)
    for job in filter(None, map(state.jobs.get, changed)):
        if job.options.depends_on_frames:
            wanted.update(set(frame_source_ids(job.options)) - set(source_jobs(job)))
    for options in filter(None, map(_new_options, batch)):
        wanted.update(frame_source_ids(options))
    return {job_id for job_id in wanted if job_id not in state.jobs}


def absent_other_jobs(state: SchedulerState, batch: Batch, dependent_ids: set[str]) -> set[str]:
    """Those whose steps do not matter. Repeat it too, after loading them."""
    wanted = dependent_ids | {job_id for event in batch for job_id in event.job_ids}
    wanted.update(*[job.awaiting for job in filter(None, map(state.jobs.get, wanted))])
    edits = (_new_options(it) for it in batch if isinstance(it, events.JobChanged))
    wanted |= _all_before(state, (it for edit in filter(None, edits) for it in needed_ids(edit)))
    return {job_id for job_id in wanted if job_id not in state.jobs}


def _all_before(state: SchedulerState, job_ids: Iterable[str]) -> set[str]:
    """Only an edit can close a cycle, and all that leads to these jobs may be part of it."""
    found = set(job_ids)
    frontier = list(found)
    while frontier:
        if job := state.jobs.get(frontier.pop()):
            new = set(needed_ids(job.options)) - found
            found |= new
            frontier += new
    return found


def _new_options(event: events.Event[object]) -> JobOptions | None:
    """What the event says of dependencies. None if nothing, or if it will be refused for that."""
    if isinstance(event, events.JobSubmitted):
        options = event.job.options
    elif isinstance(event, events.JobChanged) and {"depends_on", "depends_on_frames"} & {
        *event.patch.options,
        *event.patch.unset,
    }:
        options = event.patch.apply_to(JobOptions())
    else:
        return None
    try:
        check_entries(options)
    except InputError:
        return None
    return options
