"""Time limits from the API to the link, and through a real worker."""

import pytest

from sqi.model.states import Outcome
from sqi.protocol import link as wire
from tests.support.farm import job_template, python_step, wait_until
from tests.support.raw_link import enroll, hello, open_link
from tests.support.scripted_workers import ScriptedWorker
from tests.support.supervisor_bench import living

HANG = """
import os, subprocess, sys, time
sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
child = subprocess.Popen(sleep, start_new_session=True)
print(os.getpid(), child.pid, "up")
time.sleep(600)
"""


@pytest.mark.parametrize("path", ["/queues", "/farms"])
def test_a_put_keeps_the_limits_that_it_leaves_out(farm, path):
    limits = {"timeout_seconds": 60, "stall_timeout_seconds": 0}
    item = f"{path}/{farm.api.post(path, json={'name': 'night', **limits}).json()['id']}"
    assert farm.api.put(item, json={"name": "night"}).json().items() >= limits.items()
    changed = farm.api.put(item, json={"name": "night", "timeout_seconds": None}).json()
    assert (changed["timeout_seconds"], changed["stall_timeout_seconds"]) == (None, 0)
    assert farm.api.put(item, json={"name": "night", "timeout_seconds": -1}).status_code == 400


@pytest.mark.parametrize("is_known", [True, False])
def test_only_a_worker_that_knows_of_stall_limits_hears_of_a_change(farm, is_known):
    enrolled = enroll(farm)
    with open_link(farm, enrolled["credential"], hello(knows_stall_limits=is_known)) as link:
        worker = ScriptedWorker(link, enrolled["worker_id"])
        job_id = farm.submit(job_template(python_step("pass")), stall_timeout_seconds=60)
        assigned = worker.next(wire.Assign)
        assert assigned.stall_timeout_s == 60
        change = {"stall_timeout_seconds": 5, "timeout_seconds": 1, "max_attempts": 1}
        assert farm.api.patch(f"/jobs/{job_id}", json=change).status_code == 200
        if is_known:
            assert link.receive() == wire.StallLimit(assigned.attempt_id, 5)
        stop = link.receive()
        assert (type(stop), stop.is_timeout) == (wire.Stop, True)
        worker.finish(assigned, Outcome.CANCELED)
    farm.wait_for_job(job_id, "failed")
    [task] = farm.get(f"/jobs/{job_id}/tasks", sort_by="duration")["items"]
    assert task["failure_reason"] == stop.reason
    assert task["duration_seconds"] >= 1


@pytest.mark.slow
@pytest.mark.own_server
@pytest.mark.parametrize("flag", ["timeout", "stall-timeout"])
def test_a_hung_task_is_killed_with_its_tree_after_a_restart(farm, flag):
    farm.start_worker()
    job_id = farm.submit(job_template(python_step(HANG)), max_attempts=1)
    task_id = farm.tasks(job_id)[0]["id"]
    farm.wait_for_log(task_id, "up")
    pids = list(map(int, farm.log(task_id).split()[:2]))
    farm.server.kill()
    farm.server.wait()
    farm.start_server()
    farm.sqi("queues", "set", "default", f"--{flag}", "2s")
    farm.wait_for_job(job_id, "failed")
    reason = farm.tasks(job_id)[0]["failure_reason"]
    assert f"of 2s; `sqi edit JOB --{flag} DURATION`" in reason
    assert farm.log(task_id).endswith(f"sqi: {reason}\n")
    wait_until(lambda: not living(pids), "the processes to end")
