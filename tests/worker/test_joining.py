"""How a worker joins a farm, and what it does when it loses the server."""

import shutil
import sys

import pytest

from tests.support.farm import TIMEOUT_S, Farm, wait_until
from tests.support.gates import GatedTask
from tests.support.relay import Relay

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="checks Linux's process trees")


def test_worker_may_start_first_and_enrols_again_with_a_server_that_forgot_it(idle_farm):
    farm = idle_farm
    farm.spawn("early", "sqi-worker", "start", "--name", "early")
    wait_until(lambda: "waiting for a server" in farm.output("early"), "the worker to wait")
    farm.start_server()
    first = farm.wait_for_worker("early")

    farm.server.kill()
    farm.server.wait()
    shutil.rmtree(farm.server_dir)
    farm.database_url = Farm.new_database_url()
    farm.start_server()
    assert farm.wait_for_worker("early")["id"] != first["id"]


@pytest.mark.own_server
def test_worker_that_cannot_join_says_why_and_ends(farm):
    farm.start_worker()
    with Relay(farm.url) as elsewhere:
        cases = {
            "twin": (2, "another worker is already running", "--data-dir", farm.root / "worker"),
            "wrong": (1, "rejected the join token", "--join-token", "nonsense"),
            "bare": (2, "needs a join token", "--server", elsewhere.url),
        }
        processes = {
            label: farm.spawn(label, "sqi-worker", "start", "--data-dir", label, *arguments)
            for label, (_, _, *arguments) in cases.items()
        }
        for label, (exit_status, cause, *_) in cases.items():
            assert processes[label].wait(TIMEOUT_S) == exit_status, farm.output(label)
            assert cause in farm.output(label)
            assert "Traceback" not in farm.output(label)


@pytest.mark.own_server
def test_task_outlives_its_server_and_runs_once(farm):
    farm.start_worker()
    task = GatedTask(farm)
    farm.server.kill()
    farm.server.wait()
    task.open()
    task.wait_until_dead()

    farm.start_server()
    farm.wait_for_job(task.job_id)
    assert farm.log(task.id) == "waiting\npassed\n"
    assert (len(task.runs), task.outcomes) == (1, ["succeeded"])


def test_result_and_log_outlive_the_worker_that_could_not_report_them(farm):
    with Relay(farm.url) as relay:
        farm.start_worker(url=relay.url)
        task = GatedTask(farm)
        relay.cut()
        task.open()
        wait_until(lambda: "succeeded" in farm.output("worker"), "the task to end")
        farm.workers["worker"].kill()
        farm.workers["worker"].wait()

    farm.start_worker(wait=False)
    farm.wait_for_job(task.job_id)
    assert farm.log(task.id) == "waiting\npassed\n"
    assert (len(task.runs), task.outcomes) == (1, ["succeeded"])


def test_cancel_made_during_a_cut_is_carried_out_afterwards(farm):
    with Relay(farm.url) as relay:
        farm.start_worker(url=relay.url)
        task = GatedTask(farm)
        relay.cut()
        wait_until(lambda: "lost the link" in farm.output("worker"), "the worker to notice")
        farm.sqi("cancel", task.job_id)
        assert len(task.living()) == 2
        relay.mend()
        task.wait_until_dead()
        farm.wait_for_job(task.job_id, expect="canceled")


def test_silent_link_is_dropped_and_the_next_server_in_the_list_is_used(idle_farm):
    farm = idle_farm
    farm.start_server(worker_timeout="3s")
    with Relay(farm.url) as relay:
        farm.start_worker(url=f"{relay.url},{farm.url}")
        relay.silence()
        wait_until(lambda: f"connected to {farm.url}" in farm.output("worker"), "a new link")
        farm.wait_for_worker("worker")
    assert len(farm.get("/workers")["items"]) == 1
