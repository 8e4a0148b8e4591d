"""What canceling some jobs would stop."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqi.scheduler.entities import Job
from sqi.scheduler.graph.frame_ties import ties_to_other_jobs, unready_by
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Permission, Principal, is_authorized


@dataclass(frozen=True, slots=True)
class CanceledJob:
    id: str
    name: str
    running_count: int
    waiting_count: int
    prerequisite: str | None  # the name of the job that it would be canceled with


async def preview_cancel(
    backend: Backend, caller: Principal, job_ids: Iterable[str]
) -> list[CanceledJob]:
    """Those that the caller can cancel, and then the jobs that wait for them. Changes nothing."""
    async with backend.loop.reading() as state:
        found = {
            job: _view(job, None)
            for job in map(state.jobs.get, job_ids)
            if job
            and not job.status.is_terminal
            and is_authorized(caller, Permission.WRITE_JOBS, owner=job.owner)
        }
        frontier = list(found)
        while frontier:
            before = frontier.pop()
            for job in state.dependent_jobs.get(before.id, ()):
                if job not in found and not job.status.is_terminal and _waits_for(job, before):
                    found[job] = _view(job, before.name)
                    frontier.append(job)
        return list(found.values())


def _waits_for(job: Job, other: Job) -> bool:
    ties = (tie for tie in ties_to_other_jobs(job) if tie.source.job is other)
    return other.id in job.awaiting or any(tie.target.blocked & unready_by(tie) for tie in ties)


def _view(job: Job, prerequisite: str | None) -> CanceledJob:
    running = sum(it.is_going for step in job.steps for it in step.running.values())
    unended = sum(step.unended_count for step in job.steps)
    return CanceledJob(job.id, job.name, running, unended - running, prerequisite)
