"""Controllers that are killed or doubled, and launches that go wrong."""

import itertools
from types import SimpleNamespace

import pytest

from sqi.fleet import controller
from sqi.fleet.providers.base import Launch, LaunchState, ProviderError, WorkerSize
from sqi.scheduler import events
from tests.support.builders import change, needs, profile
from tests.support.fleets.model_farm import Killed, ModelFarm


@pytest.fixture
def farm():
    return ModelFarm()


@pytest.fixture
def cpu(farm):
    cluster = farm.add_fleet("cpu", "blender", max_workers=4)
    farm.learn()
    return cluster


@pytest.mark.parametrize("moment", range(16))
def test_a_controller_killed_at_any_call_doubles_nothing_and_loses_nothing(farm, cpu, moment):
    calls = itertools.count()

    def on_call(_name):
        assert cpu.count(LaunchState.PENDING, LaunchState.RUNNING) <= 3
        if next(calls) == moment:
            raise Killed

    farm.on_call = on_call
    job = farm.submit("job", (3, needs()))
    farm.run(120)
    assert (len(farm.running()), len(cpu.started), farm.fleet("cpu").failure_count) == (3, 3, 0)
    farm.run_until(lambda: job.status == "completed" and not cpu.launches)


def test_a_controller_killed_while_it_withdraws_leaves_nothing_pending(farm, cpu):
    cpu.start_s = None
    farm.submit("job", (3, needs()))
    farm.run(10)

    def on_call(name):
        if name == "stop":
            farm.on_call = lambda _: None
            raise Killed

    farm.on_call = on_call
    farm.do(change("job", paused=True))
    farm.run(30)
    assert (cpu.launches, farm.fleet("cpu").failure_count) == ({}, 0)


def test_a_second_controller_stands_by_until_the_first_is_silent(farm, cpu):
    cpu.start_s = None
    farm.start_controller(max_workers=9)
    farm.submit("job", (20, needs()))
    farm.run(60)
    assert len(cpu.started) == 4
    del farm.controllers[0]
    farm.run(20)
    assert len(cpu.started) == len(cpu.launches) == 9


def test_fleets_of_another_file_count_as_supply(farm):
    first, second = farm.add_fleet("first"), farm.add_fleet("second")
    farm.learn()
    first.start_s = second.start_s = None
    farm.controllers.clear()
    farm.start_controller("first")
    farm.start_controller("second")
    farm.submit("job", (3, needs()))
    farm.run(60)
    assert (len(first.started), len(second.started)) == (3, 0)


def test_launches_of_other_fleets_and_farms_are_neither_counted_nor_touched(farm, cpu):
    names = ("cpu-ffffff-1", "cpu2-abc123-1", "cpu-abc123-1-mine", "cpu-abc123-x", "render")
    cpu.launches |= {it: Launch(it, LaunchState.PENDING) for it in names}
    farm.submit("job", (4, needs()))
    farm.run(1000)
    assert (tuple(cpu.launches), len(cpu.started)) == (names, 4)


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("refusal", "Slurm says Invalid partition"),
        ("crash", "ended before its worker joined; Slurm says Invalid partition"),
    ],
)
def test_failing_launches_back_off_one_at_a_time_until_one_joins(farm, cpu, trouble, words):
    setattr(cpu, trouble, "Invalid partition")
    tries = []
    farm.on_call = lambda name: name == "start" and tries.append(farm.now)
    job = farm.submit("job", (9, needs()))
    farm.run(800)
    moments = sorted(set(tries))
    gaps_s = [later - earlier for earlier, later in itertools.pairwise(moments)]
    assert len(gaps_s) >= 5
    assert gaps_s == sorted(gaps_s)
    assert gaps_s[-1] > 150
    assert len(tries) <= len(moments) + 6
    assert farm.why(job)["fleet_failing"].endswith(words)
    assert farm.fleet("cpu").status == "failing"
    setattr(cpu, trouble, "")
    farm.run_until(lambda: len(farm.running()) == 4)
    assert farm.fleet("cpu").status == "full"


def test_work_passes_to_the_next_fleet_while_the_first_fails(farm):
    first, second = farm.add_fleet("first"), farm.add_fleet("second")
    farm.learn()
    first.refusal = "no quota"
    farm.submit("job", (3, needs()))
    farm.run(30)
    assert len(farm.running()) == len(second.started) == 3


def test_nothing_changes_while_the_provider_cannot_be_asked(farm, cpu):
    cpu.start_s = None
    job = farm.submit("job", (2, needs()))
    farm.run(10)
    cpu.outage = "Unable to contact slurm controller"
    farm.submit("more", (2, needs()))
    farm.run(600)
    assert farm.why(job)["fleet_failing"].endswith(f"Slurm says {cpu.outage}")
    assert len(cpu.started) == len(cpu.launches) == 2
    cpu.outage = ""
    farm.run(4)
    assert len(cpu.started) == len(cpu.launches) == 4


def test_a_machine_whose_worker_never_joins_or_has_left_is_stopped(farm, cpu):
    cpu.start_s = None
    job = farm.submit("job", (1, needs()))
    farm.run(10)
    [name] = cpu.started
    cpu.launches = {it: Launch(it, LaunchState.RUNNING) for it in (name, "cpu-abc123-1")}
    farm.run(60)
    assert list(cpu.launches) == [name]
    farm.run_until(lambda: not cpu.launches)
    assert "no worker of that name has joined" in farm.why(job)["fleet_failing"]


