"""Sharing the order by duration of a large job."""

import asyncio
from array import array

import pytest

from sqi.server.runtime.rankings import RankingKey, Rankings
from sqi.store.durations import Ranking


@pytest.mark.parametrize(("keep_above", "sort_count"), [(2, 2), (3, 6)])
def test_readers_of_large_jobs_share_one_sort_for_each(keep_above, sort_count):
    sorts = []

    async def rank():
        sorts.append(None)
        await asyncio.sleep(0)
        return Ranking(array("q", [2, 0, 1]), {})

    async def read_all():
        rankings = Rankings()
        keys = [RankingKey(job_id, (3, 0), None, True) for job_id in "ababab"]
        await asyncio.gather(*(rankings.get(it, rank, keep_above=keep_above) for it in keys))

    asyncio.run(read_all())
    assert len(sorts) == sort_count
