"""Real runners and real tasks, without a server."""

import os
import sys
import time

import psutil
import pytest

from sqi.model.plan import Parameter
from sqi.model.states import Outcome
from sqi.worker.execution.supervisor import Supervisor
from tests.support.farm import python_step
from tests.support.supervisor_bench import Bench, environment, living, shell_step

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform == "win32", reason="the tasks use POSIX signals"),
]

# Prints the task's own pid and that of a child which has left its session and lost its parent.
FAMILY = """
import os, signal, subprocess, time
detach = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
print(os.getpid())
subprocess.run([os.sys.executable, "-c", detach])
"""


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("worker")) as bench:
        yield bench


def test_log_is_the_output_of_the_task_and_its_environments_in_order(bench):
    step = python_step(
        "import os; print({{Task.Param.Frame}}, *map(os.getenv, "
        "['COLOUR', 'SQI_CPU_COUNT', 'SQI_RAM_MB']))",
        frames="7",
        stepEnvironments=[environment("Inner", "echo 'openjd_env: COLOUR=red'", "echo inner out")],
    )
    attempt = bench.run(
        step,
        task_parameters={"Frame": Parameter("INT", "7")},
        jobEnvironments=[environment("Outer", "echo outer in", "echo outer out")],
    )
    assert attempt.ending == (Outcome.SUCCEEDED, 0, "")
    assert attempt.log == "outer in\nopenjd_env: COLOUR=red\n7 red 3 700\ninner out\nouter out\n"
    assert not list(bench.data_dir.glob("sessions/*/*"))


@pytest.mark.parametrize(
    ("script", "exit_code", "message"),
    [
        ("exit 3", 3, "exit code 3"),
        ("exit 127", 127, "exit code 127"),
        ("echo 'openjd_fail: no  licence'; exit 1", 1, "no licence"),
        ("kill -SEGV $$", -11, "killed by signal 11 (SIGSEGV)"),
    ],
)
def test_failure_names_its_cause(bench, script, exit_code, message):
    assert bench.run(shell_step(script)).ending == (Outcome.FAILED, exit_code, message)


def test_missing_command_is_named_in_the_result_and_the_log(bench):
    attempt = bench.run(shell_step("", command="no-such-renderer"))
    assert attempt.ending == (Outcome.FAILED, 127, "command not found: no-such-renderer")
    assert "no-such-renderer" in attempt.log


def test_expression_that_fails_on_the_worker_is_a_failure_with_its_cause(bench):
    step = shell_step("echo {{ 1 // (Task.Param.Frame - 7) }}")
    step["parameterSpace"] = python_step("", frames="7")["parameterSpace"]
    attempt = bench.run(step, task_parameters={"Frame": Parameter("INT", "7")}, extensions=["EXPR"])
    assert attempt.result.outcome is Outcome.FAILED
    assert "zero" in attempt.result.message
    assert "zero" in attempt.log


def test_failed_environment_is_named_and_every_entered_one_is_exited(bench):
    environments = [
        environment("First", leave="echo first out"),
        environment("Licence", "exit 4", "echo licence out"),
        environment("Never", "echo never in", "echo never out"),
    ]
    attempt = bench.run(shell_step("echo task"), jobEnvironments=environments)
    message = "environment 'Licence' failed to start: exit code 4"
    assert attempt.ending == (Outcome.FAILED, 4, message)
    assert attempt.log == f"sqi: {message}\nlicence out\nfirst out\n"


def test_failed_exit_is_reported_but_keeps_the_finished_task(bench):
    attempt = bench.run(shell_step("true"), jobEnvironments=[environment("Tidy", leave="exit 5")])
    assert attempt.ending == (
        Outcome.SUCCEEDED,
        0,
        "environment 'Tidy' failed to exit: exit code 5",
    )


def test_secrets_are_redacted_from_log_status_and_message(bench, tmp_path):
    secret = environment("Secret", "echo openjd_redacted_env: KEY=hunter2")
    script = (
        "echo openjd_progress: 40; echo openjd_status: using $KEY; "
        f"until [ -e '{tmp_path}/go' ]; do sleep 0.02; done; echo openjd_fail: bad $KEY; exit 1"
    )
    attempt = bench.start(
        shell_step(script), jobEnvironments=[secret], extensions=["REDACTED_ENV_VARS"]
    )
    bench.until(lambda: attempt.progress and attempt.progress[-1].status)
    (tmp_path / "go").touch()
    assert attempt.finish().result.message == "bad ********"
    assert (attempt.progress[-1].percent, attempt.progress[-1].status) == (40, "using ********")
    assert "hunter2" not in attempt.log


def test_progress_is_rate_limited(bench):
    code = "import time\nfor n in range(500): print(f'openjd_progress: {n / 5}'); time.sleep(0.001)"
    started_at = time.monotonic()
    attempt = bench.run(python_step(code))
    assert 1 <= len(attempt.progress) <= 1 + 4 * (time.monotonic() - started_at)


def test_timeout_fails_the_task_and_says_so(bench):
    attempt = bench.run(shell_step("echo $$; exec sleep 600", timeout=1))
    assert attempt.result.outcome is Outcome.FAILED
    assert attempt.result.message.startswith("timed out")
    assert "sqi: timed out" in attempt.log
    assert not living(attempt.pids)


