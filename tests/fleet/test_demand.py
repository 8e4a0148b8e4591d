"""How many workers start, and in which fleet."""

import pytest

from sqi.fleet.providers.base import LaunchState
from sqi.model.states import Outcome, Verdict
from sqi.model.task_space import Chunking
from sqi.scheduler import events
from sqi.scheduler.explain.steps import verdict_of
from tests.support.builders import change, needs
from tests.support.fleets.model_farm import ModelFarm


@pytest.fixture
def farm():
    return ModelFarm()


@pytest.fixture
def cpu(farm):
    """A fleet that has learned, and whose launches now stay pending."""
    cluster = farm.add_fleet("cpu", "blender", cpu_count=4, ram_mb=8000)
    farm.learn()
    cluster.start_s = None
    return cluster


def test_one_worker_shows_what_a_fleet_offers_however_much_waits(farm):
    cluster = farm.add_fleet("cpu", "blender", start_s=100)
    job = farm.submit("job", (50, needs("blender")))
    farm.start_controller()
    farm.run(90)
    assert farm.why(job) == {
        "fleet_learning": "1 worker is starting in fleet cpu; Slurm says Priority; "
        "it will show what the fleet offers"
    }
    assert cluster.started == ["cpu-abc123-1"]
    farm.run(30)
    assert len(cluster.started) == 10
    assert farm.fleet("cpu").offer.applications == {"blender": []}


@pytest.mark.parametrize(
    ("steps", "options", "count"),
    [
        ([(3, needs("blender"))], {}, 3),
        ([(300, needs())], {}, 10),
        ([(9, needs(vcpu=1))], {}, 3),
        ([(4, needs(vcpu=1, memory=5000))], {}, 4),
        ([(1, needs(vcpu=1))] * 4, {}, 1),
        ([(8, needs())], {"tasks_per_worker": "4"}, 2),
        ([(20, needs())], {"chunking": Chunking("Frame", 10, 600, 20, ((0, 20),))}, 2),
        ([(9, needs())], {"max_workers": 2}, 2),
        ([(9, needs())] * 2, {"max_workers": 3}, 3),
        ([(2, needs()), (5, needs(), 0)], {}, 2),
        ([(9, needs())], {"only": ("cpu-*",)}, 9),
        ([(9, needs())], {"only": ("desk*",)}, 0),
        ([(9, needs("maya"))], {}, 0),
        ([(9, needs(vcpu=5))], {}, 0),
        ([(9, needs(gpu=1))], {}, 0),
        ([(9, needs(pools=["undefined"]))], {}, 0),
    ],
)
def test_as_many_start_as_the_work_can_use(farm, cpu, steps, options, count):
    farm.submit("job", *steps, **options)
    farm.run(30)
    assert len(cpu.started) == cpu.count(LaunchState.PENDING) == count


@pytest.mark.parametrize(("counted_per", "count"), [("task", 2), ("host", 6)])
def test_jobs_share_the_seats_of_a_pool(farm, cpu, counted_per, count):
    farm.define_pool("nuke", 7, counted_per)
    farm.join("own", cpu_count=1)
    for name in ("first", "second"):
        farm.submit(name, (100, needs(vcpu=1, pools=["nuke"])))
    farm.run(30)
    assert len(cpu.started) == count


def test_a_queues_cap_holds_and_why_names_it(farm, cpu):
    farm.define_queue("small", max_concurrent_tasks=3)
    farm.join("own", "maya")
    farm.submit("other", (1, needs("maya")), queue_id="small")
    job = farm.submit("job", (100, needs("blender")), queue_id="small")
    farm.run(30)
    assert len(cpu.started) == 2
    assert farm.why(job) == {
        "fleet_starting": "2 workers are starting in fleet cpu; Slurm says Priority"
    }
    farm.define_queue("small", max_concurrent_tasks=1)
    farm.run(10)
    assert (cpu.launches, list(farm.why(job))) == ({}, ["limit"])


def test_paused_and_blocked_work_starts_nothing_and_withdraws_what_is_pending(farm, cpu):
    farm.define_queue("paused", paused=True)
    farm.submit("queued", (9, needs()), queue_id="paused")
    farm.submit("job", (4, needs()))
    farm.submit("after", (9, needs()), depends_on=("job",))
    farm.run(10)
    assert len(cpu.launches) == 4
    farm.do(change("job", paused=True))
    farm.run(10)
    assert (cpu.launches, farm.fleet("cpu").status) == ({}, "ready")
    assert len(cpu.started) == 4


