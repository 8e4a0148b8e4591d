"""Keeping a task from a worker whose allocation ends before the task would."""

import math

from sqi.scheduler.entities import Attempt, Step, Worker

MARGIN = 1.1
_FRESH_S = 30.0


def needed_s(step: Step, task_index: int | None = None) -> float:
    """The time that a task is expected to need, or any task of the step. 0 if nothing is known."""
    usual_s = step.seconds_per_task or step.least_task_s
    if task_index is None or task_index not in step.unfinished_runs_s:
        return usual_s
    return max(usual_s, _least_s(*step.unfinished_runs_s[task_index]))


def seconds_left(worker: Worker, now: float) -> float:
    """Less a margin, except on a new worker: the next would have no more time than this one."""
    if worker.ends_at is None:
        return math.inf
    return (worker.ends_at - now) / (1 if now - worker.registered_at < _FRESH_S else MARGIN)


def within_allocation(step: Step, tasks: range, worker: Worker, now: float) -> range:
    """A chunk, less the tasks that there is no time for."""
    if worker.ends_at is None or not (each_s := needed_s(step, tasks.start)):
        return tasks
    return tasks[: max(1, math.floor(seconds_left(worker, now) / each_s))]


def note_unfinished_run(attempt: Attempt, now: float) -> None:
    """Handing back costs nothing, so a task that outlasts every allocation would run for ever."""
    step, ran_s = attempt.step, (now - attempt.started_at) / attempt.task_count
    longest_s, second_s = step.unfinished_runs_s.get(attempt.task_index, (0.0, 0.0))
    runs_s = max(longest_s, ran_s), max(second_s, min(longest_s, ran_s))
    step.unfinished_runs_s[attempt.task_index] = runs_s
    step.least_task_s = max(step.least_task_s, _least_s(*runs_s))


def _least_s(longest_s: float, second_longest_s: float) -> float:
    """One long run may be a slow node's fault, so it takes two to rule out such a length."""
    return max(longest_s / 2, MARGIN * second_longest_s)
