"""The server's cost for each assignment, as simulated workers and waiting jobs multiply."""

import re
import statistics
import time
from contextlib import contextmanager

from benchmarks import history, plot
from benchmarks.rig import (
    RUN_COUNT,
    Row,
    command_job,
    cpu_seconds,
    peak_memory_mb,
    temporary_farm,
    xargs_rate,
)
from benchmarks.simulated_workers import CLASS_COUNT, Fleet, measure_pace
from tests.support.farm import wait_until
from tests.support.postgres import Postgres

_SIZES = (100, 1000, 10_000)
_WAITING_TASK_COUNT = 1_000_000
_REQUIREMENTS_COUNT = 1000
_OWNER_COUNT = 100
_IDLE_COUNT = 1000
_WORKER_TIMEOUT_S = 90  # the default


def measure():
    costs_s = {}
    for size in _SIZES:
        with _busy_farm(size) as (farm, fleet):
            paces = [measure_pace(farm, fleet) for _ in range(RUN_COUNT)]
            costs_s[size] = statistics.median(pace.cost_s for pace in paces)
            if size == _SIZES[-1]:
                yield from _rows_of_the_largest(farm, fleet, costs_s)
    plot.draw(costs_s)

    with _busy_farm(100) as plain, _busy_farm(100, unfit_job_count=10_000) as clogged:
        runs = [
            (xargs_rate(), measure_pace(*plain).rate, measure_pace(*clogged).rate)
            for _ in range(RUN_COUNT + 2)
        ]
    rate = statistics.median(run[1] for run in runs)
    times = statistics.median(run[1] / run[0] for run in runs)
    yield Row(
        "Assignments to 100 workers",
        f"{rate:,.0f} a second, {times:.1f} times xargs",
        "2 times",
        times >= 2,
    )
    kept = statistics.median(run[2] / run[1] for run in runs)
    yield Row(
        "The same behind 10,000 jobs that no worker fits",
        f"{kept:.0%} of that",
        "over 90%",
        kept > 0.9,
    )

    with Postgres() as postgres, _busy_farm(100, database_url=postgres.create_database()) as busy:
        runs = [(xargs_rate(), measure_pace(*busy).rate) for _ in range(RUN_COUNT)]
    rate, times = (statistics.median(it) for it in zip(*((b, b / a) for a, b in runs), strict=True))
    yield Row("The same on PostgreSQL", f"{rate:,.0f} a second, {times:.1f} times xargs", "", None)

    yield from _rows_of_hard_queues()


def _rows_of_hard_queues():
    with _busy_farm(100) as plain, _varied_farm() as varied, _licensed_farm() as licensed:
        runs = [
            [measure_pace(*it).cost_s for it in (plain, varied, licensed)] for _ in range(RUN_COUNT)
        ]
    plain_s, *others_s = map(statistics.median, zip(*runs, strict=True))
    names = (
        f"An assignment with {_REQUIREMENTS_COUNT:,} different requirements waiting",
        f"An assignment with a per-host pool exhausted and {_IDLE_COUNT:,} workers idle",
    )
    for name, cost_s in zip(names, others_s, strict=True):
        times = cost_s / plain_s
        measured = f"{1e6 * cost_s:.0f} µs, {times:.2f} times the plain {1e6 * plain_s:.0f} µs"
        yield Row(name, measured, "under 2 times", times < 2)


