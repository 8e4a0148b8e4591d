"""Runners that freeze, at each point where the agent waits for one."""

import sys

import pytest

from sqi.model.states import Outcome
from sqi.worker.execution.watchdog import Patience
from tests.support.farm import freeze
from tests.support.supervisor_bench import Bench, environment, living, shell_step

pytestmark = [
    pytest.mark.slow,
    pytest.mark.process,
    pytest.mark.skipif(sys.platform != "linux", reason="the tasks freeze their runners"),
]

# Prints its own pid, an orphan's and its runner's.
FAMILY = "echo $$; (setsid sleep 600 & echo $!); echo $PPID; echo up; exec sleep 600"
LICENCE = {"jobEnvironments": [environment("Licence", "echo in", "echo out")]}
NOTICE = {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 600}


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, patience=Patience(answer_s=2)) as bench:
        yield bench


def freeze_runner(attempt):
    freeze(attempt.pids[-1])
    return attempt


def test_cancel_kills_the_tree_without_the_grace_of_a_notice_that_was_never_sent(bench):
    attempt = freeze_runner(bench.start(shell_step(FAMILY, cancelation=NOTICE)).wait_for("up"))
    bench.supervisor.cancel(attempt.id)
    assert attempt.finish().result.outcome is Outcome.CANCELED
    assert not living(attempt.pids)


def test_timeout_holds_even_if_it_comes_from_a_parameter(bench, tmp_path):
    script = f"echo $$ $PPID >{tmp_path}/pids; kill -STOP $PPID; exec sleep 600"
    attempt = bench.run(
        shell_step(script, timeout="{{Param.Limit}}"),
        extensions=["FEATURE_BUNDLE_1"],
        parameterDefinitions=[{"name": "Limit", "type": "INT", "default": 2}],
    )
    assert attempt.result.outcome is Outcome.FAILED
    assert attempt.result.message.startswith("timed out")
    assert not living(map(int, (tmp_path / "pids").read_text().split()))


def test_silence_loses_a_task_that_has_no_timeout(tmp_path):
    with Bench(tmp_path, patience=Patience(answer_s=2, silence_s=0)) as bench:
        attempt = freeze_runner(bench.start(shell_step(FAMILY)).wait_for("up")).finish()
    assert attempt.ending == (Outcome.LOST, None, "the worker's runner process stopped answering")
    assert not living(attempt.pids)


def test_runner_that_answers_gets_a_grace_period_longer_than_the_deadline(tmp_path):
    script = "trap 'sleep 7; echo saved; exit' TERM; echo up; sleep 600 & wait"
    with Bench(tmp_path, patience=Patience(answer_s=6)) as bench:
        attempt = bench.start(shell_step(script, cancelation=NOTICE), **LICENCE).wait_for("up")
        bench.supervisor.cancel(attempt.id)
        assert attempt.finish().log == "in\nup\nsaved\nout\n"


def test_session_that_does_not_end_is_killed_and_the_task_stays_done(bench):
    attempt = freeze_runner(
        bench.start(shell_step("echo $PPID"), **LICENCE).wait_for_result()
    ).finish()
    assert attempt.ending[0] is Outcome.SUCCEEDED
    assert attempt.ending[2].endswith("not exited: the worker's runner process stopped answering")
    assert not living(attempt.pids)


def test_task_that_a_frozen_runner_never_took_goes_to_another(bench):
    first = freeze_runner(bench.run(shell_step("echo $PPID")))
    larger_than_a_pipe = shell_step("echo ran")
    larger_than_a_pipe["script"]["embeddedFiles"] = [
        {"name": "Large", "type": "TEXT", "data": "x" * 300_000}
    ]
    second = bench.run(larger_than_a_pipe)
    assert (second.result.outcome, second.log) == (Outcome.SUCCEEDED, "ran\n")
    assert not living(first.pids)


def test_idle_runner_that_does_not_exit_is_killed(tmp_path):
    with Bench(tmp_path, patience=Patience(answer_s=2), idle_timeout_s=1) as bench:
        attempt = bench.start(shell_step("echo $PPID; exit 1")).wait_for_result()
        freeze_runner(attempt)
        bench.until(lambda: not living(attempt.pids) and not list(tmp_path.glob("sessions/*")))


def test_runner_that_never_starts_costs_the_task_nothing(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import signal; signal.raise_signal(signal.SIGSTOP)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Bench(tmp_path, patience=Patience(answer_s=0.1, start_s=0.1)) as bench:
        outcome, _, message = bench.run(shell_step("true")).ending
    assert outcome is Outcome.RETURNED
    assert message == "the worker cannot start a runner process: it stopped answering"
