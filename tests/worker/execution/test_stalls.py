"""Tasks that stop printing, under a stall timeout."""

import sys

import pytest

from sqi.model.states import Outcome
from sqi.protocol.link import StallLimit
from sqi.worker.execution.runner import stalls
from sqi.worker.execution.watchdog import Patience
from tests.support.supervisor_bench import Bench, environment, living, shell_step

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform == "win32", reason="the tasks are shell scripts"),
]

# Prints its own pid and an orphan's.
FAMILY = "echo $$; (sleep 600 & echo $!); echo up; sleep 600 & wait"
NOTICE = {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 1}
STALLED = "timed out: it printed nothing for the stall timeout of 1s; `sqi edit JOB --stall-timeout"


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as bench:
        yield bench


def limit(bench, attempt, stall_s):
    bench.call(bench.supervisor.limit_stall, StallLimit(attempt.id, stall_s))
    return attempt


def assert_stalled(attempt):
    assert (attempt.result.outcome, attempt.result.is_stalled) == (Outcome.FAILED, True)
    assert STALLED in attempt.result.message
    assert f"sqi: {attempt.result.message}\n" in attempt.log
    assert attempt.pids
    assert not living(attempt.pids)


def test_a_limit_reaches_a_running_task_which_fails_even_if_it_exits_with_0(bench):
    step = shell_step(f"trap 'echo saved; exit 0' TERM; {FAMILY}", cancelation=NOTICE)
    attempt = bench.start(
        step, retry=["up"], jobEnvironments=[environment("E", "true", "echo out")]
    )
    assert_stalled(limit(bench, attempt.wait_for("up"), 1).finish())
    assert attempt.log.endswith("out\n")


def test_a_silent_entry_is_ended(bench):
    attempt = bench.start(shell_step("echo ran"), jobEnvironments=[environment("Licence", FAMILY)])
    assert_stalled(limit(bench, attempt, 1).finish())
    assert attempt.result.message.startswith("environment 'Licence' failed to start: timed out")
    assert "ran" not in attempt.log


def test_output_without_a_line_end_counts(bench):
    dots = "for i in 1 2 3 4 5 6 7 8 9 10; do printf .; sleep 0.25; done"
    attempt = limit(bench, bench.start(shell_step(dots)), 2).finish()
    assert (attempt.result.outcome, attempt.log) == (Outcome.SUCCEEDED, "..........\n")


@pytest.mark.slow
def test_a_task_that_ignores_its_notice_is_killed(bench):
    attempt = bench.start(shell_step(f"trap '' TERM; {FAMILY}", cancelation=NOTICE))
    assert_stalled(limit(bench, attempt, 1).finish())


@pytest.mark.slow
def test_progress_counts_and_an_exit_may_be_silent(bench):
    step = shell_step("for i in 1 2 3 4 5 6 7 8; do echo openjd_progress: $i; sleep 0.5; done")
    attempt = bench.start(step, jobEnvironments=[environment("E", "true", "sleep 4")])
    assert limit(bench, attempt, 3).finish().ending == (Outcome.SUCCEEDED, 0, "")


@pytest.mark.slow
def test_a_limit_that_is_lifted_ends_nothing(bench):
    attempt = limit(bench, bench.start(shell_step("echo up; sleep 4")), 3).wait_for("up")
    assert limit(bench, attempt, 0).finish().result.outcome is Outcome.SUCCEEDED


@pytest.mark.slow
def test_a_runner_that_freezes_while_it_ends_the_task_is_killed(tmp_path):
    step = shell_step(f"trap 'kill -STOP $PPID; sleep 600' TERM; {FAMILY}", cancelation=NOTICE)
    with Bench(tmp_path, patience=Patience(answer_s=2)) as bench:
        attempt = limit(bench, bench.start(step), 1).finish()
    assert (attempt.result.outcome, attempt.result.is_stalled) == (Outcome.FAILED, True)
    assert not living(attempt.pids)


def test_time_that_the_machine_slept_is_no_silence(monkeypatch):
    moments = iter([0.0, 0.0, 1.0, 3600.0, 3601.0])
    with monkeypatch.context() as patch:
        patch.setattr(stalls.time, "monotonic", lambda: next(moments))
        silence = stalls.Silence()
        assert [silence.measure(count) for count in (5, 5, 5, 6)] == [0, 1, 3, 0]