def test_cancel_gives_notice_then_grace_then_kills_the_whole_tree(bench):
    code = (
        "signal.signal(signal.SIGTERM, lambda *_: print('noticed')); print('up'); time.sleep(600)"
    )
    step = python_step(FAMILY + code, stepEnvironments=[environment("Tidy", leave="echo tidied")])
    cancelation = {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 600}
    step["script"]["actions"]["onRun"]["cancelation"] = cancelation
    attempt = bench.start(step).wait_for("up")
    bench.supervisor.cancel(attempt.id)
    assert len(living(attempt.wait_for("noticed").pids)) == 2
    bench.supervisor.cancel(attempt.id, max_grace_s=0.1)
    assert attempt.finish().result.outcome is Outcome.CANCELED
    assert attempt.log.endswith("tidied\n")
    assert not living(attempt.pids)


def test_child_that_holds_stdout_is_killed_and_does_not_delay_the_end(bench):
    attempt = bench.start(python_step(FAMILY + "print('bye')")).wait_for("bye")
    assert attempt.finish().result.outcome is Outcome.SUCCEEDED
    assert len(attempt.pids) == 2
    assert not living(attempt.pids)


def test_daemon_of_an_environment_lives_until_the_session_ends(bench):
    start = "sleep 600 >/dev/null 2>&1 & echo $!; echo openjd_env: DAEMON=$!"
    daemon = environment("Daemon", start, "kill -0 $DAEMON && echo still there")
    attempt = bench.run(shell_step("kill -0 $DAEMON"), jobEnvironments=[daemon])
    assert attempt.ending == (Outcome.SUCCEEDED, 0, "")
    assert attempt.log.endswith("still there\n")
    assert len(attempt.pids) == 1
    assert not living(attempt.pids)


def test_daemon_that_holds_stdout_does_not_delay_the_entry_and_may_go_on_printing(bench):
    start = "while echo tick; do sleep 0.02; done & echo openjd_env: DAEMON=$!"
    step = shell_step("echo began; sleep 0.3; kill -0 $DAEMON")
    attempt = bench.start(step, jobEnvironments=[environment("Daemon", start)]).wait_for("tick")
    attempt.wait_for("began")
    assert attempt.finish().ending == (Outcome.SUCCEEDED, 0, "")


def test_invalid_bytes_and_a_large_output_arrive_intact(bench):
    code = "import os; os.write(1, b'\\x97\\n')\nfor n in range(10_000): print(f'{n:01000}')"
    lines = bench.run(python_step(code)).log.splitlines()
    assert lines == ["\\x97", *(f"{n:01000}" for n in range(10_000))]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("script", ["echo one line", "seq 20000"])
def test_task_whose_log_cannot_be_written_is_no_success(bench, script):
    (bench.data_dir / f"a{bench.count + 1}.log").symlink_to("/dev/full")
    outcome, exit_code, message = bench.run(shell_step(script)).ending
    assert (outcome, exit_code) == (Outcome.LOST, 0)
    assert "No space left on device" in message


def test_endless_output_keeps_the_runner_small_and_can_be_canceled(bench):
    attempt = bench.start(shell_step("echo $PPID; exec yes " + "y" * 4000)).wait_for("y")
    with attempt.spool.open() as spool:
        runner = psutil.Process(int(spool.readline()))
    sizes = []

    def has_printed_plenty():
        sizes.append(runner.memory_info().rss)
        return attempt.spool.stat().st_size > 100 * 2**20

    bench.until(has_printed_plenty)
    bench.supervisor.cancel(attempt.id)
    assert attempt.finish().result.outcome is Outcome.CANCELED
    assert max(sizes) < 160 * 2**20
    attempt.spool.unlink()


def test_dead_runner_loses_its_attempt_and_its_tree_but_not_its_neighbour(bench):
    step = python_step(FAMILY + "print('up'); time.sleep(600)")
    doomed, neighbour = bench.start(step), bench.start(step)
    doomed.wait_for("up")
    neighbour.wait_for("up")
    psutil.Process(doomed.pids[0]).parent().kill()
    message = "the worker's runner process was killed by signal 9"
    assert doomed.finish().ending == (Outcome.LOST, None, message)
    assert not living(doomed.pids)
    assert len(living(neighbour.pids)) == 2
    bench.supervisor.cancel(neighbour.id)
    assert neighbour.finish().result.outcome is Outcome.CANCELED


def test_runner_is_reused_and_later_retired(tmp_path):
    with Bench(tmp_path, idle_timeout_s=1) as bench:
        first, second = (bench.run(shell_step("echo $PPID")).pids for _ in range(2))
        assert first == second
        assert os.getsid(first[0]) != os.getsid(0)
        bench.until(lambda: not psutil.pid_exists(first[0]))
        assert not list(tmp_path.glob("sessions/*"))


def test_cancel_before_the_runner_is_ready_is_not_lost(tmp_path):
    with Bench(tmp_path) as bench:
        attempt = bench.start(shell_step("exec sleep 600"))
        bench.until(lambda: list(tmp_path.glob("sessions/*")))
        bench.supervisor.cancel(attempt.id)
        assert attempt.finish().result.outcome is Outcome.CANCELED


def test_start_up_kills_what_an_earlier_run_left(tmp_path):
    session = tmp_path / "sessions" / "runner" / "session"
    session.mkdir(parents=True)
    leftover, stranger = (
        psutil.Popen(
            ["sleep", "600"], env={**os.environ, "OPENJD_SESSION_WORKING_DIR": str(folder)}
        )
        for folder in (session, tmp_path / "elsewhere" / "session")
    )
    try:
        Supervisor(tmp_path)
        assert living([leftover.pid, stranger.pid]) == [stranger.pid]
        assert not session.parent.exists()
    finally:
        for process in (leftover, stranger):
            process.kill()
            process.wait()
