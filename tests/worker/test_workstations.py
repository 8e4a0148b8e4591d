"""Lending a machine and taking it back, with real workers."""

import json
import os
import signal
import time

import pytest

from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import GatedTask

DEAF = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)"
PATIENT = {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 600}


def hours(start_h, end_h):
    """From now."""
    moments = (time.localtime(time.time() + 3600 * it) for it in (start_h, end_h))
    return "-".join(time.strftime("%H:%M", it) for it in moments)


def test_hours_are_kept_explained_and_changed_from_the_server(farm):
    later = hours(3, 5)
    farm.start_worker("desk", config=f"worker: {{schedule: ['{later}']}}")
    job_id = farm.submit(job_template(python_step("import os; print('nice', os.nice(0))")))
    expected = f"1 fitting worker comes on at {later[:5]}: desk"
    wait_until(lambda: expected in farm.sqi("why", job_id).stdout, "the explanation")
    listed = farm.sqi("workers", "--status", "unavailable")
    assert f"desk: it is outside its hours; it comes on at {later[:5]}" in listed.stderr
    task_id = farm.tasks(job_id)[0]["id"]
    assert not farm.attempts(task_id)

    assert "'Moonday'" in farm.sqi("workers", "set", "desk", "--schedule=Moonday", expect=2).stderr
    farm.sqi("workers", "set", "desk", "--schedule", hours(-2, 2), "--on-return", "finish")
    farm.wait_for_job(job_id)
    assert int(farm.log(task_id).split("nice")[-1].split()[0]) > os.nice(0)

    task = GatedTask(farm, first=DEAF, cancelation=PATIENT)
    farm.sqi("workers", "set", "desk", "--schedule", later)
    wait_until(lambda: farm.worker("desk")["availability"]["cause"], "the hours to end")
    assert task.outcomes == [None]
    farm.sqi("workers", "set", "desk", "--unset")
    wait_until(lambda: task.outcomes == ["returned"], "the task to come back")
    task.wait_until_dead()
    assert "outside its hours" in farm.attempts(task.id)[0]["message"]
    assert farm.get(f"/jobs/{task.job_id}")["failed_attempts"] == 0

    task.open()
    farm.sqi("cancel", task.job_id)
    farm.sqi("workers", "set", "desk", "--schedule=")
    job_id = farm.submit(job_template(python_step("import os; print('nice', os.nice(0))")))
    farm.wait_for_job(job_id)
    assert f"nice {os.nice(0)}" in farm.log(farm.tasks(job_id)[0]["id"])


def test_pausing_and_evicting_cost_a_task_nothing_however_often(farm):
    farm.start_worker("desk")
    task, here = GatedTask(farm, first=DEAF, cancelation=PATIENT), f"--data-dir={farm.root}/desk"
    ways = [
        (("sqi-worker", "pause", here), ("sqi-worker", "resume", here), "paused at the machine"),
        (("sqi", "workers", "evict", "desk"), ("sqi", "workers", "enable", "desk"), "disabled"),
    ]
    for count, (take, give, reason) in enumerate(ways, 1):
        assert farm.run(*take).returncode == farm.run(*take).returncode == 0
        wait_until(lambda count=count: task.outcomes == ["returned"] * count, "the task's return")
        task.wait_until_dead(count - 1)
        assert reason in farm.sqi("why", task.job_id).stdout
        assert farm.run(*give).returncode == 0
        wait_until(lambda count=count: len(task.runs) > count, "the task to run again")
        assert not farm.worker("desk")["problem"]

    assert farm.run("sqi-worker", "pause", here, "--finish").returncode == 0
    wait_until(lambda: farm.worker("desk")["availability"], "the pause")
    task.open()
    assert farm.wait_for_job(task.job_id)["failed_attempts"] == 0
    assert task.outcomes == ["returned", "returned", "succeeded"]


@pytest.mark.slow
def test_a_workstation_that_sleeps_is_no_fault_and_keeps_the_admins_hours(idle_farm):
    farm = idle_farm
    farm.start_server(worker_timeout="3s", max_lost_attempts=1)
    farm.start_worker("desk")
    farm.sqi("workers", "set", "desk", "--schedule", "Mon-Sun")
    task = GatedTask(farm)
    farm.workers["desk"].send_signal(signal.SIGSTOP)
    wait_until(lambda: task.outcomes == ["lost"], "the lease to end")
    assert farm.tasks(task.job_id)[0]["status"] != "failed"
    farm.workers["desk"].send_signal(signal.SIGCONT)
    task.open()
    farm.wait_for_job(task.job_id)
    history = json.loads(farm.sqi("history", "--worker", "desk", "--json").stdout)
    assert "lost" not in {it["action"] for it in history}

    # What an admin sets while it is off holds before it gets any task.
    for process in (farm.workers["desk"], farm.server):
        process.terminate()
        process.wait()
    farm.start_server()
    farm.sqi("workers", "set", "desk", "--schedule", hours(3, 5))
    job_id = farm.submit(job_template(python_step("pass")))
    farm.start_worker("desk")
    wait_until(lambda: "comes on at" in farm.sqi("why", job_id).stdout, "the explanation")
    assert not farm.attempts(farm.tasks(job_id)[0]["id"])
