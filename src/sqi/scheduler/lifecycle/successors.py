"""Keeping new tasks back while the retired task that had their frames is still being stopped.

Such a successor stands in `Step.running` under the other's attempt, as a task does that is requeued
before it has stopped. So it waits nowhere, and no frame has two writers. This is not stored.
"""

from collections import defaultdict

from sqi.model.frames.frame_bands import bands_of, tasks_in_bands
from sqi.model.ranges import IndexSet
from sqi.scheduler.entities import Attempt, Step
from sqi.scheduler.lifecycle.tasks import wait_again
from sqi.scheduler.state import SchedulerState


def hold_successors(step: Step) -> None:
    """Call it when a step is loaded, and when it has gained or retired tasks."""
    if not (step.retired and step.running):
        return
    for index in [index for index in step.running if index in step.retired]:
        if index not in step.running[index].task_indices:
            del step.running[index]
    live = step.all_tasks()
    for attempt, retired in _retired_writers(step).items():
        for index in _sharing_frames(step, retired, live):
            step.running.setdefault(index, attempt)
            for tasks in (step.waiting, step.delayed, step.blocked):
                tasks.discard(index)


def release_successors(state: SchedulerState, attempt: Attempt, now: float) -> None:
    """Call it once a stopped attempt's own tasks have left `running`."""
    step = attempt.step
    if step.retired.first_in(attempt.task_indices) is None:
        return
    held = IndexSet.of(*sorted(index for index, it in step.running.items() if it is attempt))
    for index in held:
        del step.running[index]
    writers = IndexSet.of(*sorted(it for own in _retired_writers(step).values() for it in own))
    if held and writers and _sharing_frames(step, held, writers):
        hold_successors(step)  # some have frames of two retired tasks
    for index in held - step.succeeded - step.failed - step.canceled:
        if index not in step.running and index not in step.blocked:
            wait_again(state, step, index, now)


def _retired_writers(step: Step) -> dict[Attempt, IndexSet]:
    writers: dict[Attempt, IndexSet] = defaultdict(IndexSet)
    for index, attempt in step.running.items():
        if attempt.stopping and index in step.retired:
            writers[attempt].add(index)
    return writers


def _sharing_frames(step: Step, tasks: IndexSet, among: IndexSet) -> IndexSet:
    assert step.space is not None
    return tasks_in_bands(step.space, bands_of(step.space, tasks), among)
