"""What the feed keeps of the scheduler's effects, and the bounds on it and on the webhook."""

import asyncio
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from sqi.errors import InputError
from sqi.model.frames.frame_links import FrameLink
from sqi.scheduler import effects, events
from sqi.server.config import ServerConfig, load_server_config
from sqi.server.runtime import feed, webhook
from sqi.server.service.subscriptions import Subscription, TooSlowError
from sqi.store import outbox
from sqi.store.commit import commit
from sqi.store.migrate import migrate
from sqi.store.sqlite import SqliteDatabase
from tests.support.builders import Bench, needs
from tests.support.frame_bench import FrameBench
from tests.support.listed_frames import frame_space


@pytest.fixture
def database(tmp_path):
    with closing(SqliteDatabase(tmp_path / "sqi.db")) as database:
        migrate(database)
        yield database


class Watched(Bench):
    def __init__(self, database):
        super().__init__()
        self.feed = feed.Feed(database)
        asyncio.run(self.feed.reserve_seqs())

    def do(self, event=None):
        super().do(event)
        asyncio.run(self.feed.committed(self.effects))

    def follow(self, subject, since_seq):
        subscription = Subscription(SimpleNamespace(feed=self.feed), subject, asyncio.Event())
        subscription.resume_after(since_seq)
        return subscription

    def updates(self, job_id):
        channel = self.feed.watch(feed.tasks_subject(job_id), asyncio.Event())
        return [(it.step_order, it.task_index, it.status) for _, _, it in channel.entries]


def test_a_million_tasks_move_in_one_push(database):
    bench = Watched(database)
    bench.submit("big", (1_000_000, needs()))
    bench.do(events.JobCanceled("big"))
    assert bench.updates("big") == [(0, None, "ready"), (0, None, "canceled")]


def test_tasks_that_move_without_an_attempt_are_told(database):
    bench = Watched(database)
    bench.submit("job", (1, needs()), (1, needs("absent"), 0))
    bench.join("worker")
    bench.finish(bench.started[0])
    bench.do(events.TaskCanceled("job", 1, 0))
    assert bench.updates("job") == [
        (0, 0, "ready"),
        (0, 0, "assigned"),
        (0, 0, "succeeded"),
        (1, 0, "ready"),
        (1, 0, "canceled"),
    ]


def test_tasks_that_move_together_are_counted_by_their_own_status(database):
    def counts():
        watched = Watched(database)
        asyncio.run(watched.feed.committed(bench.effects))
        channel = watched.feed.watch(feed.tasks_subject("job"), asyncio.Event())
        return {(it.step_order, it.status): it.task_count for _, _, it in channel.entries}

    bench, frames = FrameBench(database, worker_count=0), frame_space(range(1, 1001))
    bench.start("job", frames, (frames, FrameLink(0)))
    bench.do(events.FramesSkipped("job", "1-300"))
    assert counts() == {(0, "succeeded"): 300, (1, "ready"): 300, (1, "pending"): 700}
    bench.edit("job", *[frame_space(range(1, 601), range(2001, 2501))] * 2)
    assert counts() == {
        (0, "canceled"): 400,
        (0, "ready"): 500,
        (1, "canceled"): 400,
        (1, "pending"): 500,
    }


def test_seqs_rise_on_a_server_whose_clock_is_behind(database, monkeypatch):
    first = Watched(database)
    first.submit("job", (1, needs()))
    monkeypatch.setattr(time, "time_ns", lambda: 1)
    assert Watched(database).feed.last_seq > first.feed.last_seq


def test_idle_subjects_are_forgotten_and_say_so(database, monkeypatch):
    monkeypatch.setattr(feed, "MAX_IDLE_SUBJECTS", 2)
    bench = Watched(database)
    start = bench.feed.last_seq
    for name in "abc":
        bench.submit(name, (1, needs()))
    missed = [bench.follow(feed.tasks_subject(name), start).has_missed for name in "abc"]
    assert missed == [True, False, False]
    bench.do(events.JobCanceled("a"))
    assert bench.updates("a") == [(0, 0, "canceled")]


def test_a_reader_that_the_buffer_overtakes_is_too_slow(database, monkeypatch):
    monkeypatch.setattr(feed, "KEPT_PER_SUBJECT", 2)
    bench = Watched(database)
    start = bench.feed.last_seq
    behind = bench.follow("jobs", start)
    for name in "abcde":
        bench.submit(name, (1, needs()))
    with pytest.raises(TooSlowError):
        asyncio.run(behind.next_pushes())
    resumed = bench.follow("jobs", start)
    assert resumed.has_missed
    assert [it["job_id"] for _, it in asyncio.run(resumed.next_pushes())] == ["d", "e"]


@pytest.mark.parametrize("has_webhook", [False, True])
def test_the_outbox_keeps_the_newest_calls(database, monkeypatch, has_webhook):
    monkeypatch.setattr(webhook, "MAX_OWED_CALLS", 2)
    bench = Bench(has_webhook=has_webhook)
    for name in "abc":
        bench.submit(name, (1, needs()))
        bench.do(events.JobCanceled(name))
        commit(database, bench.sent(effects.QueueWebhook))
    asyncio.run(webhook.Webhook(ServerConfig(), database)._make_due_calls(client=None))
    calls, _ = outbox.next_calls(database, 10)
    assert [call.event.job_id for call in calls] == (["b", "c"] if has_webhook else [])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("webhook_url: ftp://hush", "write it like https://"),
        ("webhook_url: http://hush:99999", "write it like https://"),
        ("webhook_url: http://hush", "without webhook_secret"),
        ("webhook_secret: [hush]", "put it in quotes"),
    ],
)
def test_bad_webhook_settings_are_explained_but_not_quoted(tmp_path, text, advice):
    (tmp_path / "server.yaml").write_text(text)
    with pytest.raises(InputError, match=advice) as error:
        load_server_config(tmp_path / "server.yaml", {})
    assert "hush" not in str(error.value)