def test_the_newest_launches_are_withdrawn_first(farm, cpu):
    farm.submit("job", (3, needs()))
    farm.run(10)
    farm.join("own")
    farm.run(10)
    assert list(cpu.launches) == cpu.started[:2]


def test_short_tasks_get_fewer_workers(farm, cpu):
    farm.task_s = lambda _: 2
    farm.join("own")
    farm.submit("job", (200, needs()))
    farm.run(12)
    assert 0 < len(cpu.launches) <= 10
    farm.run(288)
    assert len(cpu.launches) == 3
    farm.run(70)
    assert not cpu.launches
    assert farm.state.jobs, "they were withdrawn only when the job had ended"


def test_a_task_that_waits_for_its_retry_starts_no_second_worker(farm):
    cluster = farm.add_fleet("cpu")
    farm.learn()
    farm.submit("job", (1, needs()))
    farm.run_until(farm.running)
    farm.end(farm.running()[0], Outcome.FAILED)
    farm.run(30)
    assert (len(cluster.started), farm.running_jobs()) == (1, ["job"])


def test_work_goes_to_the_first_fleet_that_fits_and_overflows(farm):
    gpu = farm.add_fleet("gpu", "redshift", max_workers=5, start_s=20)
    small = farm.add_fleet("small", "blender", max_workers=2, start_s=60)
    large = farm.add_fleet("large", "blender")
    farm.submit("job", (6, needs("blender")))
    farm.start_controller()
    farm.run(50)
    assert len(large.started) == 1, "it has not waited for an earlier fleet to learn"
    farm.run(100)
    assert [len(it.started) for it in (gpu, small, large)] == [1, 2, 4]


def test_a_fleet_that_serves_another_queue_is_not_started(farm):
    farm.define_queue("comp")
    cluster = farm.add_fleet("cpu", queue_id="comp")
    farm.learn()
    farm.submit("job", (3, needs()))
    farm.submit("comp", (2, needs()), queue_id="comp")
    farm.run(9)
    assert len(cluster.started) == 2


def test_a_task_that_ran_out_of_memory_gets_a_worker_of_a_larger_fleet(farm):
    small, large = farm.add_fleet("small", ram_mb=4000), farm.add_fleet("large", ram_mb=64000)
    farm.learn()
    job = farm.submit("job", (1, needs()))
    farm.run_until(farm.running)
    [attempt] = farm.running()
    link = attempt.worker_id, farm.state.workers[attempt.worker_id].connection
    farm.do(events.AttemptFinished(*link, attempt.id, Outcome.FAILED, is_out_of_memory=True))
    assert verdict_of(farm.state, job.steps[0]) is Verdict.QUEUED
    farm.run_until(lambda: not farm.state.jobs)
    assert (job.status, len(small.started), len(large.started)) == ("completed", 1, 1)


def test_why_says_what_a_fleet_lacks_and_a_job_that_it_fits_is_not_unmatched(farm, cpu):
    fitting, other = farm.submit("a", (99, needs("blender"))), farm.submit("b", (1, needs("maya")))
    assert list(farm.why(fitting)) == ["fleet_ready"]
    assert "maya" in farm.why(other)["fleet_lacks"]
    verdicts = [verdict_of(farm.state, it.steps[0]) for it in (fitting, other)]
    assert verdicts == [Verdict.QUEUED, Verdict.UNMATCHED]
    farm.run(10)
    assert farm.why(fitting)["fleet_full"] == "fleet cpu has reached its max_workers of 10"
    farm.controllers.clear()
    farm.run(100)
    assert "`sqi fleet run`" in farm.why(fitting)["fleet_uncontrolled"]


def test_a_long_retry_delay_keeps_no_worker_waiting():
    farm = ModelFarm(retry_delay_s=600)
    cluster = farm.add_fleet("cpu")
    farm.learn()
    farm.submit("job", (1, needs()))
    farm.run_until(farm.running)
    farm.end(farm.running()[0], Outcome.FAILED)
    farm.run_until(farm.running)
    assert len(cluster.started) == 2


def test_a_job_that_excludes_one_worker_gets_another(farm):
    farm.add_fleet("cpu", idle_timeout_s=600)
    farm.start_controller()
    farm.run_until(lambda: farm.state.workers)
    farm.submit("job", (1, needs()), exclude=("*-1", "*-2"))
    farm.run(60)
    assert [it.worker_name for it in farm.running()] == ["cpu-abc123-3"]


def test_why_names_the_option_that_rules_a_fleet_out(farm, cpu):
    why = farm.why(farm.submit("job", (1, needs()), only=("cup-*",)))
    assert "--only cup-*: cpu-abc123-*" in why["none_allowed"]
