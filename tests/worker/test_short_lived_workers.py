"""`sqi-worker start --exit-when-idle`."""

import signal

import pytest

from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.gates import waiting_for


def start_short_lived(farm, name, idle):
    (farm.root / "temp").mkdir(exist_ok=True)
    return farm.spawn(
        name,
        *("sqi-worker", "start", "--name", name, "--exit-when-idle", idle),
        env={"TMPDIR": str(farm.root / "temp")},
    )


def credential_count(farm):
    return farm.sql("SELECT count(*) FROM tokens WHERE is_credential")[0][0]


@pytest.mark.own_server
def test_two_workers_of_one_home_finish_longer_tasks_and_leave_nothing(farm):
    job_id = farm.submit(job_template(python_step("import time; time.sleep(2)", frames="1-3")))
    workers = [start_short_lived(farm, name, "1s") for name in ("ash", "elm")]
    assert [it.wait(TIMEOUT_S) for it in workers] == [0, 0]

    assert farm.get(f"/jobs/{job_id}")["status"] == "completed"
    for task in farm.tasks(job_id):
        (attempt,) = farm.attempts(task["id"])
        assert attempt["worker_name"] in ("ash", "elm")
    wait_until(lambda: not farm.get("/workers")["total"], "the list to empty", 10)
    assert credential_count(farm) == 0
    assert not list((farm.root / "temp").iterdir())


@pytest.mark.parametrize("restarts", [False, True])
def test_a_killed_one_is_forgotten_but_an_ordinary_worker_is_not(idle_farm, restarts):
    farm = idle_farm
    farm.start_server(worker_timeout="3s")
    worker = start_short_lived(farm, "node", "5m")
    farm.start_worker("resident")
    farm.wait_for_worker("node")
    if restarts:
        farm.server.kill()
        farm.server.wait()
    farm.workers["resident"].kill()
    worker.kill()
    if restarts:
        farm.start_server(worker_timeout="3s")
    wait_until(lambda: farm.worker("node") is None, "the worker to be forgotten")
    assert farm.worker("resident")["status"] == "offline"
    assert credential_count(farm) == 1


def test_one_that_was_only_cut_off_joins_again(idle_farm):
    farm = idle_farm
    farm.start_server(worker_timeout="2s")
    worker = start_short_lived(farm, "node", "5m")
    first_id = farm.wait_for_worker("node")["id"]
    worker.send_signal(signal.SIGSTOP)
    wait_until(lambda: farm.worker("node") is None, "the worker to be forgotten")
    worker.send_signal(signal.SIGCONT)
    assert farm.wait_for_worker("node")["id"] != first_id
    farm.wait_for_job(farm.submit(job_template(python_step("pass"))))
    worker.terminate()
    assert worker.wait(TIMEOUT_S) == 0
    wait_until(lambda: not credential_count(farm), "the credential to go")


def test_a_bad_time_is_refused(idle_farm):
    assert start_short_lived(idle_farm, "node", "soon").wait(TIMEOUT_S) == 2
    assert "exit_when_idle: 'soon' is not a duration" in idle_farm.output("node")


@pytest.mark.own_server
def test_one_that_is_stopped_while_the_server_is_away_says_what_is_lost(farm):
    worker = start_short_lived(farm, "node", "5m")
    gate = farm.root / "gate"
    job_id = farm.submit(job_template(python_step("print('on')\n" + waiting_for(gate))))
    farm.wait_for_log(f"{job_id}.0.0", "on")
    farm.server.kill()
    farm.server.wait()
    gate.touch()
    worker.terminate()
    wait_until(lambda: "waiting for the server" in farm.output("node"), "the worker to wait")
    worker.terminate()
    assert worker.wait(TIMEOUT_S) == 1
    assert "1 result(s), so those tasks will run again" in farm.output("node")


def test_one_that_returns_late_with_a_task_keeps_it(idle_farm, tmp_path):
    farm, gate = idle_farm, tmp_path / "gate"
    farm.start_server(worker_timeout="4s")
    worker = start_short_lived(farm, "node", "5m")
    job_id = farm.submit(job_template(python_step("print('on')\n" + waiting_for(gate))))
    farm.wait_for_log(f"{job_id}.0.0", "on")
    worker.send_signal(signal.SIGSTOP)
    wait_until(lambda: farm.attempts(f"{job_id}.0.0")[0]["outcome"] == "lost", "the loss")
    worker.send_signal(signal.SIGCONT)
    gate.touch()
    farm.wait_for_job(job_id)
    assert [it["outcome"] for it in farm.attempts(f"{job_id}.0.0")] == ["succeeded"]
