"""Holding a job for approval after its scout frames, and following edits of where it may run."""

from sqi.errors import InputError
from sqi.model.frames.scouts import MAX_SCOUT
from sqi.model.job_options import JobOptions
from sqi.model.ranges import IndexSet
from sqi.model.states import Approval, JobStatus, StepStatus
from sqi.model.worker_patterns import check_patterns
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.graph.frame_ties import whole_dependencies
from sqi.scheduler.lifecycle.failures import park_if_past_limit
from sqi.scheduler.lifecycle.history import record_job
from sqi.scheduler.lifecycle.status import job_status, save_job, set_job_status
from sqi.scheduler.placement.ordering import leave_queue, update_queue_position
from sqi.scheduler.placement.scouts import is_holding, scouts_of
from sqi.scheduler.state import SchedulerState

_PARK_REASON = "its scout frames await approval"


def check_options(options: JobOptions) -> None:
    if (options.scout or 0) > MAX_SCOUT:
        raise InputError(f"scout: a job has at most {MAX_SCOUT:,} scout frames; ask for fewer")
    if options.hold and not options.scout:
        raise InputError(
            "hold: it pauses a job after its scout frames, and this one has none; "
            "add --scout 3, drop it with --no-hold, or use --paused to submit a job paused"
        )
    check_patterns("only", options.only)
    check_patterns("exclude", options.exclude)


def follow_edit(state: SchedulerState, job: Job, earlier_options: JobOptions, now: float) -> None:
    options = job.options
    if options.hold and not earlier_options.hold:
        job.approval = Approval.NOT_ASKED
        save_job(state, job, now)
    if options.hold or earlier_options.hold:
        state.held_jobs[job] = None
    if _placement_options(options) != _placement_options(earlier_options):
        _queue_afresh(state, job)


def on_resumed(state: SchedulerState, job: Job, now: float) -> None:
    """Only the pause for approval is approved by resuming it."""
    if job.approval is Approval.AWAITED and job.status is JobStatus.PAUSED:
        job.approval = Approval.GIVEN
        record_job(state, job, "approved", now, "the scout frames")
    elif job.options.hold:
        state.held_jobs[job] = None


def pause_for_approval(state: SchedulerState, now: float) -> None:
    """Pause the held jobs whose scouts have ended, and let go on those that have new ones."""
    for job in list(state.held_jobs):
        if state.jobs.get(job.id) is not job:
            continue
        is_due = is_holding(job) and not job.status.is_terminal and not _is_scouting(job)
        if job.approval is Approval.AWAITED and not (is_due and job.status is JobStatus.PAUSED):
            _withdraw(state, job, now)
        if is_due and job.status is not JobStatus.PAUSED:
            set_job_status(state, job, JobStatus.PAUSED, now)
            job.approval, job.park_reason = Approval.AWAITED, _PARK_REASON
            state.parked_jobs[job] = None
            record_job(state, job, "paused", now, _PARK_REASON, by_farm=True)
    state.held_jobs.clear()


def _withdraw(state: SchedulerState, job: Job, now: float) -> None:
    job.approval = Approval.NOT_ASKED
    save_job(state, job, now)
    if job.status is JobStatus.PAUSED and job.park_reason == _PARK_REASON:
        set_job_status(state, job, job_status(job, paused=False), now)
        cause = "it has further scout frames" if job.options.hold else "it no longer holds"
        record_job(state, job, "resumed", now, cause, by_farm=True)
        for step in job.steps:  # a task may have failed or been deferred during the pause
            park_if_past_limit(state, step, now)


def _is_scouting(job: Job) -> bool:
    """Whether a scout runs, or will without an approval."""
    later: list[Step] = []  # their scouts wait for other steps
    for step in job.steps:
        scouts = scouts_of(step) or IndexSet()
        if left := scouts - step.succeeded - step.failed - step.canceled:
            if _awaits_whole_step(step) or (step.frame_links and not left - step.blocked):
                later.append(step)
            else:
                return True
    seen = set(later)
    while later:
        for step in (job.steps[order] for order in later.pop().depends_on):
            if step not in seen and not step.status.is_terminal and scouts_of(step) is None:
                if not _awaits_whole_step(step):
                    return True
                seen.add(step)
                later.append(step)
    return False


def _awaits_whole_step(step: Step) -> bool:
    before = (step.job.steps[order] for order in whole_dependencies(step))
    return any(it.status is not StepStatus.COMPLETED for it in before)


def _placement_options(options: JobOptions) -> object:
    return options.only, options.exclude, options.max_workers, options.scout, options.hold


def _queue_afresh(state: SchedulerState, job: Job) -> None:
    for step in job.steps:
        leave_queue(state, step)
        update_queue_position(state, step)
