"""Running tasks again that have ended or that run, by a plan from `requeue_plan`."""

from collections.abc import Iterable

from sqi.formatting import counted
from sqi.scheduler.effects import SaveRetryState
from sqi.scheduler.entities import Job, RetryState, Step
from sqi.scheduler.graph.frame_ties import in_order, source_jobs
from sqi.scheduler.graph.prerequisites import describe_job, unfinished
from sqi.scheduler.graph.requeue_plan import Plan, StepRequeue
from sqi.scheduler.lifecycle.held_attempts import stop_held
from sqi.scheduler.lifecycle.history import record_job
from sqi.scheduler.lifecycle.reports import forget_written_frames
from sqi.scheduler.lifecycle.status import save_job, update_status
from sqi.scheduler.lifecycle.tasks import block_unready_tasks, cancel_tasks, revive_tasks
from sqi.scheduler.state import SchedulerState

_STALE = "a task that it depends on is run again"


def run_again(
    state: SchedulerState, origin: Job, plan: Plan, now: float, changed: Iterable[Step] = ()
) -> int:
    """Returns how many tasks wait again. `changed` steps are brought up to date with the plan's."""
    for step, part in plan.items():
        _requeue(state, step, part, now)
    steps_by_job: dict[Job, list[Step]] = {origin: []}
    for step in in_order(dict.fromkeys([*plan, *changed])):
        block_unready_tasks(state, step, now)
        steps_by_job.setdefault(step.job, []).append(step)
    for job, steps in steps_by_job.items():
        if count := sum(len(plan[step].tasks) for step in steps if step in plan):
            _forget_past_waits(state, job, now)
            if job is not origin:
                detail = f"{counted(count, 'task')}, after frames of {describe_job(origin)}"
                record_job(state, job, "requeued", now, detail, by_farm=True)
        update_status(state, job, steps, now)
    return sum(len(part.tasks) for part in plan.values())


def _requeue(state: SchedulerState, step: Step, part: StepRequeue, now: float) -> None:
    if part.running:
        cancel_tasks(state, step, part.running & part.stale, _STALE)
        moved = part.running - part.stale
        cancel_tasks(state, step, moved, "the task was requeued")
        for task_index in moved:
            worker_id = step.running[task_index].worker_id
            step.retry_states[task_index] = RetryState(retry_at=now, failed_on=(worker_id,))
            state.effects.append(SaveRetryState(step, task_index))
    if part.stale:
        stop_held(state, step, part.stale, _STALE)
        forget_written_frames(state, step, part.stale)
        for task_index, retry in step.retry_states.items():
            if retry.lost_attempt and task_index in part.stale:  # it began with outdated inputs
                retry.lost_attempt = None
                state.effects.append(SaveRetryState(step, task_index))
    if part.tasks:
        revive_tasks(state, step, part.tasks)


def _forget_past_waits(state: SchedulerState, job: Job, now: float) -> None:
    """An ended job has not followed the jobs that it depends on."""
    if job.awaiting or job.lacking:
        job.awaiting = unfinished(state, job.awaiting)
        sources = source_jobs(job)
        job.lacking = tuple(job_id for job_id in job.lacking if job_id not in sources)
        save_job(state, job, now)
