"""Long work on the state leaves the event loop free, and keeps the state locked."""

import asyncio
import threading
from contextlib import asynccontextmanager, closing

import pytest

from sqi.model.matching.requirements import Requirements
from sqi.server.config import ServerConfig
from sqi.server.runtime import backend as backends
from sqi.server.runtime.requesters import ClientLeftError, Requester, requester
from sqi.store.migrate import migrate
from sqi.store.sqlite import SqliteDatabase
from tests.support.builders import submission
from tests.support.farm import TIMEOUT_S


@asynccontextmanager
async def backend_in(folder):
    with closing(SqliteDatabase(folder / "sqi.db")) as database:
        migrate(database)
        backend = backends.Backend(ServerConfig(data_dir=folder), database)
        await backend.loop.load()
        yield backend


def test_a_large_job_is_viewed_off_the_loop_and_keeps_the_lock_even_if_canceled(tmp_path):
    has_begun, may_end, order = threading.Event(), threading.Event(), []

    def view(_state, _job):
        has_begun.set()
        order.append(may_end.wait(TIMEOUT_S) and "viewed")

    async def play():
        async with backend_in(tmp_path) as backend:
            async with backend.loop.reading() as state:
                state.jobs["large"] = submission("large", *[(1, Requirements())] * 200).job
            viewing = asyncio.create_task(backend.view_job("large", view))
            await asyncio.to_thread(has_begun.wait, TIMEOUT_S)
            viewing.cancel()
            following = asyncio.create_task(
                backend.view_each(["next"], lambda _, it: order.append(it))
            )
            for _ in range(10):
                await asyncio.sleep(0)
            may_end.set()
            await following

    asyncio.run(play())
    assert order == ["viewed", "next"]


def test_others_get_the_state_between_slices_and_the_rest_ends_with_its_client(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(backends, "_SLICE_S", 0)
    seen = []

    async def has_left():
        return "long 2" in seen

    async def play():
        async with backend_in(tmp_path) as backend:
            other = asyncio.create_task(backend.view_each(["short"], lambda _, it: seen.append(it)))
            requester.set(Requester("token", has_left))
            with pytest.raises(ClientLeftError):
                await backend.view_each(range(1, 9), lambda _, it: seen.append(f"long {it}"))
            await other

    asyncio.run(play())
    assert seen == ["long 1", "short", "long 2"]
