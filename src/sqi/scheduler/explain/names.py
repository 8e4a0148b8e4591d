"""How reasons name the scheduler's workers, jobs and queues."""

from collections.abc import Iterable

from sqi.model.catalog import FarmRecord, Queue
from sqi.model.matching.requirements import Requirements
from sqi.scheduler.entities import Job, Worker
from sqi.scheduler.explain.reasons import JobName, QueueName, Sample
from sqi.scheduler.state import SchedulerState


def worker_names(workers: Iterable[Worker]) -> Sample[str]:
    return Sample.of(sorted(worker.profile.name for worker in workers))


def job_names(jobs: Iterable[Job]) -> Sample[JobName]:
    """Each job once, in the order given."""
    return Sample.of([JobName(job.id, job.name) for job in dict.fromkeys(jobs)])


def queue_name(state: SchedulerState, member: Job | Requirements) -> QueueName:
    queue = state.catalog.find(Queue, member.queue_id)
    farm = state.catalog.find(FarmRecord, member.farm_id)
    return QueueName(queue.name if queue else None, farm.name if farm else None)
