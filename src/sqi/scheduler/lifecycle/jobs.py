"""What users ask of jobs and tasks. A refusal is raised before anything has changed."""

from msgspec.structs import replace

from sqi.errors import ConflictError, InputError
from sqi.formatting import counted
from sqi.model.catalog import Queue
from sqi.model.job_options import JobOptions
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, TaskStatus
from sqi.model.task_ids import TaskKey
from sqi.scheduler import events
from sqi.scheduler.effects import DeleteJob, InsertJob, SaveDependencies
from sqi.scheduler.entities import Job, Step, step_of
from sqi.scheduler.graph import prerequisites
from sqi.scheduler.graph.frame_ties import unready_tasks
from sqi.scheduler.graph.prerequisites import check_revivable
from sqi.scheduler.graph.requeue_plan import Plan, plan_requeue, plan_retry
from sqi.scheduler.lifecycle import dependencies, measuring, scouts
from sqi.scheduler.lifecycle.attempts import reserve_resources
from sqi.scheduler.lifecycle.history import describe_tasks, record_job
from sqi.scheduler.lifecycle.progress import task_status
from sqi.scheduler.lifecycle.revival import run_again
from sqi.scheduler.lifecycle.status import cancel_job, save_job, update_status
from sqi.scheduler.lifecycle.successors import hold_successors
from sqi.scheduler.lifecycle.tasks import cancel_tasks, wait_again
from sqi.scheduler.lifecycle.usage import count_usage_so_far
from sqi.scheduler.placement.ordering import update_queue_position
from sqi.scheduler.placement.paths import paths_to_map
from sqi.scheduler.placement.queues import follow_queue
from sqi.scheduler.state import SchedulerState

_STEPS_TOLD = 3  # in one entry of the history


def admit_job(state: SchedulerState, job: Job, now: float) -> None:
    """Take a new or stored job into memory, and derive what is not stored.

    The jobs whose frames it needs must be in `state.jobs` already, if it has not ended.
    """
    state.jobs[job.id] = job
    follow_queue(state, job)
    dependencies.watch_dependencies(state, job)
    dependencies.renew_ties_to(state, job)
    for step in job.steps:
        for order in step.depends_on:
            job.steps[order].dependents.append(step)
        hold_successors(step)
        idle = step.unended() - IndexSet.of(*step.running, *step.retry_states)
        step.blocked = idle & unready_tasks(step) if idle and step.frame_sources else IndexSet()
        step.waiting = idle - step.blocked
        for attempt in dict.fromkeys(step.running.values()):
            if not attempt.is_held:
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


def on_job_submitted(state: SchedulerState, event: events.JobSubmitted, now: float) -> bool:
    job = event.job
    if earlier := state.jobs.get(job.id):
        check_is_repeat(earlier, job.request_digest)
        return False
    if job.id in state.deleted_job_ids:
        raise ConflictError(
            "the job with this Idempotency-Key has just been deleted; use a new key"
        )
    if job.queue_id != DEFAULT_ID:
        state.catalog.get(Queue, job.queue_id)
    for step, content in zip(job.steps, event.content.steps, strict=True):
        step.space = content.tasks
        step.requirements = replace(step.requirements, farm_id=job.farm_id, queue_id=job.queue_id)
        step.requirements = measuring.requirements_of(step)
    scouts.check_options(job.options)
    prerequisites.check_options(state, job, job.options, JobOptions())
    prerequisites.check_frame_links(job)
    job.awaiting = prerequisites.unfinished(state, job.options.depends_on)
    if job.awaiting and job.status != JobStatus.PAUSED:
        job.status = JobStatus.BLOCKED
    job.paths = paths_to_map(job, event.content)
    state.effects.append(InsertJob(job, event.content))
    if job.awaiting or job.options.depends_on_frames:
        state.effects.append(SaveDependencies(job))
    _record_submission(state, job, event.copy_of, now)
    admit_job(state, job, now)
    update_status(state, job, job.steps, now)
    return True


def _record_submission(state: SchedulerState, job: Job, copy_of: str | None, now: float) -> None:
    facts = [copy_of and f"a copy of {copy_of}", "paused" if job.status is JobStatus.PAUSED else ""]
    record_job(state, job, "submitted", now, ", ".join(filter(None, facts)))
    if copy_of and (original := state.jobs.get(copy_of)):
        record_job(state, original, "resubmitted", now, f"as {job.id}")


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
        record_job(state, job, "canceled", now)
        cancel_job(state, job, "the job was canceled", now)
    elif job.cancel_reason:  # it would have come back with the job that it depends on
        record_job(state, job, "canceled", now, "for good")
        job.cancel_reason = None
        save_job(state, job, now)


