"""A real worker that holds short tasks is killed, cut off and stopped, at any point."""

import sys
from collections import Counter

import pytest

from tests.support.farm import TIMEOUT_S, job_template, wait_until
from tests.support.relay import Relay
from tests.support.supervisor_bench import shell_step

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="the tasks are shell scripts"),
]

TASK_COUNT, SLOT_COUNT = 400, 2
FAULTS = ("kill", "cut", "kill", "stop", "kill")


def test_every_run_is_on_record_and_only_running_tasks_are_lost(idle_farm):
    farm, runs = idle_farm, idle_farm.root / "runs"
    runs.touch()
    farm.start_server(max_lost_attempts=10)
    # Every other task prints, since one that does not is reported by a shorter path.
    step = shell_step(f"echo $SQI_TASK_ID >>{runs}; case $SQI_TASK_ID in *[02468]) echo out; esac")
    frames = {"name": "Frame", "type": "INT", "range": f"1-{TASK_COUNT}"}
    step["parameterSpace"] = {"taskParameterDefinitions": [frames]}
    step["hostRequirements"] = {"amounts": [{"name": "amount.worker.vcpu", "min": 1}]}
    job_id = farm.submit(job_template(step), retry_delay_seconds=0)
    env = {"SQI_WORKER_HARDWARE_CPU_COUNT": str(SLOT_COUNT)}

    with Relay(farm.url) as relay:
        farm.start_worker(url=relay.url, env=env)
        for fault in FAULTS:
            goal = min(TASK_COUNT, len(runs.read_text().split()) + 20)
            wait_until(lambda: len(runs.read_text().split()) >= goal, "more tasks")  # noqa: B023
            agent = farm.workers["worker"]
            if fault == "cut":
                relay.cut()
                relay.mend()
                continue
            agent.kill() if fault == "kill" else agent.terminate()
            agent.wait(TIMEOUT_S)
            farm.start_worker(url=relay.url, env=env, wait=False)
        farm.wait_for_job(job_id)
        wait_until(lambda: not list(farm.root.glob("worker/attempts/*")), "an empty journal")

    attempts = farm.get(f"/jobs/{job_id}/attempts", limit=1000)["items"]
    succeeded, lost = (
        Counter(it["task_id"] for it in attempts if it["outcome"] == outcome)
        for outcome in ("succeeded", "lost")
    )
    ran = Counter(runs.read_text().split())
    assert (len(succeeded), succeeded.total()) == (TASK_COUNT, TASK_COUNT)
    assert succeeded <= ran <= succeeded + lost
    assert lost.total() <= SLOT_COUNT * FAULTS.count("kill")
    for task_id in succeeded:
        assert farm.log(task_id) == ("out\n" if task_id[-1] in "02468" else "")
    assert "Traceback" not in farm.output("worker") + farm.output("server")
