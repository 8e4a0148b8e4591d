"""Letting tasks go, or holding them back again, as the frames that they need come and go."""

from collections.abc import Mapping

from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, StepStatus
from sqi.scheduler.entities import Attempt, Job, Step
from sqi.scheduler.graph.frame_ties import dependents_of, near, unready_among
from sqi.scheduler.graph.requeue_plan import plan_new_frames
from sqi.scheduler.lifecycle.revival import run_again
from sqi.scheduler.lifecycle.status import update_status
from sqi.scheduler.lifecycle.tasks import unblock_tasks
from sqi.scheduler.placement.ordering import update_queue_position
from sqi.scheduler.state import SchedulerState


def follow_success(state: SchedulerState, attempt: Attempt, now: float) -> None:
    """Call it once the attempt's tasks are in `succeeded`."""
    for tie in attempt.step.frame_targets:
        step = tie.target
        if not step.blocked:
            continue
        ready = near(step.blocked, dependents_of(tie, IndexSet([attempt.task_indices])))
        if ready:
            ready.subtract(unready_among(step, ready))
        if not ready:
            continue
        unblock_tasks(state, step, ready, now)
        job = step.job
        is_under_way = step.status is StepStatus.RUNNING and job.status is JobStatus.RUNNING
        if is_under_way and not job.options.hold:
            update_queue_position(state, step)  # nothing that is stored has changed
        else:
            update_status(state, job, [step], now)


def follow_changes(
    state: SchedulerState, job: Job, added: Mapping[Step, IndexSet], now: float
) -> None:
    """Call it once, after all skips and changes of tasks. It updates the statuses.

    `added` has each step that has changed, with the tasks of the frames that are new to it. What
    was made without those is made again.
    """
    targets = (tie.target for step in added for tie in step.frame_targets)
    run_again(state, job, plan_new_frames(state, job, added), now, [*added, *targets])
    if job.status is JobStatus.CANCELED:  # it stays so, but others may no longer lack its frames
        state.reopened_jobs[job] = None
