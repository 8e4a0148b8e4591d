"""What the controller relies on, asked of every provider.

A rig is a cluster to test against. `Rig(folder)` is a context manager that starts it, and that
ends it with all that it has run. The proof in `tests/support/fleets/proof.py` takes the same rigs.

title                     The provider's.
pending_words             Part of what the provider says of a launch that is held.
entry(worker_command)     `provider` and the provider's own keys, for a fleet's entry. Its
                          launches run `WORKER_COMMAND start`; that is the path of a program.
reached()                 A context in which this thread, and the threads and processes that it
                          starts, reach the cluster and share its loopback. `OwnNetwork` in
                          `proof.py` serves for that. All that follows is called within it.
held()                    A context in which new launches stay pending. They run after it.
out_of_reach(command)     A context that gives an entry whose provider gets no answer, or a refusal.
add_foreign(name)         Starts something of that name, as another user or tool would. Returns a
                          function that says whether it is still untouched.
preempt(name)             Takes a running launch away as the cluster would, with SIGTERM.
history()                 The name of each launch that the cluster has accepted, removed ones too.
                          One that it has accepted twice is there twice.
listings()                As one text, all that the cluster shows of launches to those who may look.
"""

import importlib
import os
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from sqi.fleet.providers.base import Launch, LaunchState, ProviderError
from tests.support.farm import wait_until
from tests.support.fleets.proof import LIVE, StandInFleet, command_lines

pytestmark = pytest.mark.process


def slow_rig(kind):
    return pytest.param(kind, marks=[pytest.mark.slow, pytest.mark.xdist_group(kind)])


@pytest.fixture(scope="module", params=["command", slow_rig("slurm"), slow_rig("kubernetes")])
def rig(request, tmp_path_factory):
    module = importlib.import_module(f"tests.support.fleets.{request.param}_rig")
    with getattr(module, f"{request.param.title()}Rig")(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def fleet(rig, tmp_path):
    with rig.reached(), StandInFleet(rig, tmp_path) as fleet:
        yield fleet


def test_a_worker_gets_its_variables_and_token_and_ends_by_itself(rig, fleet, monkeypatch):
    monkeypatch.setenv("SQI_TOKEN", "the-controllers-own")
    odd = {"ODD": "a 'b' \"c\" $HOME $(id) `id` \\ ,=%j\nsecond line é", "EMPTY": ""}
    assert (fleet.provider.title, fleet.launches()) == (rig.title, {})

    name = fleet.start(1, **odd)
    variables = fleet.variables_of(name)
    assert {key: variables[key] for key in odd} == odd
    assert (variables["SQI_WORKER_NAME"], variables["SQI_WORKER_JOIN_TOKEN"]) == (name, fleet.token)
    assert "SQI_TOKEN" not in variables
    assert (fleet.folder / f"{name}.arguments").read_text() == "start\n"
    fleet.wait_for(name, LaunchState.RUNNING)
    assert name in rig.listings()
    assert fleet.token not in rig.listings() + command_lines()

    fleet.end(name, 0)
    fleet.provider.stop(fleet.wait_for(name, LaunchState.ENDED))
    fleet.wait_until_over(name)


def test_a_held_launch_says_why_and_never_runs_once_withdrawn(rig, fleet):
    def explained():
        launch = fleet.launches().get(withdrawn)
        return launch if launch and rig.pending_words in launch.words else None

    with rig.held():
        withdrawn, kept = fleet.start(1), fleet.start(2)
        launch = wait_until(explained, "the reason")
        assert launch.state == LaunchState.PENDING
        assert fleet.token not in rig.listings() + command_lines()
        fleet.provider.stop(launch)
        fleet.wait_until_over(withdrawn)
    fleet.variables_of(kept)
    assert not fleet.has_run(withdrawn)


def test_a_successor_finds_every_launch_as_soon_as_it_is_started(rig, fleet):
    with rig.held(), ThreadPoolExecutor(8) as threads:
        names = list(threads.map(fleet.start, range(1, 13)))
        successor = fleet.make_provider()
        launches = successor.list_launches(fleet.prefix)
        assert sorted(it.name for it in launches) == sorted(names)
        assert {it.state for it in launches} == {LaunchState.PENDING}
        assert sorted(it for it in rig.history() if it.startswith(fleet.prefix)) == sorted(names)
        assert successor.fingerprint == fleet.provider.fingerprint

        list(threads.map(successor.stop, launches))
        wait_until(lambda: not any(it.state in LIVE for it in fleet.launches().values()), "none")


def test_stopping_ends_one_worker_and_touches_nothing_else(rig, fleet):
    other_farms = f"cpu-{secrets.token_hex(3)}-1"
    foreign = [rig.add_foreign(it) for it in (other_farms, f"{fleet.prefix}1-copy")]
    stopped, kept = fleet.start(1), fleet.start(10)
    for name in (stopped, kept):
        fleet.variables_of(name)
    launch = fleet.wait_for(stopped, LaunchState.RUNNING)
    assert set(fleet.launches()) == {stopped, kept}

    fleet.provider.stop(launch)
    wait_until((fleet.folder / f"{stopped}.terminated").exists, "SIGTERM")
    fleet.wait_until_over(stopped)
    fleet.provider.stop(launch)
    fleet.provider.stop(Launch(f"{fleet.prefix}99", LaunchState.PENDING))
    fleet.wait_for(kept, LaunchState.RUNNING)
    assert not (fleet.folder / f"{kept}.terminated").exists()
    assert all(is_untouched() for is_untouched in foreign)


def test_a_failed_launch_has_words_and_a_preempted_one_is_not_run_again(rig, fleet):
    failing, preempted = fleet.start(1), fleet.start(2)
    fleet.end(failing, 3)
    fleet.variables_of(preempted)
    fleet.wait_for(preempted, LaunchState.RUNNING)
    rig.preempt(preempted)

    launch = fleet.wait_for(failing, LaunchState.FAILED)
    assert 0 < len(launch.words) <= 500
    assert launch.words.isprintable()
    assert fleet.token not in launch.words
    fleet.provider.stop(launch)
    for name in (failing, preempted):
        fleet.wait_until_over(name)
        assert (fleet.folder / f"{name}.arguments").read_text() == "start\n"


def test_a_cluster_out_of_reach_is_an_error_and_never_an_empty_list(rig, fleet):
    name = f"{fleet.prefix}1"
    with rig.out_of_reach(os.fspath(fleet.worker_command)) as entry:
        provider = fleet.make_provider(entry)
        for call in (
            lambda: provider.list_launches(fleet.prefix),
            lambda: provider.start(name, {"SQI_WORKER_NAME": name}, fleet.token),
            lambda: provider.stop(Launch(name, LaunchState.RUNNING, "1")),
        ):
            with pytest.raises(ProviderError, match=r"\A.{1,500}\Z") as refusal:
                call()
            assert fleet.token not in str(refusal.value)
