"""Reading the status of tasks from a step. These use only what a stored job has too."""

from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, StepStatus, TaskStatus
from sqi.scheduler.entities import Attempt, Job, Step


def task_status(step: Step, task_index: int) -> TaskStatus:
    attempt = step.running.get(task_index)
    if attempt is not None and not attempt.stopping:
        return running_status(attempt)
    for status, tasks in _ended_tasks(step).items():
        if task_index in tasks:
            return status
    return _waiting_status(step)


def tasks_by_status(step: Step) -> dict[TaskStatus, IndexSet]:
    sets = {status: IndexSet() for status in TaskStatus} | _ended_tasks(step)
    for task_index, attempt in step.running.items():
        if not attempt.stopping:
            sets[running_status(attempt)].add(task_index)
    placed = sets[TaskStatus.ASSIGNED] | sets[TaskStatus.RUNNING]
    sets[_waiting_status(step)] = step.unended() - placed
    return sets


def running_status(attempt: Attempt) -> TaskStatus:
    return TaskStatus.RUNNING if attempt.has_reported else TaskStatus.ASSIGNED


def _ended_tasks(step: Step) -> dict[TaskStatus, IndexSet]:
    return {
        TaskStatus.SUCCEEDED: step.succeeded,
        TaskStatus.FAILED: step.failed,
        TaskStatus.CANCELED: step.canceled,
    }


def _waiting_status(step: Step) -> TaskStatus:
    is_held_back = step.status == StepStatus.PENDING or step.job.status == JobStatus.BLOCKED
    return TaskStatus.PENDING if is_held_back else TaskStatus.READY


def seconds_left(job: Job, now: float) -> float | None:
    """An estimate for the running steps at their present pace. Later steps are left out."""
    estimates = []
    for step in job.steps:
        if step.running and step.seconds_per_task:
            attempts = set(step.running.values())
            done_s = sum(
                min(now - it.started_at, it.task_count * step.seconds_per_task) for it in attempts
            )
            work_s = step.unended_count * step.seconds_per_task
            estimates.append(max(0.0, work_s - done_s) / len(attempts))
    return max(estimates, default=None)
