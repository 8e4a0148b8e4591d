"""Builds the parts of one term and connects them. The service layer works on the result."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqi.errors import NotFoundError
from sqi.model.task_space import MAX_TASKS_PER_ATTEMPT
from sqi.scheduler.entities import Job
from sqi.scheduler.state import SchedulerState
from sqi.server.config import ServerConfig
from sqi.server.files.collector import Collector
from sqi.server.files.store import FileStore
from sqi.server.runtime.contents import StepContents
from sqi.server.runtime.feed import Feed
from sqi.server.runtime.large_work import in_thread, is_large
from sqi.server.runtime.loop import SchedulerLoop
from sqi.server.runtime.metrics import Metrics
from sqi.server.runtime.notifications.notifier import Notifier
from sqi.server.runtime.rankings import Rankings
from sqi.server.runtime.requesters import require_client
from sqi.server.runtime.webhook import Webhook
from sqi.server.security.auth import Tokens
from sqi.server.workers.links import Links
from sqi.server.workers.log_intake import LogIntake
from sqi.server.workers.logs import LOG_FOLDER, LogFiles
from sqi.store.database import Database
from sqi.store.load import load_jobs
from sqi.store.queries import AttemptRecord, list_task_attempts

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")

_SLICE_S = 0.01
_FEWEST_JOBS_LOADED, _MOST_JOBS_LOADED = 10, 50  # at a time; few while they are large


class Backend:
    def __init__(self, config: ServerConfig, database: Database, own_url: str = "") -> None:
        self.config = config
        self.loop = SchedulerLoop(database, config.policy)
        self.contents = StepContents(database)
        self.tokens = Tokens(database)
        self.links = Links(config, self.loop, self.contents.get, self.task_attempts, self.tokens)
        self.logs = LogFiles(config.log_dir or config.data_dir / LOG_FOLDER)
        self.files = FileStore(config, database)
        self.collector = Collector(self.files, config.data_dir)
        self.feed = Feed(database)
        self.log_intake = LogIntake(self.logs, self.links, self.feed.note_log)
        self.webhook = Webhook(config, database)
        self.notifier = Notifier(config, database, own_url)
        self.metrics = Metrics(self.loop, self.feed, self.webhook, self.notifier)
        self.loop.listeners += [
            self.contents,
            self.links,
            self.log_intake,
            self.feed,
            self.webhook,
            self.notifier,
            self.metrics,
        ]
        self.summaries: dict[object, tuple[float, Any]] = {}  # each with the time when it is stale
        self.rankings = Rankings()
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
        reach = MAX_TASKS_PER_ATTEMPT if space.is_adaptive else 1
        return await self.query(list_task_attempts, job_id, step_order, task_indices, reach)

    async def view_farm(self, view: Callable[[SchedulerState], Result]) -> Result:
        """For a sum over all jobs, which may take long."""
        async with self.loop.reading() as state:
            return await in_thread(partial(view, state))

    async def view_each(
        self, items: Iterable[Item], view: Callable[[SchedulerState, Item], Result]
    ) -> list[Result]:
        """In slices of time, between which the farm goes on and ClientLeftError may be raised."""

        async def view_one(state: SchedulerState, item: Item) -> Result:
            return view(state, item)

        return await self._in_slices(items, view_one)

    async def view_jobs(
        self,
        job_ids: Sequence[str],
        view: Callable[[SchedulerState, Job], Result],
        *,
        with_spaces: bool = False,
    ) -> list[Result]:
        """View jobs as committed: from memory while they are active, else from the database.

        Several are viewed in slices, as in `view_each`. The view of a large job runs in a thread.
        What a view returns must not hold the job itself. The steps of an ended job have their
        `space` only if that is asked for.
        """
        views: dict[str, Result] = {}
        stored: dict[str, Job] = {}

        async def add_view(state: SchedulerState, job_id: str) -> None:
            if job := state.jobs.get(job_id) or stored.get(job_id):
                work = partial(view, state, job)
                views[job_id] = await in_thread(work) if is_large(job) else work()

        await self._in_slices(job_ids, add_view)
        ended, count = [job_id for job_id in job_ids if job_id not in views], _FEWEST_JOBS_LOADED
        while ended:
            jobs = await self.query(load_jobs, ended[:count], with_spaces=with_spaces)
            stored = {job.id: job for job in jobs}
            await self._in_slices(stored, add_view)
            del ended[:count]
            count = (
                _FEWEST_JOBS_LOADED if any(map(is_large, stored.values())) else _MOST_JOBS_LOADED
            )
            for job in stored.values():
                job.steps = []  # frees it now; as a cycle it would lengthen the collector's pauses
        return [views[job_id] for job_id in job_ids if job_id in views]

    async def view_job(self, job_id: str, view: Callable[[SchedulerState, Job], Result]) -> Result:
        views = await self.view_jobs([job_id], view, with_spaces=True)
        if not views:
            raise NotFoundError(f"there is no job {job_id!r}")
        return views[0]

    async def _in_slices(
        self, items: Iterable[Item], view: Callable[[SchedulerState, Item], Awaitable[Result]]
    ) -> list[Result]:
        rest = deque(items)
        views: list[Result] = []
        while rest:
            if views:
                await asyncio.sleep(0)
                await require_client()
            async with self.loop.reading() as state:
                deadline_s = time.perf_counter() + _SLICE_S
                views.append(await view(state, rest.popleft()))
                while rest and time.perf_counter() < deadline_s:
                    views.append(await view(state, rest.popleft()))
        return views
