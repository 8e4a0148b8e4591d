"""What users ask of jobs and tasks. A refusal is raised before anything has changed."""

from msgspec.structs import replace

from sqi.errors import ConflictError, InputError
from sqi.model.catalog import FarmRecord, Queue
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, TaskStatus
from sqi.model.task_ids import TaskKey
from sqi.scheduler import events
from sqi.scheduler.effects import DeleteJob, InsertJob
from sqi.scheduler.entities import Job, Step, step_of
from sqi.scheduler.lifecycle import dependencies
from sqi.scheduler.lifecycle.attempts import reserve_resources
from sqi.scheduler.lifecycle.progress import task_status
from sqi.scheduler.lifecycle.reports import forget_written_frames
from sqi.scheduler.lifecycle.requeue_plan import earlier_steps, later_steps, plan_requeue
from sqi.scheduler.lifecycle.status import (
    cancel_job,
    save_job,
    update_status,
)
from sqi.scheduler.lifecycle.tasks import cancel_tasks, revive_tasks, wait_again
from sqi.scheduler.placement.ordering import update_queue_position
from sqi.scheduler.placement.paths import paths_to_map
from sqi.scheduler.placement.queues import follow_queue
from sqi.scheduler.state import SchedulerState


def admit_job(state: SchedulerState, job: Job, now: float) -> None:
    """Take a new or stored job into memory, and derive what is not stored."""
    state.jobs[job.id] = job
    follow_queue(state, job)
    dependencies.watch_dependencies(state, job)
    for step in job.steps:
        for order in step.depends_on:
            job.steps[order].dependents.append(step)
        step.waiting = step.unended() - IndexSet.of(*step.running, *step.retry_states)
        for attempt in dict.fromkeys(step.running.values()):
            reserve_resources(state, attempt)
        for task_index, retry in step.retry_states.items():
            if task_index not in step.running:
                wait_again(state, step, task_index, now)
            lost = retry.lost_attempt
            if lost is not None and lost.worker_id in state.workers:
                state.workers[lost.worker_id].lost_attempts[lost.id] = lost
        update_queue_position(state, step)
    if job.status.is_terminal:
        state.ended_jobs[job] = None


def on_job_submitted(state: SchedulerState, event: events.JobSubmitted, now: float) -> None:
    job = event.job
    if earlier := state.jobs.get(job.id):
        check_is_repeat(earlier, job.request_digest)
        return
    if job.id in state.deleted_job_ids:
        raise ConflictError(
            "the job with this Idempotency-Key has just been deleted; use a new key"
        )
    if job.queue_id != DEFAULT_ID:
        state.catalog.get(Queue, job.queue_id)
    dependencies.check_dependencies(state, job)
    job.awaiting = dependencies.unfinished(state, job.options.depends_on)
    if job.awaiting and job.status != JobStatus.PAUSED:
        job.status = JobStatus.BLOCKED
    for step, content in zip(job.steps, event.content.steps, strict=True):
        step.space = content.tasks
        step.requirements = replace(step.requirements, farm_id=job.farm_id, queue_id=job.queue_id)
    job.paths = paths_to_map(event.content)
    state.effects.append(InsertJob(job, event.content))
    admit_job(state, job, now)
    update_status(state, job, job.steps, now)


def check_is_repeat(earlier: Job, request_digest: str | None) -> None:
    if earlier.request_digest != request_digest:
        raise InputError(
            f"this Idempotency-Key was used for job {earlier.id}, which is another submission; "
            "use a new key for each"
        )


def on_job_canceled(state: SchedulerState, event: events.JobCanceled, now: float) -> None:
    job = state.job(event.job_id)
    if job.status != JobStatus.CANCELED:
        refuse_if_ended(job, "canceled")
        cancel_job(state, job, "the job was canceled", now)


