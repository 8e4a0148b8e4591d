"""Builds the parts of one term and connects them. The service layer works on the result."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqi.errors import NotFoundError
from sqi.model.task_space import MAX_TASKS_PER_ATTEMPT
from sqi.scheduler.entities import Job
from sqi.scheduler.state import SchedulerState
from sqi.server.config import ServerConfig
from sqi.server.runtime.contents import StepContents
from sqi.server.runtime.feed import Feed
from sqi.server.runtime.loop import SchedulerLoop
from sqi.server.runtime.metrics import Metrics
from sqi.server.runtime.webhook import Webhook
from sqi.server.security.auth import Tokens
from sqi.server.workers.links import Links
from sqi.server.workers.log_intake import LogIntake
from sqi.server.workers.logs import LOG_FOLDER, LogFiles
from sqi.store.database import Database
from sqi.store.load import load_jobs
from sqi.store.queries import AttemptRecord, list_task_attempts

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Backend:
    def __init__(self, config: ServerConfig, database: Database) -> None:
        self.config = config
        self.loop = SchedulerLoop(database, config.policy)
        self.contents = StepContents(database)
        self.tokens = Tokens(database)
        self.links = Links(config, self.loop, self.contents.get, self.tokens)
        self.logs = LogFiles(config.log_dir or config.data_dir / LOG_FOLDER)
        self.feed = Feed(database)
        self.log_intake = LogIntake(self.logs, self.links, self.feed.note_log)
        self.webhook = Webhook(config, database)
        self.metrics = Metrics(self.loop, self.feed, self.webhook)
        self.loop.listeners += [
            self.contents,
            self.links,
            self.log_intake,
            self.feed,
            self.webhook,
            self.metrics,
        ]
        self.summaries: dict[object, tuple[float, Any]] = {}  # each with the time when it is stale
        self._database = database

    async def query(
        self,
        read: Callable[Concatenate[Database, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        return await asyncio.to_thread(read, self._database, *args, **kwargs)

    async def task_attempts(
        self, job_id: str, step_order: int, task_indices: Collection[int]
    ) -> dict[int, list[AttemptRecord]]:
        space = (await self.contents.get(job_id, step_order)).tasks
        reach = MAX_TASKS_PER_ATTEMPT if space.chunking else 1
        return await self.query(list_task_attempts, job_id, step_order, task_indices, reach)

    async def view_jobs(
        self, job_ids: Sequence[str], view: Callable[[SchedulerState, Job], Result]
    ) -> list[Result]:
        """View jobs as committed: from memory while they are active, else from the database."""
        async with self.loop.reading() as state:
            views = {key: view(state, state.jobs[key]) for key in job_ids if key in state.jobs}
        if ended := [job_id for job_id in job_ids if job_id not in views]:
            stored = await self.query(load_jobs, ended)
            async with self.loop.reading() as state:
                views |= {job.id: view(state, state.jobs.get(job.id, job)) for job in stored}
        return [views[job_id] for job_id in job_ids if job_id in views]

    async def view_job(self, job_id: str, view: Callable[[SchedulerState, Job], Result]) -> Result:
        views = await self.view_jobs([job_id], view)
        if not views:
            raise NotFoundError(f"there is no job {job_id!r}")
        return views[0]
