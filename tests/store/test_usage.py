"""The usage totals, from the scheduler's events to a report."""

import random
from contextlib import closing
from itertools import combinations

import pytest
import sqlalchemy as sa
from alembic import command

from sqi.errors import BadRequestError
from sqi.model.attempt_usage import AttemptUsage
from sqi.model.catalog import FarmRecord
from sqi.model.states import Outcome
from sqi.model.usage.entries import UsageEntry, UsageNames
from sqi.model.usage.query import KEYS, parse_query
from sqi.scheduler import effects, events, machine
from sqi.scheduler.lifecycle.clock import follow_clock_step
from sqi.scheduler.lifecycle.held_attempts import held_on
from sqi.scheduler.state import SchedulerState
from sqi.server.service.usage import make_report
from sqi.store import migrate as migrations
from sqi.store.commit import commit
from sqi.store.load import load_state
from sqi.store.postgres import PostgresDatabase
from sqi.store.schema import usage_totals
from sqi.store.sqlite import SqliteDatabase
from sqi.store.usage import roll_up, sums
from tests.support.builders import Bench, change, needs, profile
from tests.support.time_zones import KATHMANDU, at, time_zone

DAY_S = 86400


class UsageBench(Bench):
    def __init__(self, database):
        super().__init__(retry_delay_s=0)
        self.database, self.now = database, at("2027-03-10 12:00")

    def do(self, event=None):
        answer = super().do(event)
        commit(self.database, [it for it in self.effects if isinstance(it, effects.Change)])
        return answer

    def end(self, attempt, after_s, outcome=Outcome.SUCCEEDED, cpu_s=None, run_s=None):
        self.now += after_s
        usage = cpu_s and AttemptUsage(
            run_seconds=run_s or after_s, cpu_seconds=cpu_s, peak_memory_mb=1
        )
        link = attempt.worker_id, self.state.workers[attempt.worker_id].connection
        self.do(events.AttemptFinished(*link, attempt.id, outcome, 0, "", usage=usage))

    def crash(self):
        stored = load_state(self.database)
        self.state = SchedulerState(self.state.policy, "later", catalog=stored.catalog)
        machine.restore(self.state, stored.workers, stored.jobs, self.now)

    def report(self, by="", since="all", until=""):
        return make_report(self.database, parse_query([by], since, until, self.now))

    def count(self, names, started_at, ended_at):
        """One core, half of it used."""
        seconds = ended_at - started_at
        entry = UsageEntry(
            names=UsageNames(*names),
            started_at=started_at,
            ended_at=ended_at,
            reserved_core_seconds=seconds,
            cpu_seconds=seconds / 2,
            gpu_seconds=0,
            is_failure=False,
        )
        return effects.CountUsage(entry)

    def row_count(self):
        with self.database.reading() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(usage_totals))


@pytest.fixture(autouse=True)
def _far_from_utc():
    with time_zone(KATHMANDU):
        yield


@pytest.fixture
def bench(database):
    return UsageBench(database)


@pytest.fixture
def quick_bench(sqlite_database):
    """For the scheduler's part, which is the same on any database."""
    return UsageBench(sqlite_database)


def assert_has(row, **figures):
    assert {name: getattr(row, name) for name in figures} == pytest.approx(figures, abs=0.05)


def test_figures_outlive_the_job_the_queue_and_the_worker(bench):
    bench.define_farm("east")
    bench.define_queue("comp", "east-id")
    bench.join("node", vram_mb=[8000, 8000])
    fields = {"project": "Étoile", "owner": "ann", "farm_id": "east-id", "queue_id": "comp"}
    job = bench.submit("job", (1, needs()), **fields)
    bench.end(bench.running()[0], 100, Outcome.FAILED, cpu_s=50)
    bench.end(bench.running()[0], 300, cpu_s=750)
    bench.ask(job, events.JobDeleted("job"))
    bench.drop("node")
    bench.do(events.WorkerDeleted("node"))
    bench.do(events.RecordDeleted(FarmRecord, "east-id"))
    [row] = bench.report(",".join(KEYS)).items
    names = row.project, row.owner, row.queue, row.worker, row.day
    assert names == ("Étoile", "ann", "east/comp", "node", "2027-03-10")
    assert_has(row, cpu_seconds=800, reserved_core_seconds=1600, lost_core_seconds=400)
    assert_has(row, gpu_seconds=800, unmeasured_core_seconds=0, attempts=2, failed_attempts=1)
    assert (row.used_share, row.lost_share) == (0.5, 0.25)


