"""The client's methods for tasks and their logs."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

from sqi.client.jobs import JobCalls
from sqi.client.logs import LogEvent, LogReader
from sqi.client.polling import PollInterval
from sqi.client.transport import segment
from sqi.errors import InputError
from sqi.protocol.api import Attempt, Attempts, Page, Task


class TaskCalls(JobCalls):
    def tasks(
        self,
        job_id: str,
        *,
        status: str | None = None,
        sort_by: Literal["duration"] | None = None,
        limit: int | None = None,
    ) -> Iterator[Task]:
        """In order of step, then of index. By duration, the longest is first."""
        query = {"status": status, "sort_by": sort_by, "sort_dir": "desc" if sort_by else None}
        return self._api.items(f"/jobs/{segment(job_id)}/tasks", Page[Task], query, limit=limit)

    def task(self, task_id: str) -> Task:
        return self._api.get(f"/tasks/{segment(task_id)}", Task)

    def find_task(self, short_id: str) -> Task:
        """The task `<job>.<step>.<index>`, where the job may be the start of an id."""
        parts = re.fullmatch(r"([^.]+)(\.[0-9]+\.[0-9]+)", short_id.strip())
        if parts is None:
            raise InputError(
                f"{short_id!r} is not a task id. Write <job>.<step>.<index>, such as 3f9a.0.12; "
                "`sqi tasks JOB` lists them."
            )
        return self.task(self.find_job(parts[1]).id + parts[2])

    def attempts(self, task_id: str) -> list[Attempt]:
        return self._api.get(f"/tasks/{segment(task_id)}/attempts", Attempts).items

    def cancel_task(self, task_id: str) -> None:
        self._api.send("POST", f"/tasks/{segment(task_id)}/cancel")

    def retry_task(self, task_id: str) -> None:
        self._api.send("POST", f"/tasks/{segment(task_id)}/retry")

    def logs(
        self,
        job_or_task_id: str,
        *,
        follow: bool = False,
        on_idle: Callable[[], None] | None = None,
    ) -> Iterator[LogEvent]:
        """The lines of every attempt so far or, with `follow`, until the job or task has ended.

        `on_idle` is called each time that the server has nothing new.
        """
        reader = LogReader(self._api, job_or_task_id, follow=follow)
        interval = PollInterval()
        while True:
            had_changes = False
            for event in reader.poll():
                had_changes = True
                yield event
            if reader.is_done:
                return
            if on_idle and not had_changes:
                on_idle()
            interval.pause(had_changes=had_changes)
