"""Taking back attempts that a worker holds behind a running one. `lookahead` gives them out.

A held attempt stands in `Step.running`, so that its task goes to nobody else, but not in
`Worker.attempts`: it takes over the room, seats and share of the attempt that it follows. Its
worker may have started it at any moment, so the task is free again only on the worker's word, or
when that worker is given up.
"""

from sqi.model.ranges import IndexSet
from sqi.scheduler.effects import DeleteAttempt, SendWithdrawal
from sqi.scheduler.entities import Attempt, Step, Worker
from sqi.scheduler.lifecycle.status import update_step_status
from sqi.scheduler.lifecycle.successors import release_successors
from sqi.scheduler.lifecycle.tasks import stop_attempt, wait_again
from sqi.scheduler.state import SchedulerState


def held_on(worker: Worker) -> list[Attempt]:
    return [it for attempt in worker.attempts.values() for it in attempt.followers]


def find_held(worker: Worker, attempt_id: str) -> Attempt | None:
    return next((it for it in held_on(worker) if it.id == attempt_id), None)


def is_wanted(state: SchedulerState, held: Attempt) -> bool:
    return held in state.held_attempts.get(held.step, ()) and not held.stopping


def withdraw(state: SchedulerState, held: Attempt) -> None:
    """Ask for it back. If it has started, it goes on like any task that began a moment earlier."""
    connection = state.workers[held.worker_id].connection
    if is_wanted(state, held) and connection is not None:
        state.effects.append(SendWithdrawal(connection, held.id))
    stop_watching(state, held)


def stop_held(state: SchedulerState, step: Step, tasks: IndexSet, reason: str) -> None:
    """For tasks whose results would be of no use, even if they have started."""
    for task_index, attempt in step.running.items():
        if attempt.is_held and task_index in tasks:
            stop_attempt(state, attempt, reason)


def stop_watching(state: SchedulerState, held: Attempt) -> None:
    if its_held := state.held_attempts.get(held.step):
        its_held.pop(held, None)
        if not its_held:
            del state.held_attempts[held.step]


def drop_held(state: SchedulerState, held: Attempt, now: float) -> None:
    """It will not start, and so neither will those behind it."""
    running = state.workers[held.worker_id].attempts.values()
    leader = next(it for it in running if held in it.followers)
    drop_followers(state, leader, now, kept_count=leader.followers.index(held))


def drop_followers(state: SchedulerState, leader: Attempt, now: float, kept_count: int = 0) -> None:
    dropped, leader.followers = leader.followers[kept_count:], leader.followers[:kept_count]
    for held in dropped:
        stop_watching(state, held)
        del held.step.running[held.task_index]
        erase(state, held, now)


def erase(state: SchedulerState, attempt: Attempt, now: float) -> None:
    """Leave no trace of an attempt that never started. It has left `Step.running`."""
    step = attempt.step
    if state.jobs.get(step.job.id) is not step.job:
        return  # deleted, with all its attempts
    state.effects.append(DeleteAttempt(attempt))
    if not step.is_settled(attempt.task_index):
        wait_again(state, step, attempt.task_index, now)
    if attempt.stopping and step.retired:
        release_successors(state, attempt, now)
    update_step_status(state, step, now)
    if step.job.status.is_terminal:
        state.ended_jobs[step.job] = None
