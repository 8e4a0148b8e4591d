"""Jobs that wait for other jobs, as a whole or frame by frame."""

from collections import defaultdict

from sqi.formatting import counted
from sqi.model.job_options import JobOptions
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus
from sqi.scheduler.effects import SaveDependencies
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.graph import prerequisites
from sqi.scheduler.graph.frame_ties import (
    frame_source_ids,
    source_jobs,
    tie_job,
    ties_to_other_jobs,
    unready_by,
    untie_job,
)
from sqi.scheduler.graph.prerequisites import describe_job, needed_ids, unfinished
from sqi.scheduler.graph.requeue_plan import plan_revival
from sqi.scheduler.lifecycle.history import record_job
from sqi.scheduler.lifecycle.revival import run_again
from sqi.scheduler.lifecycle.status import (
    cancel_job,
    describe_end,
    refresh_job_status,
    save_job,
    update_status,
)
from sqi.scheduler.lifecycle.tasks import cancel_tasks
from sqi.scheduler.placement.ordering import update_queue_position
from sqi.scheduler.state import SchedulerState


def check_edit(state: SchedulerState, job: Job, options: JobOptions) -> None:
    if _dependencies(options) != _dependencies(job.options):
        prerequisites.check_no_cycle(state, job, options)
        prerequisites.check_options(state, job, options, job.options)


def follow_edit(state: SchedulerState, job: Job, earlier_options: JobOptions, now: float) -> None:
    """Tasks that run go on. An ended job stays so until it is retried."""
    options = job.options
    if _dependencies(options) == _dependencies(earlier_options):
        return
    satisfied = set(earlier_options.depends_on) - set(job.awaiting)
    job.awaiting = tuple(
        job_id
        for job_id in dict.fromkeys(options.depends_on)
        if job_id in job.awaiting or (job_id not in satisfied and unfinished(state, (job_id,)))
    )
    job.lacking = tuple(it for it in job.lacking if it in frame_source_ids(options))
    _unwatch(state, job, earlier_options)
    watch_dependencies(state, job)
    save_job(state, job, now)
    state.effects.append(SaveDependencies(job))
    if not job.status.is_terminal:
        run_again(state, job, plan_revival(state, job), now, job.steps)
        refresh_job_status(state, job, now)
        for step in job.steps:
            update_queue_position(state, step)


def watch_dependencies(state: SchedulerState, job: Job) -> None:
    """For a job that has come into memory, or has other dependencies now."""
    for job_id in needed_ids(job.options):
        state.dependent_jobs.setdefault(job_id, {})[job] = None
    _tie(state, job)


def renew_ties_to(state: SchedulerState, job: Job) -> None:
    """For a job that has come back into memory."""
    for other in state.dependent_jobs.get(job.id, ()) if job.steps else ():
        if other.options.depends_on_frames:
            _tie(state, other)


def forget_job(state: SchedulerState, job: Job) -> None:
    """Take an ended job out of memory."""
    del state.jobs[job.id]
    _unwatch(state, job, job.options)
    untie_job(job)


def follow_deletion(state: SchedulerState, deleted: Job, now: float) -> None:
    """At once, since a later event of the batch could take its frames for rendered."""
    for job in list(state.dependent_jobs.get(deleted.id, ())):
        if job.options.depends_on_frames:
            _give_up_deleted_frames(state, job, deleted, now)
            sources = source_jobs(job)
            sources.pop(deleted.id, None)
            tie_job(job, sources)


def follow_reopened_jobs(state: SchedulerState, now: float) -> None:
    """After each event, since a later one could end a job whose tasks have yet to come back."""
    while state.reopened_jobs:
        other, _ = state.reopened_jobs.popitem()
        for job in list(state.dependent_jobs.get(other.id, ())):
            _revive(state, job, other, now)


def follow_ended_jobs(state: SchedulerState, now: float) -> None:
    """Start or cancel the jobs that wait for those which have just ended."""
    ended = [job for job in state.ended_jobs if job.status.is_terminal]
    while ended:
        other = ended.pop()
        for job in state.dependent_jobs.get(other.id, ()):
            if not job.status.is_terminal:
                _follow_end(state, job, other, now)
                if job.status.is_terminal:
                    ended.append(job)
    state.reopened_jobs.clear()


def _revive(state: SchedulerState, job: Job, other: Job, now: float) -> None:
    if prerequisites.follows_others(state, job) and (plan := plan_revival(state, job)):
        count = run_again(state, job, plan, now)
        news = "has been mended" if other.status.is_terminal else "runs again"
        detail = f"{counted(count, 'task')}, since {describe_job(other)} {news}"
        record_job(state, job, "revived", now, detail, by_farm=True)


def _follow_end(state: SchedulerState, job: Job, other: Job, now: float) -> None:
    if other.id not in job.awaiting:
        if other.status is JobStatus.CANCELED:
            _give_up_frames(state, job, other, now)
    elif other.status is JobStatus.COMPLETED:
        job.awaiting = tuple(it for it in job.awaiting if it != other.id)
        save_job(state, job, now)
        refresh_job_status(state, job, now)
        for step in job.steps:
            update_queue_position(state, step)
    else:
        reason = f"it depends on {describe_end(state, other)}"
        for step in job.steps:
            step.abandoned.update(step.unended())
        cancel_job(state, job, reason, now)
        job.cancel_reason = reason


def _give_up_frames(state: SchedulerState, job: Job, other: Job, now: float) -> None:
    tied = (tie.target for tie in ties_to_other_jobs(job) if tie.source.job.id == other.id)
    if steps := [step for step in dict.fromkeys(tied) if step.blocked]:
        update_status(state, job, steps, now)


def _give_up_deleted_frames(state: SchedulerState, job: Job, deleted: Job, now: float) -> None:
    """Also for tasks that run or have ended, since no tie will be left to hold them back."""
    steps: dict[Step, IndexSet] = defaultdict(IndexSet)
    for tie in (it for it in ties_to_other_jobs(job) if it.source.job.id == deleted.id):
        if tasks := unready_by(tie) - tie.target.succeeded:
            steps[tie.target].update(tasks)
    if not steps:
        return
    job.lacking = tuple(dict.fromkeys([*job.lacking, deleted.id]))
    save_job(state, job, now)
    for step, tasks in steps.items():
        unended = tasks & step.unended()
        step.abandoned.update(unended)
        cancel_tasks(state, step, unended, "a frame that it needs will not be rendered")
    update_status(state, job, steps, now)


def _tie(state: SchedulerState, job: Job) -> None:
    present = filter(None, map(state.jobs.get, frame_source_ids(job.options)))
    tie_job(job, source_jobs(job) | {other.id: other for other in present if other.steps})


def _unwatch(state: SchedulerState, job: Job, options: JobOptions) -> None:
    for job_id in needed_ids(options):
        if (jobs := state.dependent_jobs.get(job_id)) is not None:
            jobs.pop(job, None)
            if not jobs:
                del state.dependent_jobs[job_id]


def _dependencies(options: JobOptions) -> object:
    return options.depends_on, options.depends_on_frames
