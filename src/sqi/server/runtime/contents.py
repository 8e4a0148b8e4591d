"""The plans and task spaces of the steps in use. Only edits change them, so they cache well."""

import asyncio

from cachetools import LRUCache

from sqi.errors import NotFoundError
from sqi.scheduler.effects import Effect, InsertJob, ReviseJob, SaveSpace
from sqi.scheduler.entities import StepContent
from sqi.server.runtime.loop import Listener
from sqi.store.database import Database
from sqi.store.load import load_step_content

_CACHED_STEPS = 2048


class StepContents(Listener):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: LRUCache[tuple[str, int], StepContent] = LRUCache(_CACHED_STEPS)
        self._loads: dict[tuple[str, int], object] = {}  # under way; an edit outdates them

    async def committed(self, effects: list[Effect]) -> None:
        for effect in effects:
            if type(effect) is InsertJob:
                for step_order, content in enumerate(effect.content.steps):
                    self._cache[effect.job.id, step_order] = content
            elif type(effect) is ReviseJob:
                for step_order in effect.steps:
                    self._forget(effect.job.id, step_order)
            elif type(effect) is SaveSpace:
                self._forget(effect.step.job.id, effect.step.order)

    def state_discarded(self) -> None:
        """An edit whose commit reported failure may have reached the disk."""
        self._cache.clear()
        self._loads.clear()

    async def get(self, job_id: str, step_order: int) -> StepContent:
        key = job_id, step_order
        while (content := self._cache.get(key)) is None:
            load = self._loads.setdefault(key, object())
            try:
                content = await asyncio.to_thread(load_step_content, self._database, *key)
            finally:
                if is_current := self._loads.get(key) is load:
                    del self._loads[key]
            if content is None:
                raise NotFoundError(f"there is no job {job_id!r}")
            if is_current:
                self._cache[key] = content
        return content

    def _forget(self, job_id: str, step_order: int) -> None:
        self._cache.pop((job_id, step_order), None)
        self._loads.pop((job_id, step_order), None)