def test_unmeasured_use_is_unknown_and_does_not_lower_the_used_share(quick_bench):
    bench = quick_bench
    bench.join("old")
    bench.join("new")
    bench.submit("job", (2, needs()))
    bench.end(bench.running("old")[0], 100)
    bench.end(bench.running("new")[0], 0, cpu_s=400, run_s=100)
    report = bench.report("worker")
    old = next(it for it in report.items if it.worker == "old")
    assert (old.cpu_seconds, old.used_share) == (None, None)
    assert_has(report.total, cpu_seconds=400, unmeasured_core_seconds=400, used_share=1)


def test_time_in_which_a_report_could_not_be_delivered_is_not_charged(quick_bench):
    bench = quick_bench
    bench.join("node")
    bench.submit("job", (1, needs()))
    bench.end(bench.running()[0], DAY_S, cpu_s=10, run_s=10)
    [row] = bench.report("day").items
    assert (row.day, row.reserved_core_seconds) == ("2027-03-10", 40)


def test_attempt_over_midnight_is_shared_out_and_counted_on_its_last_day(quick_bench):
    bench = quick_bench
    bench.now = at("2027-03-10 23:00")
    bench.join("node", cpu_count=1)
    bench.submit("job", (1, needs()))
    bench.end(bench.running()[0], 4 * 3600, cpu_s=400)
    first, second = bench.report("day").items
    assert_has(first, reserved_core_seconds=3600, cpu_seconds=100, attempts=0)
    assert_has(second, reserved_core_seconds=3 * 3600, cpu_seconds=300, attempts=1)


def test_lost_attempt_that_is_resumed_counts_once_whatever_happened_meanwhile(bench):
    bench.join("node")
    bench.submit("job", (1, needs()), project="before")
    [attempt] = bench.running()
    bench.now += 100
    bench.do(events.WorkerLost("node"))
    assert_has(bench.report().total, lost_core_seconds=400, failed_attempts=1)
    bench.do(change("job", project="after"))
    bench.now += 3 * DAY_S
    follow_clock_step(bench.state, 3 * DAY_S)
    bench.do()
    assert sum(roll_up.roll_up_usage(bench.database, bench.now))
    bench.crash()
    bench.join("node", holding=[attempt])
    assert bench.report().items == []
    bench.end(attempt, 50, cpu_s=300, run_s=150)
    [row] = bench.report("project,day").items
    assert row.project == "after"
    assert_has(row, reserved_core_seconds=600, lost_core_seconds=0, attempts=1, failed_attempts=0)


def test_repeated_result_counts_once(quick_bench):
    bench = quick_bench
    bench.join("node")
    bench.submit("job", (1, needs()))
    [attempt] = bench.running()
    bench.end(attempt, 10, cpu_s=5)
    bench.crash()
    bench.join("node", holding=[attempt])
    bench.end(attempt, 10, cpu_s=5)
    assert_has(bench.report().total, cpu_seconds=5, attempts=1)


