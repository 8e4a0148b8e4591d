"""Counting each attempt in the farm's usage totals, exactly once."""

from sqi.model.catalog import FarmRecord, Queue
from sqi.model.matching.requirements import DEFAULT_ID, VCPU
from sqi.model.states import Outcome
from sqi.model.usage.entries import UsageEntry, UsageNames
from sqi.scheduler.effects import CountUsage
from sqi.scheduler.entities import Attempt, Job
from sqi.scheduler.state import SchedulerState

_FAILURES = (Outcome.FAILED, Outcome.LOST, Outcome.DEFERRED)


def count_usage(state: SchedulerState, attempt: Attempt, now: float) -> None:
    """For an attempt that has just ended. It replaces what has been counted for it before."""
    retract_usage(state, attempt)
    has_run = attempt.has_reported or attempt.run_seconds is not None
    if attempt.follows_id or (attempt.outcome == Outcome.RETURNED and not has_run):
        return
    entry = _entry_of(state, attempt, now)
    state.effects.append(CountUsage(entry))
    if attempt.outcome in (Outcome.LOST, None):
        attempt.provisional_usage = entry


def count_usage_so_far(state: SchedulerState, job: Job, now: float) -> None:
    """For a job that is being deleted: after a crash, nobody would know of its last attempts."""
    for attempt in dict.fromkeys(it for step in job.steps for it in step.running.values()):
        count_usage(state, attempt, now)


def retract_usage(state: SchedulerState, attempt: Attempt) -> None:
    """Take back what was counted for an attempt which turns out not to have ended then."""
    if attempt.provisional_usage is not None:
        state.effects.append(CountUsage(attempt.provisional_usage, sign=-1))
        attempt.provisional_usage = None


def _entry_of(state: SchedulerState, attempt: Attempt, now: float) -> UsageEntry:
    job, allotment = attempt.step.job, attempt.allotment
    # The worker's own figure leaves out the time in which its report could not be delivered.
    run_s = attempt.run_seconds
    if run_s is None:
        run_s = max(0.0, now - attempt.started_at)
    project = job.options.project or None
    return UsageEntry(
        names=UsageNames(project, job.owner, _queue_name(state, job), attempt.worker_name),
        started_at=attempt.started_at,
        ended_at=min(now, attempt.started_at + run_s),
        reserved_core_seconds=allotment.reserved[VCPU] * run_s,
        gpu_seconds=len(allotment.gpu_ids) * allotment.gpu_share * run_s,
        cpu_seconds=attempt.cpu_seconds,
        is_failure=attempt.outcome in _FAILURES,
    )


def _queue_name(state: SchedulerState, job: Job) -> str:
    """As commands take it: each farm has its own names."""
    queue = state.catalog.find(Queue, job.queue_id)
    if queue is None:
        return job.queue_id
    if queue.farm_id == DEFAULT_ID:
        return queue.name
    return f"{state.catalog.get(FarmRecord, queue.farm_id).name}/{queue.name}"
