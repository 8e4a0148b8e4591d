"""The caps, priorities and worker bindings of queues and farms."""

from collections.abc import Iterator

from sqi.model.catalog import FarmRecord, Queue, WorkGroup
from sqi.model.matching.requirements import Requirements
from sqi.model.profile import WorkerProfile
from sqi.scheduler.entities import Job, WorkerClass
from sqi.scheduler.state import SchedulerState


def groups_of(state: SchedulerState, member: Job | Requirements) -> Iterator[WorkGroup]:
    """The queue, then the farm. Either may have been deleted since a job ended."""
    if queue := state.catalog.find(Queue, member.queue_id):
        yield queue
    if record := state.catalog.find(FarmRecord, member.farm_id):
        yield record


def full_group(state: SchedulerState, member: Job | Requirements) -> WorkGroup | None:
    """The queue or farm that has reached its cap on running tasks, if any."""
    queue = state.catalog.find(Queue, member.queue_id)
    if queue and 0 < queue.max_concurrent_tasks <= state.running_by_queue[queue.id]:
        return queue
    record = state.catalog.find(FarmRecord, member.farm_id)
    if record and 0 < record.max_concurrent_tasks <= state.running_by_farm[record.id]:
        return record
    return None


def count_running(state: SchedulerState, job: Job, change: int) -> None:
    state.running_by_queue[job.queue_id] += change
    state.running_by_farm[job.farm_id] += change


def follow_queue(state: SchedulerState, job: Job) -> None:
    queue = state.catalog.find(Queue, job.queue_id)
    job.queue_priority, job.is_queue_paused = (
        (queue.priority, queue.paused) if queue else (0, False)
    )


def serves(
    state: SchedulerState, workers: WorkerClass | WorkerProfile, requirements: Requirements
) -> bool:
    return is_bound_to(state, FarmRecord, workers.farm_id, requirements.farm_id) and (
        is_bound_to(state, Queue, workers.queue_id, requirements.queue_id)
    )


def is_bound_to(state: SchedulerState, kind: type[WorkGroup], binding: str, group_id: str) -> bool:
    """Whether a worker's setting, which is an id, a name or empty, covers that farm or queue."""
    if binding in ("", group_id):
        return True
    group = state.catalog.find(kind, group_id)
    return group is not None and group.name.lower() == binding.lower()
