"""The client's methods that read jobs."""

import time
from collections.abc import Iterator

from sqi.client.calls import Calls
from sqi.client.lookup import CANDIDATES_SHOWN, pick
from sqi.client.polling import PollInterval
from sqi.client.transport import segment
from sqi.protocol.api import Demand, Explanation, Job, JobDetail, Output, Page
from sqi.protocol.catalog import Parameter


class JobCalls(Calls):
    def jobs(
        self,
        *,
        status: str | None = None,
        owner: str | None = None,
        project: str | None = None,
        search: str | None = None,
        queue_id: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Job]:
        """Newest first."""
        query = {
            "status": status,
            "owner": owner,
            "project": project,
            "search": search,
            "queue_id": queue_id,
        }
        seen = set()
        for job in self._api.items("/jobs", Page[Job], {**query, "sort_dir": "desc"}, limit=limit):
            if job.id not in seen:  # a new job pushes the last of one page onto the next
                seen.add(job.id)
                yield job

    def job(self, job_id: str) -> JobDetail:
        return self._api.get(f"/jobs/{segment(job_id)}", JobDetail)

    def find_job(self, id_prefix: str) -> JobDetail:
        query = {"id_prefix": id_prefix.strip().lower()}
        jobs = list(self._api.items("/jobs", Page[Job], query, limit=CANDIDATES_SHOWN + 1))
        return self.job(pick("job", id_prefix, jobs, by_name=False).id)

    def job_parameters(self, job_id: str) -> list[Parameter]:
        """How the job's templates define its parameters. `job` has their values."""
        return self._api.get(f"/jobs/{segment(job_id)}/parameters", list[Parameter])

    def why(self, job_id: str) -> Explanation:
        return self._api.get(f"/jobs/{segment(job_id)}/why", Explanation)

    def outputs(self, job_id: str, *, limit: int | None = None) -> Iterator[Output]:
        """The files that its tasks have announced, in order of step, task and frame."""
        return self._api.items(f"/jobs/{segment(job_id)}/outputs", Page[Output], limit=limit)

    def demand(self) -> Demand:
        return self._api.get("/demand", Demand)

    def watch(self, job_id: str) -> Iterator[JobDetail]:
        """The job again and again, at least once a second, until it has ended."""
        interval = PollInterval()
        while not (job := self.job(job_id)).status.is_terminal:
            yield job
            interval.pause()
        yield job

    def wait(self, job_id: str, timeout_s: float | None = None) -> JobDetail:
        """The job once it has ended, well or not. Raises TimeoutError if it takes too long."""
        started = time.monotonic()
        for job in self.watch(job_id):
            is_late = timeout_s is not None and time.monotonic() - started >= timeout_s
            if is_late and not job.status.is_terminal:
                raise TimeoutError(f"job {job_id} is still {job.status} after {timeout_s} s")
        return job
