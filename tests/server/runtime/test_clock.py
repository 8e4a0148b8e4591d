"""The real loop and store, while the system's clock is set."""

import asyncio
import time
from contextlib import closing

import pytest

from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.scheduler.explain.steps import explain_step
from sqi.scheduler.state import Policy
from sqi.server.runtime import webhook
from sqi.server.runtime.loop import SchedulerLoop
from sqi.store.migrate import migrate
from sqi.store.outbox import Call
from sqi.store.sqlite import SqliteDatabase
from tests.support.builders import needs, profile, submission

DELAY_S = 600


async def start_loop(database):
    loop = SchedulerLoop(database, Policy(retry_delay_s=DELAY_S))
    await loop.load()
    return loop, asyncio.create_task(loop.run())


async def seconds_until_retry(loop):
    async with loop.reading() as state:
        [reason] = explain_step(state, state.jobs["job"].steps[0], time.time())
        return reason.seconds_left


@pytest.mark.parametrize(
    ("step_s", "is_server_down"), [(-3600, False), (3600, False), (-3600, True)]
)
def test_a_retry_delay_keeps_its_length(tmp_path, monkeypatch, step_s, is_server_down):
    real_time = time.time

    async def scenario(database):
        loop, running = await start_loop(database)
        hello = {"connection": 1, "incarnation": "1", "profile": profile()}
        await loop.ask(events.WorkerConnected(worker_id="a", **hello))
        await loop.ask(submission("job", (1, needs()), now=time.time()))
        async with loop.reading() as state:
            [attempt_id] = state.workers["a"].attempts
        await loop.ask(events.AttemptFinished("a", 1, attempt_id, Outcome.FAILED))
        monkeypatch.setattr(time, "time", lambda: real_time() + step_s)
        if is_server_down:
            running.cancel()
            loop, running = await start_loop(database)
            await loop.ask(events.WorkerConnected(worker_id="a", **hello))
        assert DELAY_S / 2 < await seconds_until_retry(loop) <= DELAY_S
        async with loop.reading() as state:
            assert state.jobs["job"].run_seconds(time.time()) < DELAY_S / 2
        running.cancel()

    with closing(SqliteDatabase(tmp_path / "sqi.db")) as database:
        migrate(database)
        asyncio.run(scenario(database))


def test_a_webhook_call_does_not_wait_for_the_clock_to_catch_up():
    call = webhook._postponed(Call(1, None, failure_count=3, due_at=0.0), now=10_000)
    is_due = [webhook._is_due(call, now) for now in (10_000, 10_007, 10_008, 10_008 - 3600)]
    assert is_due == [False, False, True, True]