@pytest.mark.parametrize("crashes", [False, True])
def test_job_that_is_deleted_while_it_runs_is_counted(quick_bench, crashes):
    bench = quick_bench
    bench.join("node")
    bench.submit("job", (1, needs()))
    [attempt] = bench.running()
    bench.now += 100
    bench.do(events.JobDeleted("job"))
    if crashes:
        bench.crash()
        bench.join("node", holding=[attempt])
    bench.end(attempt, 10, Outcome.CANCELED, cpu_s=200, run_s=110)
    total = bench.report().total
    assert_has(total, reserved_core_seconds=400 if crashes else 440, attempts=1, lost_share=0)
    assert total.cpu_seconds == (None if crashes else 200)


def test_attempt_that_never_reached_its_worker_counts_nothing(quick_bench):
    bench = quick_bench
    bench.join("node")
    bench.submit("job", (1, needs()))
    bench.now += 30
    bench.join("node")
    assert bench.started[0].outcome == Outcome.RETURNED
    assert bench.report().items == []


def test_held_attempt_counts_only_if_it_starts(quick_bench):
    bench = quick_bench
    hello = {"connection": 1, "incarnation": "first", "profile": profile(), "attempt_ids": ()}
    bench.do(events.WorkerConnected(worker_id="node", holds_next_attempts=True, **hello))
    bench.submit("job", (20, needs()))
    for _ in range(2):  # the second has a third behind it
        bench.end(bench.running()[0], 1, cpu_s=2)
    [third] = bench.running()
    assert held_on(bench.state.workers["node"])
    bench.do(events.JobDeleted("job"))
    bench.end(third, 1, Outcome.CANCELED, cpu_s=2)
    assert_has(bench.report().total, reserved_core_seconds=12, cpu_seconds=6, attempts=3)


def test_tasks_that_share_a_worker_share_its_cores_and_its_gpu(quick_bench):
    bench = quick_bench
    bench.join("node", vram_mb=[8000])
    bench.submit("job", (3, needs()), tasks_per_worker="3")
    bench.now += 90
    for attempt in bench.running():
        bench.end(attempt, 0, cpu_s=1, run_s=90)
    assert_has(bench.report().total, reserved_core_seconds=360, gpu_seconds=90, attempts=3)


def test_longest_names_and_largest_figures_are_stored(bench):
    name = "".join(map(chr, random.Random(1).sample(range(0x20000, 0x2A000), 1024)))
    hello = {"connection": 1, "incarnation": "first", "profile": profile(name=name)}
    bench.do(events.WorkerConnected(worker_id="node", attempt_ids=(), **hello))
    bench.submit("job", (1, needs()), project=name[:200], owner="a\0b")
    bench.end(bench.running()[0], 1, cpu_s=1e12, run_s=1e12)
    [row] = bench.report("project,owner,worker").items
    assert (row.project, row.owner, row.worker) == (name[:200], "a\ufffdb", name)
    assert bench.row_count() == 1


def test_reports_give_what_ran_in_their_time_before_and_after_a_roll_up(bench, monkeypatch):
    monkeypatch.setattr(roll_up, "_ROWS_AT_ONCE", 100)
    bench.now = at("2027-03-10 14:37:20")
    dice = random.Random(1)
    changes = []
    for _ in range(60):
        end = bench.now - dice.choice([3600, DAY_S, 5 * DAY_S]) * dice.random()
        names = dice.choice(["a", None]), dice.choice("bc"), "default", dice.choice("xy")
        changes.append(bench.count(names, end - dice.choice([60, 4000, 40 * 3600]), end))
    commit(bench.database, changes)

    def check_reports():
        times = [("10m", ""), ("2h", "1h"), ("9h", ""), ("2d", "2h"), ("3d", "yesterday")]
        for since, until in times:
            query = parse_query([], since, until, bench.now)
            expected_s = sum(
                max(0, min(it.ended_at, query.until or bench.now) - max(it.started_at, query.since))
                for it in (each.entry for each in changes)
            )
            assert_has(bench.report("day", since, until).total, reserved_core_seconds=expected_s)
        return [bench.report(",".join(keys)) for keys in [*combinations(KEYS, 2), KEYS]]

    before, row_count = check_reports(), bench.row_count()
    list(roll_up.roll_up_usage(bench.database, bench.now))
    assert check_reports() == before
    assert bench.row_count() < row_count
    list(roll_up.roll_up_usage(bench.database, bench.now + 3 * DAY_S))
    assert bench.report(",".join(KEYS)) == before[-1]
    assert bench.row_count() <= 3 * len(before[-1].items)


