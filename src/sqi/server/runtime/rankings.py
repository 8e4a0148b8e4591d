"""Orders of tasks by duration. That of a large job takes seconds, so its readers share it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import TTLCache

from sqi.model.states import TaskStatus
from sqi.store.durations import Ranking

_MOST_KEPT = 4  # of 8 bytes a task
_REUSE_S = 30.0


class RankingKey(NamedTuple):
    job_id: str
    layout: tuple[int, int]  # the counts of its tasks and its retired ones, which edits change
    status: TaskStatus | None
    descending: bool


class Rankings:
    def __init__(self) -> None:
        self._kept: TTLCache[RankingKey, Ranking] = TTLCache(_MOST_KEPT, _REUSE_S)
        self._turns: WeakValueDictionary[RankingKey, asyncio.Lock] = WeakValueDictionary()

    async def get(
        self, key: RankingKey, rank: Callable[[], Awaitable[Ranking]], *, keep_above: int
    ) -> Ranking:
        """One with at most `keep_above` timed tasks is cheap enough to be always fresh."""
        async with self._turns.setdefault(key, asyncio.Lock()):
            if (ranking := self._kept.get(key)) is None:
                ranking = await rank()
                if len(ranking.timed) > keep_above:
                    self._kept[key] = ranking
            return ranking