def test_a_launch_that_vanishes_or_is_never_listed_is_a_failure(farm, cpu):
    cpu.start_s = None
    farm.submit("job", (1, needs()))
    farm.run(10)
    cpu.launches.clear()
    farm.run(4)
    assert "was gone from Slurm" in farm.fleet("cpu").message
    cpu.list_launches = lambda prefix: []
    farm.run(60)
    assert "does not list it" in farm.fleet("cpu").message


def test_new_settings_withdraw_what_is_pending_and_are_learned(farm, cpu):
    cpu.start_s = None
    farm.submit("job", (3, needs("blender")))
    farm.run(10)
    farm.controllers.clear()
    cpu.tags, cpu.start_s = ("maya",), 10
    farm.start_controller(size=WorkerSize(cpus=8))
    farm.run(200)
    assert (len(cpu.started), cpu.launches) == (4, {})
    assert farm.fleet("cpu").offer.applications == {"maya": []}


def test_a_lower_maximum_withdraws_launches_and_forgets_nothing(farm, cpu):
    cpu.start_s = None
    farm.submit("job", (9, needs()))
    farm.run(10)
    farm.controllers.clear()
    farm.start_controller(max_workers=1, idle_timeout_s=5)
    farm.run(30)
    assert (list(cpu.launches), len(cpu.started)) == (cpu.started[:1], 4)


def test_a_worker_that_reports_otherwise_is_believed(farm, cpu):
    farm.submit("job", (1, needs()))
    farm.submit("later", (2, needs("maya")))
    farm.run_until(farm.running)
    [worker] = farm.state.workers.values()
    changed = profile("maya", name=worker.profile.name)
    farm.do(events.WorkerChanged(worker.id, worker.connection, changed))
    farm.run(4)
    assert len(cpu.started) == 3


def test_a_forgotten_fleet_keeps_its_workers_and_reuses_no_name(farm, cpu):
    farm.submit("job", (2, needs()))
    farm.run_until(lambda: len(farm.running()) == 2)
    farm.do(events.FleetForgotten("cpu"))
    farm.run(30)
    assert cpu.started == [f"cpu-abc123-{it}" for it in (2, 3, 4)]
    assert len(farm.running()) == 2
    assert farm.fleet("cpu").offer


def test_a_quiet_fleet_seldom_asks_its_provider(farm, cpu):
    before = cpu.list_count
    farm.run(600)
    assert 5 <= cpu.list_count - before <= 11


def test_a_provider_that_hangs_holds_up_no_other_fleet(farm, monkeypatch):
    hung, other = farm.add_fleet("hung"), farm.add_fleet("other")
    farm.learn()
    monkeypatch.setattr(controller, "_LISTING_TIMEOUT_S", 0)
    hung.is_hung = True
    farm.run(70)
    farm.submit("job", (2, needs()))
    farm.run(20)
    assert (hung.started, len(other.started)) == ([], 2)
    assert "Slurm has not answered" in farm.fleet("hung").message


def test_workers_that_keep_being_stopped_at_once_are_launched_ever_more_seldom(farm, cpu):
    connect = farm.connect
    farm.connect = lambda name, it: (connect(name, it), farm.at(farm.now + 5, farm.leave, name))
    job = farm.submit("job", (1, needs()))
    farm.run(900)
    assert 3 < len(cpu.started) < 12
    assert "keep being stopped" in farm.why(job)["fleet_failing"]


def test_one_cancelled_launch_does_not_hold_a_fleet_to_one(farm, cpu):
    cpu.start_s = None
    farm.submit("job", (1, needs()))
    farm.run(10)
    cpu.launches.clear()
    farm.run(4)
    farm.submit("more", (2, needs()))
    farm.run(20)
    assert (len(cpu.launches), farm.fleet("cpu").status) == (3, "starting")


def test_failures_are_forgotten_once_demand_has_gone(farm, cpu):
    cpu.refusal = "no quota"
    farm.submit("job", (1, needs()))
    farm.run(60)
    farm.do(change("job", paused=True))
    farm.run(60)
    assert farm.fleet("cpu").status == "failing"
    farm.run(400)
    assert farm.fleet("cpu").status == "ready"


def test_machines_that_cannot_be_stopped_are_told(farm, cpu):
    def refuse(_launch):
        raise ProviderError("Access denied")

    cpu.stop, cpu.launches = refuse, {"cpu-abc123-1": Launch("cpu-abc123-1", LaunchState.RUNNING)}
    farm.run(150)
    fleet = farm.fleet("cpu")
    assert fleet.status == "blocked"
    assert fleet.message.endswith("has no worker, and will not end; Slurm says Access denied")


def test_a_controller_keeps_its_claim_while_its_provider_is_slow(farm, cpu, monkeypatch):
    def wait(futures, timeout_s):
        farm.now += timeout_s
        standby.run_round()
        return SimpleNamespace(not_done=True)

    farm.start_controller(max_workers=9)
    first, standby = farm.controllers
    monkeypatch.setattr(controller, "wait", wait)
    first.run_round()
    assert farm.fleet("cpu").max_workers == 4


def test_a_launch_that_comes_and_goes_between_two_rounds_is_cleared_away_at_once(farm):
    cluster = farm.add_fleet("cpu", start_s=0.1, idle_timeout_s=1)
    farm.start_controller()
    farm.run(7)
    assert (len(cluster.started), cluster.launches) == (1, {})