def on_job_deleted(state: SchedulerState, event: events.JobDeleted, now: float) -> None:
    job = state.job(event.job_id)
    if (limit := event.only_if_ended_before) is not None and (job.completed_at or now) >= limit:
        raise ConflictError(f"job {job.id} has been retried")
    if not job.status.is_terminal:
        cancel_job(state, job, "the job was deleted", now)
    state.deleted_job_ids.add(job.id)
    del state.jobs[job.id]
    state.effects.append(DeleteJob(job))


def on_job_retried(state: SchedulerState, event: events.JobRetried, now: float) -> int:
    job = state.job(event.job_id)
    return _revive(state, job, {step: step.failed | step.canceled for step in job.steps}, now)


def on_tasks_requeued(state: SchedulerState, event: events.TasksRequeued, now: float) -> int:
    """Run ended tasks again, even successful ones, and the steps that depend on them."""
    job = state.job(event.job_id)
    check_revivable(state, job)
    plans = plan_requeue(job, event.tasks_by_step)
    for step, plan in plans.items():
        if plan.stale:
            cancel_tasks(state, step, plan.running, "a task that it depends on is run again")
            forget_written_frames(state, step, plan.stale)
    return _revive(state, job, {step: plan.tasks for step, plan in plans.items()}, now)


def on_task_canceled(state: SchedulerState, event: events.TaskCanceled, now: float) -> None:
    task, step = _find_task(state, event)
    if (status := task_status(step, task.task_index)).is_terminal:
        raise ConflictError(f"task {task} cannot be canceled: it has ended as {status}")
    cancel_tasks(state, step, IndexSet.of(task.task_index), "the task was canceled")
    update_status(state, step.job, [step], now)


def on_task_retried(state: SchedulerState, event: events.TaskRetried, now: float) -> TaskStatus:
    task, step = _find_task(state, event)
    status = task_status(step, task.task_index)
    if status not in (TaskStatus.FAILED, TaskStatus.CANCELED):
        raise ConflictError(f"task {task} is {status}; only failed and canceled tasks are retried")
    revived = {step: IndexSet.of(task.task_index)}
    # It could never run without the failed work before it.
    steps = step.job.steps
    for order in earlier_steps(step.job, [step.order]):
        revived[steps[order]] = steps[order].failed | steps[order].canceled
    for order in later_steps(step.job, [step.order]):
        revived[steps[order]] = steps[order].abandoned.copy()
    _revive(state, step.job, revived, now)
    return task_status(step, task.task_index)


def check_revivable(state: SchedulerState, job: Job) -> None:
    """Refuse to run tasks again outside their queue's limits, or without what they depend on."""
    check_queue_exists(state, job)
    dependencies.check_revivable(state, job)


def check_queue_exists(state: SchedulerState, job: Job) -> None:
    for kind, record_id in ((Queue, job.queue_id), (FarmRecord, job.farm_id)):
        if record_id != DEFAULT_ID and state.catalog.find(kind, record_id) is None:
            raise ConflictError(
                f"job {job.id} cannot run again, since its {kind.noun} has been deleted; "
                "submit it again to another queue"
            )


def _find_task(
    state: SchedulerState, event: events.TaskCanceled | events.TaskRetried
) -> tuple[TaskKey, Step]:
    task = TaskKey(event.job_id, event.step_order, event.task_index)
    return task, step_of(state.job(task.job_id), task)


def refuse_if_ended(job: Job, action: str) -> None:
    if job.status.is_terminal:
        raise ConflictError(f"job {job.id} cannot be {action}: it has ended as {job.status}")


def _revive(
    state: SchedulerState, job: Job, tasks_by_step: dict[Step, IndexSet], now: float
) -> int:
    revived = {step: tasks for step, tasks in tasks_by_step.items() if tasks}
    if revived:
        check_revivable(state, job)
    if revived and job.awaiting:
        job.awaiting = dependencies.unfinished(state, job.awaiting)
        dependencies.watch_dependencies(state, job)
        save_job(state, job, now)
    for step, tasks in revived.items():
        revive_tasks(state, step, tasks)
    update_status(state, job, revived, now)
    return sum(map(len, revived.values()))
