"""The plans and task spaces of the steps in use. They never change, so they cache well."""

import asyncio

from cachetools import LRUCache

from sqi.errors import NotFoundError
from sqi.scheduler.effects import Effect, InsertJob
from sqi.scheduler.entities import StepContent
from sqi.server.runtime.loop import Listener
from sqi.store.database import Database
from sqi.store.load import load_step_content

_CACHED_STEPS = 2048


class StepContents(Listener):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: LRUCache[tuple[str, int], StepContent] = LRUCache(_CACHED_STEPS)

    async def committed(self, effects: list[Effect]) -> None:
        for effect in effects:
            if type(effect) is InsertJob:
                for step_order, content in enumerate(effect.content.steps):
                    self._cache[effect.job.id, step_order] = content

    async def get(self, job_id: str, step_order: int) -> StepContent:
        content = self._cache.get((job_id, step_order))
        if content is None:
            content = await asyncio.to_thread(load_step_content, self._database, job_id, step_order)
            if content is None:
                raise NotFoundError(f"there is no job {job_id!r}")
            self._cache[job_id, step_order] = content
        return content
