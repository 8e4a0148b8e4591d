"""Moving tasks between a step's sets. Callers settle the step afterwards."""

import heapq

from sqi.model.ranges import IndexSet
from sqi.scheduler.effects import SaveAttempt, SaveSetback, SendStop, TasksMoved
from sqi.scheduler.ordering import requeue, stir_for
from sqi.scheduler.state import Farm, Step


def cancel_tasks(farm: Farm, step: Step, tasks: IndexSet, reason: str) -> None:
    """Cancel tasks that have not ended. A running one keeps its share until it has stopped."""
    farm.effects.append(TasksMoved(step, tasks))
    step.canceled.update(tasks)
    step.waiting.subtract(tasks)
    step.delayed.subtract(tasks)
    for task_index in [index for index in step.setbacks if index in tasks]:
        forget_setback(farm, step, task_index)
    for task_index, attempt in step.running.items():
        if task_index in tasks and not attempt.stopping:
            attempt.stopping, attempt.message = True, reason
            farm.effects.append(SaveAttempt(attempt))
            connection = farm.workers[attempt.worker_id].connection
            if connection is not None:
                farm.effects.append(SendStop(connection, attempt.id, reason))


def revive_tasks(farm: Farm, step: Step, tasks: IndexSet) -> None:
    """Make ended tasks wait again, with all their attempts before them."""
    farm.effects.append(TasksMoved(step, tasks))
    for ended in (step.succeeded, step.failed, step.canceled, step.skipped):
        ended.subtract(tasks)
    # One that is still being stopped waits once it has, so that no frame has two writers.
    step.waiting.update(tasks - IndexSet.of(*step.running))
    stir_for(farm, step)


def wait_again(farm: Farm, step: Step, task_index: int, now: float) -> None:
    """Make a task wait, at once or when its retry delay is over."""
    setback = step.setbacks.get(task_index)
    if setback is not None and setback.retry_at > now:
        step.delayed.add(task_index)
        heapq.heappush(farm.timers, (setback.retry_at, step.task_key(task_index)))
        return
    step.delayed.discard(task_index)
    step.waiting.add(task_index)
    if setback is not None and setback.failed_on:
        any_worker_at = setback.retry_at + farm.policy.other_worker_wait_s
        if any_worker_at > now:
            heapq.heappush(farm.timers, (any_worker_at, step.task_key(task_index)))
    stir_for(farm, step)


def fire_timers(farm: Farm, now: float) -> None:
    while farm.timers and farm.timers[0][0] <= now:
        _, task = heapq.heappop(farm.timers)
        if job := farm.jobs.get(task.job_id):
            step = job.steps[task.step_order]
            if task.task_index in step.delayed:
                wait_again(farm, step, task.task_index, now)
            if (backoff := step.backoff) and backoff.began_at + backoff.length_s <= now:
                backoff.is_over = True
            requeue(farm, step)
            stir_for(farm, step)


def forget_setback(farm: Farm, step: Step, task_index: int) -> None:
    if step.setbacks.pop(task_index, None) is not None:
        farm.effects.append(SaveSetback(step, task_index))
