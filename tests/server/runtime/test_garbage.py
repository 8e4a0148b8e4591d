"""Old cycles are freed once memory has grown, and not because many objects came and went."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

from sqi.server.runtime import garbage
from sqi.server.runtime.garbage import count_objects


class Cycle:
    def __init__(self):
        self.itself = self


def test_all_objects_are_gone_through_only_when_memory_has_grown(monkeypatch):
    monkeypatch.setattr(garbage, "_CHECK_S", 0)
    monkeypatch.setattr(garbage, "_BLOCKS_PER_OBJECT", 0)

    async def play():
        cycle = Cycle()
        gc.collect()  # which makes it old
        collecting, cycle = asyncio.create_task(garbage.collect_garbage()), weakref.ref(cycle)
        for _ in range(30):
            await asyncio.sleep(0)
            assert [[] for _ in range(50_000)]
        assert cycle()
        kept = [object() for _ in range(200_000)]
        for _ in range(30):
            await asyncio.sleep(0)
        assert kept
        assert not cycle()
        collecting.cancel()

    thresholds = gc.get_threshold()
    asyncio.run(play())
    assert gc.get_threshold() == thresholds


def test_counting_objects_breaks_no_tuple_that_another_thread_is_building():
    is_done = threading.Event()

    def build():
        while not is_done.is_set():
            tuple(it for it in range(5000))

    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(build)
        counts = [count_objects() for _ in range(30)]
        is_done.set()
    building.result()
    assert min(counts) > 0
