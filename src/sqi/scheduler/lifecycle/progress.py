"""Reading from a step how its tasks stand, which are slow, and how long they will take."""

from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from itertools import chain
from operator import attrgetter

from sqi.model.matching.requirements import Requirements
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, StepStatus, TaskStatus
from sqi.scheduler.entities import Attempt, Job, Step
from sqi.scheduler.lifecycle.time_limits import limits_of
from sqi.scheduler.state import SchedulerState

SLOW_FACTOR = 4  # times the step's usual time
SLOW_MARGIN_S = 15  # beyond it, since the start of a session alone outlasts a short task
SLOW_AFTER_TASKS = 3  # successes that show the usual time; in a smaller step, all its other tasks


def task_status(step: Step, task_index: int) -> TaskStatus:
    attempt = step.running.get(task_index)
    if attempt is not None and attempt.is_going:
        return running_status(attempt)
    for status, tasks in _ended_tasks(step).items():
        if task_index in tasks:
            return status
    if task_index in step.retired:
        return TaskStatus.CANCELED
    return TaskStatus.PENDING if task_index in step.blocked else _waiting_status(step)


def tasks_by_status(step: Step) -> dict[TaskStatus, IndexSet]:
    sets = {status: IndexSet() for status in TaskStatus} | _ended_tasks(step)
    for task_index, attempt in step.running.items():
        if attempt.is_going:
            sets[running_status(attempt)].add(task_index)
    placed = sets[TaskStatus.ASSIGNED] | sets[TaskStatus.RUNNING]
    sets[_waiting_status(step)] = step.unended() - placed - step.blocked
    sets[TaskStatus.PENDING].update(step.blocked)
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


def slow_attempts(state: SchedulerState, step: Step, now: float) -> list[Attempt]:
    """Those far beyond the step's usual time, the oldest first. A job with a limit has none."""
    if not (step.running and step.seconds_per_task):
        return []
    other_count = step.task_count - len(step.retired) - len(step.skipped) - 1
    measured_count = len(step.succeeded) - len(step.skipped)
    if measured_count < min(SLOW_AFTER_TASKS, other_count) or any(limits_of(state, step.job)):
        return []
    slow = (it for it in _going(step) if _is_far_overdue(it, now))
    return sorted(slow, key=attrgetter("started_at"))


def _is_far_overdue(attempt: Attempt, now: float) -> bool:
    usual_s = attempt.step.seconds_per_task * attempt.task_count
    run_s = 0 if attempt.is_transferring else now - attempt.started_at - attempt.transfer_s
    return run_s > max(SLOW_FACTOR * usual_s, usual_s + SLOW_MARGIN_S)


def seconds_left(job: Job, now: float) -> float | None:
    """An estimate at the present pace. Steps of which no task has succeeded yet are left out.

    Steps with equal requirements share the places in which any of them runs now. The estimate is
    the longer of the time that such steps take together, and that of the longest chain of steps.
    """
    going = {step: attempts for step in job.steps if step.running and (attempts := _going(step))}
    if job.status == JobStatus.PAUSED or not any(step.seconds_per_task for step in going):
        return None
    places = Counter[Requirements]()
    for step, attempts in going.items():
        places[step.requirements] += len(attempts)
    all_places = places.total()
    shared_s: dict[Requirements, float] = defaultdict(float)
    ends_in_s: dict[int, float] = {}
    graph = {step.order: step.depends_on for step in job.steps}
    for order in TopologicalSorter(graph).static_order():
        step, own_s = job.steps[order], 0.0
        if step.seconds_per_task and step.unended_count:
            work_s, longest_s = _work_left(step, going.get(step, []), now)
            place_count = places[step.requirements] or all_places
            shared_s[step.requirements] += work_s / place_count
            own_s = max(work_s / place_count, longest_s)
        ends_in_s[order] = _end_after_dependencies(step, own_s, ends_in_s)
    left_s = max([*ends_in_s.values(), *shared_s.values()])
    if not left_s and any(
        it.is_transferring or _is_far_overdue(it, now) for it in chain(*going.values())
    ):
        return None  # it waits only for tasks of which the usual time says nothing
    return left_s


def _going(step: Step) -> list[Attempt]:
    return [it for it in dict.fromkeys(step.running.values()) if it.is_going]


def _work_left(step: Step, going: list[Attempt], now: float) -> tuple[float, float]:
    """The seconds of all the step's work, and of its longest piece."""
    usual_s = step.seconds_per_task
    rests_s = [
        max(0.0, it.task_count * usual_s - (now - it.started_at - it.transfer_s)) for it in going
    ]
    unstarted_count = max(0, step.unended_count - sum(it.task_count for it in going))
    longest_s = max([*rests_s, usual_s if unstarted_count else 0.0])
    return unstarted_count * usual_s + sum(rests_s), longest_s


def _end_after_dependencies(step: Step, own_s: float, ends_in_s: dict[int, float]) -> float:
    """A step that follows another frame by frame ends a task's time after it, if it keeps up."""
    followed = {link.step_order for link in step.frame_links}
    last_task_s = min(own_s, step.seconds_per_task)
    ends = (ends_in_s[it] + (last_task_s if it in followed else own_s) for it in step.depends_on)
    return max([own_s, *ends])
