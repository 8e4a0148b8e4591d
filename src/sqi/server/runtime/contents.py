"""The plans and task spaces of the steps in use. They never change, so they cache well."""

import asyncio

from cachetools import LRUCache

from sqi.errors import NotFoundError
from sqi.scheduler.effects import JobContent, StepContent
from sqi.store.database import Database
from sqi.store.load import load_step_content

_CACHED_STEPS = 2048


class StepContents:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: LRUCache[tuple[str, int], StepContent] = LRUCache(_CACHED_STEPS)

    def remember(self, job_id: str, content: JobContent) -> None:
        for step_order, step_content in enumerate(content.steps):
            self._cache[job_id, step_order] = step_content

    async def get(self, job_id: str, step_order: int) -> StepContent:
        content = self._cache.get((job_id, step_order))
        if content is None:
            content = await asyncio.to_thread(load_step_content, self._database, job_id, step_order)
            if content is None:
                raise NotFoundError(f"there is no job {job_id!r}")
            self._cache[job_id, step_order] = content
        return content
