"""Moving tasks between a step's sets. Callers update the step's status afterwards."""

import heapq

from sqi.model.ranges import IndexSet
from sqi.scheduler.effects import SaveAttempt, SaveRetryState, SaveSkips, SendStop, TasksMoved
from sqi.scheduler.entities import Attempt, Step
from sqi.scheduler.graph.frame_ties import unready_among, unready_tasks
from sqi.scheduler.placement.ordering import mark_dirty_for, update_queue_position
from sqi.scheduler.state import SchedulerState


def cancel_tasks(state: SchedulerState, step: Step, tasks: IndexSet, reason: str) -> None:
    """Cancel tasks that have not ended. A running one keeps its share until it has stopped."""
    state.effects.append(TasksMoved(step, tasks))
    step.canceled.update(tasks)
    step.waiting.subtract(tasks)
    step.delayed.subtract(tasks)
    step.blocked.subtract(tasks)
    for task_index in [index for index in step.retry_states if index in tasks]:
        forget_retry_state(state, step, task_index)
    for task_index, attempt in step.running.items():
        if task_index in tasks:
            stop_attempt(state, attempt, reason)


def stop_attempt(state: SchedulerState, attempt: Attempt, reason: str) -> None:
    """Whatever its worker reports, it will have no result."""
    if not attempt.stopping:
        attempt.stopping, attempt.message = True, reason
        state.effects.append(SaveAttempt(attempt))
        connection = state.workers[attempt.worker_id].connection
        if connection is not None:
            state.effects.append(SendStop(connection, attempt.id, reason))


def revive_tasks(state: SchedulerState, step: Step, tasks: IndexSet) -> None:
    """Make ended tasks wait again, with a fresh count of attempts. Block the unready next."""
    if step.skipped and step.skipped & tasks:
        state.effects.append(SaveSkips(step.job))
    state.effects.append(TasksMoved(step, tasks))
    for ended in (step.succeeded, step.failed, step.canceled, step.abandoned, step.skipped):
        ended.subtract(tasks)
    # One that is still being stopped waits once it has, so that no frame has two writers.
    step.waiting.update(tasks - IndexSet.of(*step.running))
    step.backoff_count = 0
    mark_dirty_for(state, step)


def block_unready_tasks(state: SchedulerState, step: Step, now: float) -> None:
    """Work out afresh which of the tasks that have not started lack a frame."""
    if not (step.frame_sources or step.blocked):
        return
    idle = step.unended() - IndexSet.of(*step.running)
    blocked = idle & unready_tasks(step)
    if newly_blocked := blocked - step.blocked:
        state.effects.append(TasksMoved(step, newly_blocked))
    ready = (step.blocked & idle) - blocked
    step.blocked = blocked
    step.waiting.subtract(blocked)
    step.delayed.subtract(blocked)
    if ready:
        unblock_tasks(state, step, ready, now)


def unblock_tasks(state: SchedulerState, step: Step, tasks: IndexSet, now: float) -> None:
    state.effects.append(TasksMoved(step, tasks))
    step.blocked.subtract(tasks)
    step.waiting.update(tasks)
    if retry_states := step.retry_states:
        for task_index in tasks if len(tasks) < len(retry_states) else list(retry_states):
            if task_index in retry_states and task_index in tasks:
                step.waiting.discard(task_index)
                _wait_for_turn(state, step, task_index, now)
    mark_dirty_for(state, step)


def wait_again(state: SchedulerState, step: Step, task_index: int, now: float) -> None:
    """Make a task wait: at once, or when its frames are there and its retry delay is over."""
    if step.frame_sources and unready_among(step, IndexSet.of(task_index)):
        step.blocked.add(task_index)
    else:
        _wait_for_turn(state, step, task_index, now)


def _wait_for_turn(state: SchedulerState, step: Step, task_index: int, now: float) -> None:
    retry = step.retry_states.get(task_index)
    if retry is not None and retry.retry_at > now:
        step.delayed.add(task_index)
        heapq.heappush(state.timers, (retry.retry_at, step.task_key(task_index)))
        return
    step.delayed.discard(task_index)
    step.waiting.add(task_index)
    if retry is not None and retry.failed_on:
        any_worker_at = retry.retry_at + state.policy.other_worker_wait_s
        if any_worker_at > now:
            heapq.heappush(state.timers, (any_worker_at, step.task_key(task_index)))
    mark_dirty_for(state, step)


def fire_timers(state: SchedulerState, now: float) -> None:
    while state.timers and state.timers[0][0] <= now:
        _, task = heapq.heappop(state.timers)
        if (job := state.jobs.get(task.job_id)) and job.steps:
            step = job.steps[task.step_order]
            if task.task_index in step.delayed:
                _wait_for_turn(state, step, task.task_index, now)
            if (backoff := step.backoff) and backoff.ends_at <= now:
                backoff.is_over = True
            update_queue_position(state, step)
            mark_dirty_for(state, step)


def forget_retry_state(state: SchedulerState, step: Step, task_index: int) -> None:
    if step.retry_states.pop(task_index, None) is not None:
        state.effects.append(SaveRetryState(step, task_index))
