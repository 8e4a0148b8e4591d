"""What lets one server carry a large farm."""

import resource
import time

import psutil
import pytest

from sqi.protocol import link as wire
from tests.support.builders import profile
from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import waiting_for
from tests.support.programs import require_program
from tests.support.raw_link import enroll, hello, open_link

pytestmark = pytest.mark.own_server


def store(link, attempt_id, offset, content):
    link.send(wire.LogPiece(attempt_id, offset, content))
    while not isinstance(answer := link.receive(), wire.LogStored):
        pass
    return answer


def logs_in(folder):
    return [path.read_text() for path in folder.rglob("*.log")]


def test_logs_come_more_slowly_on_a_busy_farm_unless_somebody_reads_them(farm):
    step = python_step("pass", frames="1-300", amounts={"amount.worker.vcpu": 1})
    farm.submit(job_template(step))
    with (
        open_link(farm, enroll(farm)["credential"], hello(profile(cpu_count=300))) as link,
        open_link(farm, enroll(farm)["credential"]) as stranger,
    ):
        assert isinstance(link.receive(), wire.Welcome)
        task = link.receive()
        attempt_id = task.attempt_id
        assert store(link, attempt_id, 0, b"one\n") == wire.LogStored(attempt_id, 4, 3.0)
        assert farm.log(task.task_id) == "one\n"
        assert store(link, attempt_id, 0, b"one\ntwo\n") == wire.LogStored(attempt_id, 8, 0.25)

        stranger.send(hello())
        assert store(stranger, attempt_id, 8, b"forged\n").stored_bytes is None
        assert farm.log(task.task_id) == "one\ntwo\n"


def test_a_real_worker_keeps_the_pause_until_somebody_reads_its_log(farm):
    step = python_step("pass", frames="1-3000", amounts={"amount.worker.vcpu": 1})
    farm.submit(job_template(step))
    with open_link(farm, enroll(farm)["credential"], hello(profile(cpu_count=3000))) as link:
        assert isinstance(link.receive(), wire.Welcome)
        farm.start_worker()
        gate = farm.root / "gate"
        code = f"print('one')\n{waiting_for(gate)}print('two'); time.sleep(600)"
        job_id = farm.submit(job_template(python_step(code)))
        wait_until(lambda: logs_in(farm.server_dir) == ["one\n"], "the first line")
        gate.touch()
        wait_until(lambda: logs_in(farm.root / "worker") == ["one\ntwo\n"], "the task to print")
        time.sleep(4 * wire.SHORTEST_LOG_PAUSE_S)  # without the pause, it would upload by now
        assert logs_in(farm.server_dir) == ["one\n"]
        # The pause is 30 s.
        wait_until(lambda: farm.log(f"{job_id}.0.0") == "one\ntwo\n", "the second line", 15)


def test_the_server_makes_room_for_more_connections_than_a_shell_gives_it(idle_farm):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most <= 1024:
        pytest.skip("this machine allows no more")
    idle_farm.launcher = [require_program("prlimit"), f"--nofile=1024:{most}"]
    idle_farm.start_server()
    allowed, _ = psutil.Process(idle_farm.server.pid).rlimit(psutil.RLIMIT_NOFILE)
    assert allowed == min(most, 65_536)
