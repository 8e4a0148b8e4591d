"""Tasks on a real worker: logs, progress, cancel, crashes and stopping."""

import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.farm import TIMEOUT_S, command_path, job_template, python_step, wait_until
from tests.support.gates import SMALL, GatedTask

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="checks Linux's process trees")

IGNORE_NOTICE = {
    "first": "import signal; signal.signal(signal.SIGTERM, lambda *_: print('noticed'))",
    "cancelation": {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 600},
}


def test_tasks_share_a_worker_report_live_and_can_be_canceled(farm):
    farm.start_worker(env={"SQI_TOKEN": farm.admin_token, "STUDIO": "ours"})
    report = (
        "names = ['STUDIO', 'SQI_TOKEN', 'SQI_WORKER_JOIN_TOKEN', 'SQI_CPU_COUNT']\n"
        "print(*map(os.getenv, names))\n"
        "print('openjd_progress: 40')"
    )
    kept, canceled = GatedTask(farm, "kept", first=report), GatedTask(farm, "canceled")
    wait_until(lambda: farm.get(f"/tasks/{kept.id}")["progress_percent"] == 40, "the progress")

    farm.sqi("cancel", canceled.job_id)
    canceled.wait_until_dead()
    farm.wait_for_job(canceled.job_id, expect="canceled")
    assert len(kept.living()) == 2

    kept.open()
    farm.wait_for_job(kept.job_id)
    assert farm.log(kept.id) == "ours None None 1\nopenjd_progress: 40\nwaiting\npassed\n"
    assert not kept.living()

    large = farm.submit(job_template(python_step("for n in range(3000): print(n, 'é' * 500)")))
    farm.wait_for_job(large)
    assert farm.log(farm.tasks(large)[0]["id"]) == "".join(
        f"{n} {'é' * 500}\n" for n in range(3000)
    )
    wait_until(lambda: not list((farm.root / "worker/attempts").iterdir()), "an empty journal")
    assert not list(farm.root.glob("worker/sessions/*/*"))


def test_killed_runner_or_agent_takes_the_task_tree_along_and_the_task_is_retried(farm):
    farm.start_worker()
    task = GatedTask(farm)

    psutil.Process(task.runs[0][0]).parent().kill()
    task.wait_until_dead(run=0, timeout_s=5)
    wait_until(lambda: len(task.runs) == 2, "the second run")

    farm.workers["worker"].kill()
    task.wait_until_dead(run=1, timeout_s=5)

    task.open()
    farm.start_worker(wait=False)
    farm.wait_for_job(task.job_id)
    assert task.outcomes == ["lost", "lost", "succeeded"]
    assert len(farm.get("/workers")["items"]) == 1


def test_first_signal_drains_and_second_hands_back(farm):
    farm.start_worker()
    worker = farm.workers["worker"]
    quick, slow = GatedTask(farm, "quick"), GatedTask(farm, "slow", **IGNORE_NOTICE)

    worker.send_signal(signal.SIGTERM)
    wait_until(lambda: "finishing 2 running" in farm.output("worker"), "the drain")
    late = farm.submit(job_template(python_step("pass", amounts=SMALL)))
    quick.open()
    farm.wait_for_job(quick.job_id)

    worker.send_signal(signal.SIGINT)
    assert worker.wait(TIMEOUT_S) == 0
    assert not slow.living()
    assert "Traceback" not in farm.output("worker")
    assert slow.outcomes == ["returned"]
    assert "noticed" in farm.log(slow.id)
    assert farm.tasks(late)[0]["status"] == "ready"
    assert not list((farm.root / "worker/attempts").iterdir())


@pytest.mark.own_server
def test_worker_follows_its_parent_promptly_even_without_a_server(farm):
    command = [command_path("sqi-worker"), "start", "--exit-with-parent"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=farm.root) as worker:
        try:
            task = GatedTask(farm, **IGNORE_NOTICE)
            farm.server.kill()
            worker.stdin.close()
            assert worker.wait(15) == 0
        finally:
            worker.kill()
    assert not task.living()
