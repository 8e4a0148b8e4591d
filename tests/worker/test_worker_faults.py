"""What goes wrong on a worker: crashes, clones, a lost server."""

import shutil
import signal
import sys
import time

import psutil
import pytest

from sqi.model.profile import MAX_TEXT_LENGTH
from tests.support.farm import TIMEOUT_S, job_template, wait_until
from tests.support.gates import GatedTask
from tests.support.relay import Relay
from tests.support.supervisor_bench import living, shell_step

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="checks Linux's process trees")

# Prints the task's pid and that of an orphan with no session, environment or ear for SIGTERM.
STUBBORN = "trap '' TERM; (env -i setsid sleep 600 & echo $!); echo $$; echo up; exec sleep 600"


def test_no_crash_leaves_a_process_and_lost_attempts_have_their_own_cap(idle_farm):
    farm = idle_farm
    farm.start_server(max_lost_attempts=3)
    farm.start_worker()
    job_id = farm.submit(job_template(shell_step(f"{{ {STUBBORN}; }} >>{farm.root}/runs")))
    (farm.root / "runs").touch()

    def tree_of_run(index):
        runs = farm.root / "runs"
        wait_until(lambda: runs.read_text().count("up") > index, "the task to run")
        pids = [int(word) for word in runs.read_text().split("up")[index].split()]
        assert len(living(pids)) == 2
        return pids, psutil.Process(pids[1]).parent()

    pids, runner = tree_of_run(0)
    runner.kill()
    wait_until(lambda: not living(pids), "the tree to die with its runner", timeout_s=5)

    pids, runner = tree_of_run(1)
    farm.workers["worker"].kill()
    wait_until(lambda: not living(pids), "the tree to die with its agent", timeout_s=5)
    farm.start_worker(wait=False)

    pids, runner = tree_of_run(2)
    runner.suspend()  # so that neither can clear up after the other
    farm.workers["worker"].kill()
    farm.workers["worker"].wait()
    runner.kill()
    assert len(living(pids)) == 2
    farm.start_worker(wait=False)
    farm.wait_for_job(job_id, expect="failed")
    assert not living(pids)
    assert [a["outcome"] for a in farm.attempts(farm.tasks(job_id)[0]["id"])] == ["lost"] * 3
    assert not list(farm.root.glob("worker/sessions/*"))
    wait_until(lambda: not list(farm.root.glob("worker/attempts/*")), "an empty journal")


def test_clone_is_turned_away_and_the_first_worker_goes_on(farm):
    farm.start_worker()
    task = GatedTask(farm)
    shutil.copytree(farm.root / "worker", farm.root / "clone")
    assert farm.start_worker("clone", wait=False).wait(TIMEOUT_S) != 0
    assert "delete identity.json" in farm.output("clone")
    assert len(task.living()) == 2
    task.open()
    farm.wait_for_job(task.job_id)
    assert task.outcomes == ["succeeded"]
    assert farm.log(task.id) == "waiting\npassed\n"
    assert "lost the link" not in farm.output("worker")


def test_stop_on_disconnect_kills_tasks_before_the_server_gives_them_up(idle_farm):
    farm = idle_farm
    farm.start_server(worker_timeout="5s")
    with Relay(farm.url) as relay:
        farm.start_worker(url=relay.url, env={"SQI_WORKER_STOP_ON_DISCONNECT": "true"})
        task = GatedTask(farm)
        relay.cut()
        cut_at = time.monotonic()
        task.wait_until_dead()
        assert task.outcomes == [None]
        assert time.monotonic() - cut_at > 2
        relay.mend()
        task.open()
        farm.wait_for_job(task.job_id)
    assert task.outcomes == ["lost", "succeeded"]
    assert "stop_on_disconnect" in farm.output("worker")


def test_profile_past_a_limit_stops_the_start_but_not_a_running_worker(farm):
    config = "worker: {{capability_tags: ['note={}']}}"
    too_long = config.format("x" * (MAX_TEXT_LENGTH + 1))
    assert farm.start_worker(config=too_long, wait=False).wait(TIMEOUT_S) == 2
    assert "shorten it" in farm.output("worker")

    farm.start_worker(config=config.format("short"))
    (farm.root / "worker.yaml").write_text(too_long)
    farm.workers["worker"].send_signal(signal.SIGHUP)
    wait_until(lambda: "keeping what was found before" in farm.output("worker"), "the warning")
    step = shell_step("true")
    farm.wait_for_job(farm.submit(job_template(step)))
    assert "capabilities changed" not in farm.output("worker")


def test_what_a_task_says_reaches_the_workers_log_as_plain_text(farm):
    farm.start_worker()
    step = shell_step(r"printf 'openjd_fail: \033]0;title\007 \033[2J'; exit 1")
    farm.wait_for_job(farm.submit(job_template(step), max_attempts=1), expect="failed")
    assert r"failed (\x1b]0;title\x07 \x1b[2J)" in farm.output("worker")