def on_job_deleted(state: SchedulerState, event: events.JobDeleted, now: float) -> None:
    job = state.job(event.job_id)
    if (limit := event.only_if_ended_before) is not None and (job.completed_at or now) >= limit:
        raise ConflictError(f"job {job.id} has been retried")
    if not job.status.is_terminal:
        cancel_job(state, job, "the job was deleted", now)
    cause = "" if limit is None else "its retention time was over"
    record_job(state, job, "deleted", now, cause, by_farm=limit is not None)
    count_usage_so_far(state, job, now)
    state.deleted_job_ids.add(job.id)
    dependencies.forget_job(state, job)
    dependencies.follow_deletion(state, job, now)
    state.effects.append(DeleteJob(job))


def on_job_retried(state: SchedulerState, event: events.JobRetried, now: float) -> int:
    job = state.job(event.job_id)
    plan = plan_retry(state, job, {step: step.failed | step.canceled for step in job.steps})
    count = _run_again(state, job, plan, "retried", now)
    if (freed := measuring.forget_memory_needs(state, job)) and not count:
        record_job(state, job, "retried", now, f"{counted(freed, 'task')} that lacked memory")
    return count + freed


def on_tasks_requeued(state: SchedulerState, event: events.TasksRequeued, now: float) -> int:
    """Run tasks again, even successful and running ones, and all that depends on them."""
    job = state.job(event.job_id)
    check_revivable(state, job)
    return _run_again(state, job, plan_requeue(state, job, event.tasks_by_step), "requeued", now)


def on_requeue_previewed(
    state: SchedulerState, event: events.RequeuePreviewed, now: float
) -> list[events.RequeuedTasks]:
    job = state.job(event.job_id)
    check_revivable(state, job)
    plan = plan_requeue(state, job, event.tasks_by_step)
    _check_plan(state, job, plan)
    return [
        events.RequeuedTasks(
            job_id=step.job.id,
            job_name=step.job.name,
            step_name=step.name,
            space=step.space,
            tasks=part.tasks,
            is_dependent=bool(part.stale),
            running_count=len(part.running),
        )
        for step, part in plan.items()
        if part.tasks and step.space
    ]


def on_task_canceled(state: SchedulerState, event: events.TaskCanceled, now: float) -> None:
    task, step = _find_task(state, event)
    if (status := task_status(step, task.task_index)).is_terminal:
        raise ConflictError(f"task {task} cannot be canceled: it has ended as {status}")
    tasks = IndexSet.of(task.task_index)
    record_job(state, step.job, "canceled", now, describe_tasks(step, tasks))
    cancel_tasks(state, step, tasks, "the task was canceled")
    update_status(state, step.job, [step], now)


def on_task_retried(state: SchedulerState, event: events.TaskRetried, now: float) -> TaskStatus:
    task, step = _find_task(state, event)
    status = task_status(step, task.task_index)
    retry = step.retry_states.get(task.task_index)
    if retry and retry.exhausted_memory_mb and task.task_index not in step.running:
        detail = describe_tasks(step, IndexSet.of(task.task_index))
        record_job(state, step.job, "retried", now, detail)
        measuring.forget_memory_needs(state, step.job)
        return status
    if status not in (TaskStatus.FAILED, TaskStatus.CANCELED):
        raise ConflictError(f"task {task} is {status}; only failed and canceled tasks are retried")
    plan = plan_retry(state, step.job, {step: IndexSet.of(task.task_index)})
    _run_again(state, step.job, plan, "retried", now)
    return task_status(step, task.task_index)


def _find_task(
    state: SchedulerState, event: events.TaskCanceled | events.TaskRetried
) -> tuple[TaskKey, Step]:
    task = TaskKey(event.job_id, event.step_order, event.task_index)
    step = step_of(state.job(task.job_id), task)
    if task.task_index in step.retired:
        raise ConflictError(
            f"task {task} is no longer part of its job, since an edit dropped or regrouped its "
            "frames; `sqi tasks` lists the present ones"
        )
    return task, step


def refuse_if_ended(job: Job, action: str) -> None:
    if job.status.is_terminal:
        raise ConflictError(f"job {job.id} cannot be {action}: it has ended as {job.status}")


def _run_again(state: SchedulerState, job: Job, plan: Plan, action: str, now: float) -> int:
    _check_plan(state, job, plan)
    if own := [(step, it.tasks) for step, it in plan.items() if step.job is job and it.tasks]:
        told = [describe_tasks(step, tasks) for step, tasks in own[:_STEPS_TOLD]]
        if len(own) > _STEPS_TOLD:
            told.append(f"and {counted(len(own) - _STEPS_TOLD, 'more step')}")
        record_job(state, job, action, now, "; ".join(told))
    return run_again(state, job, plan, now)


def _check_plan(state: SchedulerState, job: Job, plan: Plan) -> None:
    if plan:
        check_revivable(state, job)
    for step, part in plan.items():
        if step.job is job:
            prerequisites.check_frames_will_come(step, part.tasks)
