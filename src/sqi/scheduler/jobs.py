"""What users ask of jobs and tasks. A refusal is raised before anything has changed."""

from sqi.errors import ConflictError
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, TaskStatus
from sqi.model.task_ids import TaskKey
from sqi.scheduler import events
from sqi.scheduler.attempts import occupy
from sqi.scheduler.effects import DeleteJob, InsertJob
from sqi.scheduler.ordering import requeue
from sqi.scheduler.progress import task_status
from sqi.scheduler.state import Farm, Job, Step, step_of
from sqi.scheduler.status import job_status, save_job, set_job_status, settle
from sqi.scheduler.tasks import cancel_tasks, revive_tasks, wait_again


def admit_job(farm: Farm, job: Job, now: float) -> None:
    """Take a new or stored job into memory, and derive what is not stored."""
    farm.jobs[job.id] = job
    for step in job.steps:
        for order in step.depends_on:
            job.steps[order].dependents.append(step)
        step.waiting = step.unended() - IndexSet.of(*step.running, *step.setbacks)
        for attempt in step.running.values():
            occupy(farm, attempt)
        for task_index, setback in step.setbacks.items():
            if task_index not in step.running:
                wait_again(farm, step, task_index, now)
            lost = setback.lost_attempt
            if lost is not None and lost.worker_id in farm.workers:
                farm.workers[lost.worker_id].lost_attempts[lost.id] = lost
        requeue(farm, step)
    if job.status.is_terminal:
        farm.ended_jobs[job] = None


def on_job_submitted(farm: Farm, event: events.JobSubmitted, now: float) -> None:
    farm.effects.append(InsertJob(event.job, event.content))
    admit_job(farm, event.job, now)
    settle(farm, event.job, event.job.steps, now)


def on_job_canceled(farm: Farm, event: events.JobCanceled, now: float) -> None:
    job = farm.job(event.job_id)
    if job.status != JobStatus.CANCELED:
        _refuse_if_ended(job, "canceled")
        _cancel(farm, job, "the job was canceled", now)


def on_job_deleted(farm: Farm, event: events.JobDeleted, now: float) -> None:
    job = farm.job(event.job_id)
    if (limit := event.only_if_ended_before) is not None and (job.completed_at or now) >= limit:
        raise ConflictError(f"job {job.id} has been retried")
    _cancel(farm, job, "the job was deleted", now)
    del farm.jobs[job.id]
    farm.effects.append(DeleteJob(job))


def on_job_changed(farm: Farm, event: events.JobChanged, now: float) -> None:
    job = farm.job(event.job_id)
    _refuse_if_ended(job, "changed")
    if event.paused is not None:
        if event.paused == (job.status == JobStatus.PAUSED):
            raise ConflictError(f"job {job.id} is {'already' if event.paused else 'not'} paused")
        set_job_status(farm, job, job_status(job, paused=event.paused), now)
    if event.priority is not None:
        job.priority = event.priority
        save_job(farm, job, now)
        for step in job.steps:
            requeue(farm, step)


def on_job_retried(farm: Farm, event: events.JobRetried, now: float) -> int:
    job = farm.job(event.job_id)
    return _revive(farm, job, {step: step.failed | step.canceled for step in job.steps}, now)


def on_task_canceled(farm: Farm, event: events.TaskCanceled, now: float) -> None:
    task, step = _find_task(farm, event)
    if (status := task_status(step, task.task_index)).is_terminal:
        raise ConflictError(f"task {task} cannot be canceled: it has ended as {status}")
    cancel_tasks(farm, step, IndexSet.of(task.task_index), "the task was canceled")
    settle(farm, step.job, [step], now)


def on_task_retried(farm: Farm, event: events.TaskRetried, now: float) -> TaskStatus:
    task, step = _find_task(farm, event)
    status = task_status(step, task.task_index)
    if status not in (TaskStatus.FAILED, TaskStatus.CANCELED):
        raise ConflictError(f"task {task} is {status}; only failed and canceled tasks are retried")
    revived = {step: IndexSet.of(task.task_index)}
    # It could never run without the failed work before it.
    for earlier in _reachable(step, upstream=True):
        revived[earlier] = earlier.failed | earlier.canceled
    for later in _reachable(step, upstream=False):
        revived[later] = later.skipped.copy()
    _revive(farm, step.job, revived, now)
    return task_status(step, task.task_index)


def _find_task(farm: Farm, event: events.TaskCanceled | events.TaskRetried) -> tuple[TaskKey, Step]:
    task = TaskKey(event.job_id, event.step_order, event.task_index)
    return task, step_of(farm.job(task.job_id), task)


def _refuse_if_ended(job: Job, action: str) -> None:
    if job.status.is_terminal:
        raise ConflictError(f"job {job.id} cannot be {action}: it has ended as {job.status}")


def _cancel(farm: Farm, job: Job, reason: str, now: float) -> None:
    for step in job.steps:
        cancel_tasks(farm, step, step.unended(), reason)
    settle(farm, job, job.steps, now)
    set_job_status(farm, job, JobStatus.CANCELED, now)


def _revive(farm: Farm, job: Job, tasks_by_step: dict[Step, IndexSet], now: float) -> int:
    revived = {step: tasks for step, tasks in tasks_by_step.items() if tasks}
    for step, tasks in revived.items():
        revive_tasks(farm, step, tasks)
    settle(farm, job, revived, now)
    return sum(map(len, revived.values()))


def _reachable(start: Step, *, upstream: bool) -> list[Step]:
    found: dict[Step, None] = {}
    frontier = [start]
    while frontier:
        step = frontier.pop()
        before = [step.job.steps[order] for order in step.depends_on]
        for neighbour in before if upstream else step.dependents:
            if neighbour not in found:
                found[neighbour] = None
                frontier.append(neighbour)
    return list(found)
