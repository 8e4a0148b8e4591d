"""Cut links and frozen processes: one result for each task, and every attempt on record."""

import signal
import sys
import time
from contextlib import contextmanager
from datetime import datetime

import pytest

from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import SMALL, GatedTask
from tests.support.relay import Relay

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="checks Linux's process trees")

TIMEOUT_S = 3


@pytest.fixture
def farm(idle_farm):
    idle_farm.start_server(worker_timeout=f"{TIMEOUT_S}s", retry_delay="0s")
    return idle_farm


@pytest.fixture
def relay(farm):
    with Relay(farm.url) as relay:
        yield relay


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def history(task):
    return [(it["worker_name"], it["outcome"]) for it in task.farm.attempts(task.id)]


def wait_until_all_is_acknowledged(farm, name):
    journals = farm.root / name / "attempts"
    wait_until(lambda: not list(journals.glob("*.journal")), f"{name} to forget its attempts")


def test_short_cut_goes_unnoticed(idle_farm):
    farm = idle_farm
    farm.start_server()
    with Relay(farm.url) as relay:
        farm.start_worker(url=relay.url)
        task = GatedTask(farm)
        relay.cut()
        farm.wait_for_worker("worker", "offline")
        farm.start_worker("spare")
        assert history(task) == [("worker", None)]
        relay.mend()
        task.open()
        farm.wait_for_job(task.job_id)
    assert (len(task.runs), history(task)) == (1, [("worker", "succeeded")])
    assert farm.log(task.id) == "waiting\npassed\n"


def test_long_cut_ends_with_reassigned_and_canceled_attempts_killed(farm, relay):
    farm.start_worker(url=relay.url)
    moved, canceled = GatedTask(farm, "moved"), GatedTask(farm, "canceled")
    relay.cut()
    assert farm.api.post(f"/jobs/{canceled.job_id}/cancel").status_code == 204
    farm.start_worker("spare")
    wait_until(lambda: len(moved.runs) == 2, "the task to start elsewhere")
    assert len(moved.living(0)) == len(canceled.living()) == 2

    relay.mend()
    moved.wait_until_dead(0)
    canceled.wait_until_dead()
    wait_until_all_is_acknowledged(farm, "worker")
    assert len(moved.living(1)) == 2
    moved.open()
    farm.wait_for_job(moved.job_id)
    farm.wait_for_job(canceled.job_id, expect="canceled")
    assert history(moved) == [("worker", "lost"), ("spare", "succeeded")]
    assert history(canceled) == [("worker", "canceled")]


def test_long_cut_keeps_unclaimed_work_and_repeats_an_assignment_that_vanished(farm, relay):
    farm.start_worker(url=relay.url)
    task = GatedTask(farm)
    relay.silence()
    relay.refuse_new()
    job_id = farm.submit(job_template(python_step("print('once')", amounts=SMALL)))
    [unheard] = farm.tasks(job_id)
    assert len(farm.attempts(unheard["id"])) == 1
    wait_until(lambda: task.outcomes == ["lost"], "the lease to run out")
    task.open()
    task.wait_until_dead()

    relay.mend()
    farm.wait_for_job(task.job_id)
    farm.wait_for_job(job_id)
    assert (len(task.runs), task.outcomes) == (1, ["succeeded"])
    assert farm.log(task.id) == "waiting\npassed\n"
    assert [it["outcome"] for it in farm.attempts(unheard["id"])] == ["lost", "succeeded"]


def test_late_success_of_a_frozen_worker_is_not_recorded(farm):
    farm.start_worker()
    task = GatedTask(farm)
    with frozen(farm.workers["worker"]):
        farm.start_worker("spare")
        wait_until(lambda: len(task.runs) == 2, "the task to start elsewhere")
        task.open()
        job = farm.wait_for_job(task.job_id)
    wait_until_all_is_acknowledged(farm, "worker")
    assert history(task) == [("worker", "lost"), ("spare", "succeeded")]
    assert farm.get(f"/jobs/{task.job_id}") == job
    farm.wait_for_worker("worker")


def test_frozen_server_blames_no_worker(farm):
    farm.start_worker()
    task = GatedTask(farm)
    # The worker stays frozen, so the recorded time of its loss shows when its lease began anew.
    with frozen(farm.workers["worker"]):
        with frozen(farm.server):
            time.sleep(TIMEOUT_S + 0.5)
            thawed_at = time.time()
        wait_until(lambda: task.outcomes == ["lost"], "the new lease to expire")
        lost_at = datetime.fromisoformat(farm.attempts(task.id)[0]["ended_at"]).timestamp()
        assert lost_at - thawed_at >= TIMEOUT_S
    task.open()
    farm.wait_for_job(task.job_id)
    assert (len(task.runs), history(task)) == (1, [("worker", "succeeded")])
    assert farm.log(task.id) == "waiting\npassed\n"


@pytest.mark.parametrize("is_silent", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_stop_on_disconnect_ends_the_attempt_before_it_is_reassigned(farm, relay, is_silent):
    farm.start_worker(url=relay.url, config="worker: {stop_on_disconnect: true}")
    task = GatedTask(
        farm,
        first="import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)",
        cancelation={"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 120},
    )
    farm.start_worker("spare")
    if is_silent:
        relay.silence()
        relay.refuse_new()
    else:
        relay.cut()
    task.wait_until_dead()
    assert history(task) == [("worker", None)]

    wait_until(lambda: len(task.runs) == 2, "the task to start elsewhere")
    relay.mend()
    task.open()
    farm.wait_for_job(task.job_id)
    wait_until_all_is_acknowledged(farm, "worker")
    assert history(task) == [("worker", "lost"), ("spare", "succeeded")]
