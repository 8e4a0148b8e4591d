"""Sessions between tasks, with the test in the server's place."""

import sys

import psutil
import pytest
from msgspec.structs import replace

from sqi.model.matching.requirements import AttributeNeed, Requirements
from sqi.model.states import Outcome
from sqi.protocol.link import Acknowledge, EndSession, Finished, ProfileChanged, Stop
from sqi.worker.data_dir import hold_data_dir
from sqi.worker.journal import Journal
from tests.support.stand_in_server import Server
from tests.support.supervisor_bench import Bench, assignment, environment, living, shell_step

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform == "win32", reason="the tasks are shell scripts"),
]

TASK = shell_step("echo task")
LICENCE = {"jobEnvironments": [environment("Licence", "echo in", "echo out")]}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("worker")) as bench:
        yield bench


def test_daemon_outlives_each_task_but_what_a_task_leaves_does_not(bench):
    background = "sleep 600 >/dev/null 2>&1 & echo $!"
    daemon = {"jobEnvironments": [environment("Daemon", background, None)]}
    first = bench.start(shell_step(background), **daemon).wait_for_result()
    assert first.result.session_is_open
    assert living(first.pids) == first.pids[:1]
    second = bench.start(shell_step(background), after=first, **daemon).wait_for_result()
    assert len(second.pids) == 1
    assert living(first.pids + second.pids) == first.pids[:1]
    second.finish()
    assert not living(first.pids)


@pytest.mark.parametrize("change", [{"step": shell_step("echo task", "Other")}, {"cpu_count": 1}])
def test_other_work_waits_for_the_exit_and_gets_a_new_session(bench, tmp_path, change):
    seat = tmp_path / "seat"
    taking = environment("Seat", f"mkdir {seat} && echo in", f"sleep 0.2; rmdir {seat}; echo out")
    arguments = {"step": TASK, "jobEnvironments": [taking]}
    first = bench.start(**arguments).wait_for_result()
    second = bench.start(after=first, **arguments | change).finish()
    assert first.log == second.log == "in\ntask\nout\n"


def test_task_canceled_while_it_waits_for_an_exit_never_starts(bench):
    first = bench.start(TASK, **LICENCE).wait_for_result()
    second = bench.start(shell_step("echo ran", "Other"), after=first)
    bench.supervisor.cancel(second.id)
    assert (second.finish().result.outcome, second.log) == (Outcome.CANCELED, "")
    first.wait_until_left()


def test_task_that_empties_its_folder_does_not_spoil_the_next(bench):
    step = shell_step('rm -rf "${OPENJD_SESSION_WORKING_DIR:?}"/*')
    step["script"]["embeddedFiles"] = [{"name": "File", "type": "TEXT", "data": "text"}]
    first = bench.start(step).wait_for_result()
    assert bench.start(step, after=first).finish().ending == (Outcome.SUCCEEDED, 0, "")


def test_runner_that_dies_between_tasks_does_not_undo_the_last(bench):
    attempt = bench.start(shell_step("echo $PPID"), **LICENCE).wait_for_result()
    psutil.Process(attempt.pids[0]).kill()
    outcome, _, message = attempt.wait_until_left().ending
    assert outcome is Outcome.SUCCEEDED
    assert message.startswith("the environments were not exited")


def test_session_does_not_wait_long_for_a_silent_server(tmp_path):
    with Bench(tmp_path, answer_timeout_s=0.1) as bench:
        attempt = bench.start(TASK, **LICENCE).wait_for_result().wait_until_left()
        assert attempt.log == "in\ntask\nout\n"


def test_session_waits_longer_for_a_slow_server_but_not_for_ever(tmp_path):
    with Bench(tmp_path, answer_timeout_s=0.01) as bench:
        logs = []
        bench.supervisor.is_server_in_touch = lambda: logs.append(attempt.log) or True
        attempt = bench.start(TASK, **LICENCE)
        assert attempt.wait_for_result().wait_until_left().log == "in\ntask\nout\n"
        assert logs == ["in\ntask\n"] * 11


@pytest.fixture
def server(bench, tmp_path):
    with hold_data_dir(tmp_path, None) as data_dir:
        server = Server(bench, data_dir)
        yield server
        bench.until(lambda: not server.attempts.count)
    assert not server.heard
    assert not list(tmp_path.glob("attempts/*"))


@pytest.mark.parametrize("ending", [EndSession("b"), Stop("b", "canceled"), "drain"])
def test_last_task_is_reported_again_once_the_exit_is_in_its_log(server, ending):
    assert server.ask(assignment("a", TASK, **LICENCE)).session_is_open
    assert not Journal(server.journal.folder.parent).recover()["a"].session_is_open
    assert server.ask(Acknowledge("a"), assignment("b", TASK, **LICENCE)).session_is_open
    if ending == "drain":
        server.attempts.drain()
    else:
        server.say(ending)
    assert replace(server.ask(), usage=None) == Finished("b", Outcome.SUCCEEDED, 0)
    assert server.logs == {"a": "in\ntask\n", "b": "task\nout\n"}
    server.say(Acknowledge("b"))


def test_acknowledged_session_without_a_next_task_exits_into_the_last_log(server):
    server.ask(assignment("a", TASK, **LICENCE))
    server.say(Acknowledge("a"))
    assert server.attempts.ids == ()
    server.bench.until(lambda: server.logs["a"] == "in\ntask\nout\n")


def test_task_that_the_worker_no_longer_fits_is_handed_back_after_the_profile(server):
    needs = Requirements((AttributeNeed("attr.worker.tag.gone", ("true",)),))
    assert isinstance(
        server.ask(replace(assignment("a", TASK), requirements=needs)), ProfileChanged
    )
    result = server.ask()
    assert result.outcome is Outcome.RETURNED
    assert "attr.worker.tag.gone" in result.message
    server.say(Acknowledge("a"))