def _rows_of_the_largest(farm, fleet, costs_s):
    costs = ", ".join(f"{1e6 * cost_s:.0f} µs with {size:,}" for size, cost_s in costs_s.items())
    is_level = costs_s[_SIZES[-1]] <= 2 * costs_s[_SIZES[0]]
    yield Row("Cost of an assignment, by workers", costs, "at most twice that with 100", is_level)
    peak_mb, lost_count = peak_memory_mb(farm.server), _lost_count(farm)

    farm.server.kill()
    started_s = time.monotonic()
    wait_until(lambda: not fleet.online_count, "the links to break")
    farm.start_server()
    wait_until(lambda: fleet.is_online, "the workers to return", 3 * _WORKER_TIMEOUT_S)
    seconds = time.monotonic() - started_s
    limit = f"within {_WORKER_TIMEOUT_S} s"
    yield Row(
        "All back after `kill -9` of the server",
        f"{seconds:.0f} s",
        limit,
        seconds < _WORKER_TIMEOUT_S,
    )
    # A worker that the server wrongly gives up on is given up on by now.
    used_s = cpu_seconds(farm.server)
    fleet.start_printing(over_s=60)
    time.sleep(watch_s := _WORKER_TIMEOUT_S + 15)
    share = (cpu_seconds(farm.server) - used_s) / watch_s
    assert fleet.stored_piece_count >= _SIZES[-1]
    yield Row("The server while all 10,000 tasks print", f"{share:.0%} of a core", "", None)
    peak_mb = max(peak_mb, peak_memory_mb(farm.server))
    yield Row("Its peak memory", f"{peak_mb:,.0f} MB", "under 1,500 MB", peak_mb < 1500)
    lost_count += _lost_count(farm)
    lost_count += farm.output("server").count("stopped answering")
    yield Row(
        "Workers falsely lost in all that",
        str(lost_count),
        "none",
        lost_count == 0 and fleet.is_online,
    )


def _lost_count(farm):
    """From the metrics, because the stored loss is undone if its worker returns."""
    metrics = farm.api.get(f"{farm.url}/metrics").text
    return int(float(re.search(r'sqi_attempts_ended_total{outcome="lost"} (\S+)', metrics)[1]))


@contextmanager
def _busy_farm(worker_count, unfit_job_count=0, database_url=""):
    """Each worker holds a task, and a million more wait, in one job for each class."""
    with temporary_farm() as farm:
        farm.database_url = database_url
        if unfit_job_count:
            with history.opened(farm) as database:
                for number in range(unfit_job_count // 100):
                    history.add_waiting_jobs(database, command_job(100, tag=f"absent{number}"), 100)
        farm.start_server()
        assert farm.get("/jobs", status="pending", limit=1)["total"] == unfit_job_count
        for number in range(CLASS_COUNT):
            farm.submit(command_job(_WAITING_TASK_COUNT // CLASS_COUNT, tag=f"class{number}"))
        with _fleet_at_work(farm, worker_count) as fleet:
            yield farm, fleet


@contextmanager
def _varied_farm():
    """Each job asks for another amount of memory, and every worker fits them all."""
    with temporary_farm() as farm:
        farm.start_server()
        for number in range(_REQUIREMENTS_COUNT):
            template = _job_needing(1000, "amount.worker.memory", 1000 + number)
            farm.submit(template, owner=f"artist{number % _OWNER_COUNT}")
        with _fleet_at_work(farm, 100) as fleet:
            yield farm, fleet


@contextmanager
def _licensed_farm():
    """Every worker fits the job, but only 100 hosts get a seat."""
    with temporary_farm() as farm:
        farm.start_server()
        pool = {"name": "nuke", "max_concurrent": 100, "counted_per": "host"}
        farm.api.post("/usage-pools", json=pool).raise_for_status()
        farm.submit(_job_needing(_WAITING_TASK_COUNT, "amount.usagepool.nuke", 1))
        with _fleet_at_work(farm, 100, idle_count=_IDLE_COUNT) as fleet:
            yield farm, fleet


def _job_needing(task_count, name, minimum):
    template = command_job(task_count)
    template["steps"][0]["hostRequirements"]["amounts"].append({"name": name, "min": minimum})
    return template


@contextmanager
def _fleet_at_work(farm, busy_count, idle_count=0):
    with Fleet(farm, busy_count + idle_count, is_holding=True, idle_count=idle_count) as fleet:
        wait_until(
            lambda: fleet.is_online and len(fleet.task_ids) == busy_count, "the workers to be busy"
        )
        yield fleet
        assert len(set(fleet.task_ids)) == len(fleet.task_ids), "a task was assigned twice"
        [(recorded,)] = farm.sql("SELECT count(*) FROM attempts WHERE outcome = 'succeeded'")
        assert recorded == fleet.acknowledged_count == len(fleet.task_ids) - busy_count
