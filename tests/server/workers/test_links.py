"""What a real server makes of a worker's problem, and of a second process with its identity."""

import shutil
import signal
import sys

import pytest

from sqi.protocol import link as wire
from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.gates import GatedTask
from tests.support.raw_link import enroll, hello, open_link


def test_a_problem_is_shown_and_keeps_work_away_until_it_is_mended(farm):
    greeting = hello(problem="the disk\x1b[2J\nis full" + "!" * 5000)
    with open_link(farm, enroll(farm)["credential"], greeting) as link:
        assert isinstance(link.receive(), wire.Welcome)
        job_id = farm.submit(job_template(python_step("pass")))
        assert farm.worker("worker")["problem"] == "the disk [2J is full".ljust(500, "!")
        link.send(wire.Heartbeat("a folder is gone"))
        assert link.receive() == wire.Heartbeat()
        wait_until(lambda: farm.worker("worker")["problem"] == "a folder is gone", "the news")
        why = farm.sqi("why", job_id).stdout
        assert "worker would fit, but can take no work: a folder is gone" in why
        link.send(wire.Heartbeat())
        assert [type(link.receive()) for _ in range(2)] == [wire.Heartbeat, wire.Assign]
        assert farm.worker("worker")["problem"] is None


@pytest.mark.skipif(sys.platform != "linux", reason="checks Linux's process trees")
@pytest.mark.own_server
def test_a_copy_that_connects_first_after_a_restart_gives_way_to_the_original(farm):
    farm.start_worker()
    shutil.copytree(farm.root / "worker", farm.root / "copy")
    task = GatedTask(farm)
    farm.workers["worker"].send_signal(signal.SIGSTOP)
    try:
        farm.server.kill()
        farm.server.wait()
        farm.start_server()
        copy = farm.start_worker("copy", wait=False)
        wait_until(lambda: "may be a copy of 'worker'" in farm.output("server"), "the copy to wait")
    finally:
        farm.workers["worker"].send_signal(signal.SIGCONT)
    assert copy.wait(TIMEOUT_S) != 0
    assert "delete identity.json" in farm.output("copy")
    task.open()
    farm.wait_for_job(task.job_id)
    assert (len(task.runs), task.outcomes) == (1, ["succeeded"])


def test_a_moved_worker_that_had_no_tasks_is_let_in_at_once(idle_farm):
    farm = idle_farm
    farm.start_server(worker_timeout="1h")
    credential = enroll(farm)["credential"]
    for place in ("here", "there"):
        with open_link(farm, credential, hello(incarnation=place, data_dir_id=place)) as link:
            assert isinstance(link.receive(), wire.Welcome)


def test_a_moved_worker_is_let_in_once_the_earlier_one_has_timed_out(idle_farm):
    farm = idle_farm
    farm.start_server(worker_timeout="1s")
    credential = enroll(farm)["credential"]
    farm.submit(job_template(python_step("pass")))
    with open_link(farm, credential, hello(data_dir_id="here")) as link:
        _, first = link.receive(), link.receive()
    with open_link(farm, credential, hello(incarnation="second", data_dir_id="there")) as link:
        _, second = link.receive(), link.receive()
    assert second.task_id == first.task_id
    assert farm.attempts(first.task_id)[0]["message"] == "the worker stopped answering"