def test_ever_new_workers_cost_only_the_oldest_days_their_names(bench, monkeypatch):
    monkeypatch.setattr(roll_up, "MOST_ROWS_WITH_WORKERS", 45)
    for days_ago in range(3, 13):
        start = bench.now - days_ago * DAY_S
        names = [(project, "ann", "q", f"{days_ago}-{n}") for n in range(10) for project in "ab"]
        commit(bench.database, [bench.count(it, start, start + 10) for it in names])
    for _ in roll_up.roll_up_usage(bench.database, bench.now):
        for by in ("project", "worker", "project,worker"):
            assert bench.report(by).total.reserved_core_seconds == 2000, "also between the steps"
    assert bench.row_count() == 40 + 40 + 20
    by_worker = bench.report("worker").items
    assert (by_worker[0].worker, by_worker[0].attempts, len(by_worker)) == (None, 120, 41)
    unnamed = [it for it in bench.report("project,worker").items if it.worker is None]
    assert [(it.project, it.attempts) for it in unnamed] == [("a", 80), ("b", 80)]


def test_report_with_too_many_rows_is_refused(quick_bench, monkeypatch):
    bench = quick_bench
    monkeypatch.setattr(sums, "MOST_ROWS", 2)
    commit(bench.database, [bench.count("poq" + it, bench.now - 9, bench.now) for it in "xyz"])
    with pytest.raises(BadRequestError, match="more than 2 rows; group it by fewer keys"):
        bench.report("worker")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.process)])
def empty_database(request, tmp_path):
    if request.param == "sqlite":
        database = SqliteDatabase(tmp_path / "earlier.db")
    else:
        database = PostgresDatabase(request.getfixturevalue("postgres").create_database(), 60)
    with closing(database):
        yield database


def copy_in_format_0003(source, target):
    """The same farm, as the last release would have stored it."""
    config, tables = migrations._alembic_config(), sa.MetaData()
    with source.reading() as reader, target.writing() as writer:
        config.attributes["connection"] = writer
        command.upgrade(config, "0003")
        tables.reflect(writer)
        left_out = ("alembic_version", "history")  # PostgreSQL would number the history anew
        for table in (it for it in tables.sorted_tables if it.name not in left_out):
            if rows := [dict(it) for it in reader.execute(table.select()).mappings()]:
                writer.execute(table.insert(), rows)


def test_upgrade_counts_what_stored_attempts_reserved(quick_bench, empty_database):
    bench = quick_bench
    bench.now = at("2026-03-10 23:59")
    bench.define_farm("east")
    bench.define_queue("comp", "east-id")
    bench.join("node", vram_mb=[8000])
    bench.submit("job", (2, needs()), project="film", farm_id="east-id", queue_id="comp")
    bench.now += 30
    bench.join("node")  # the first attempt never reached it
    bench.end(bench.running()[0], 100, Outcome.FAILED)
    bench.end(bench.running()[0], 200)
    [lost] = bench.running()
    bench.now += 50
    bench.do(events.WorkerLost("node"))
    expected = bench.report(",".join(KEYS))
    assert_has(expected.total, reserved_core_seconds=1400, lost_core_seconds=600, attempts=3)

    copy_in_format_0003(bench.database, empty_database)
    migrations.migrate(empty_database)
    bench.database = empty_database
    assert bench.report(",".join(KEYS)) == expected
    bench.crash()
    bench.join("node", holding=[lost], vram_mb=[8000])
    bench.end(lost, 10)
    assert_has(bench.report().total, reserved_core_seconds=1440, lost_core_seconds=400, attempts=3)
