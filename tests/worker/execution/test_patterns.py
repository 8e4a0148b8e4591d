import sys

import pytest

from sqi.model.states import Outcome
from sqi.worker.execution.runner.output import SessionOutput, Stream
from sqi.worker.execution.runner.patterns import PatternWatch
from sqi.worker.execution.runner.task_log import TaskLog
from tests.support.supervisor_bench import Bench, environment, shell_step

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the tasks are shell scripts")

PATTERNS = {"fail": ["never", "(?i)cuda error"], "retry": ["^no licence"]}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("worker")) as bench:
        yield bench


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("echo CUDA error 1 >&2", (Outcome.FAILED, 0, "a fail pattern matched: CUDA error 1")),
        ("printf 'cuda error'", (Outcome.FAILED, 0, "a fail pattern matched: cuda error")),
        ("true CUDA error", (Outcome.SUCCEEDED, 0, "")),
        ("echo no licence yet", (Outcome.SUCCEEDED, 0, "")),
        ("echo no licence free; exit 3", (Outcome.DEFERRED, 3, "no licence free")),
        ("echo no licence; echo CUDA error", (Outcome.DEFERRED, 0, "no licence")),
        ("echo it has no licence; exit 3", (Outcome.FAILED, 3, "exit code 3")),
    ],
)
@pytest.mark.process
def test_patterns_decide_the_outcome(bench, script, ending):
    assert bench.run(shell_step(script), **PATTERNS).ending == ending


@pytest.mark.parametrize(
    ("enter", "leave", "outcome", "message"),
    [
        ("echo no licence; exit 1", "true", Outcome.DEFERRED, "no licence"),
        ("echo never", "true", Outcome.FAILED, "failed to start: a fail pattern matched: never"),
        ("true", "echo never", Outcome.SUCCEEDED, "failed to exit: a fail pattern matched: never"),
    ],
)
@pytest.mark.process
def test_environments_are_watched_too(bench, enter, leave, outcome, message):
    environments = [environment("Tool", enter, leave)]
    attempt = bench.run(shell_step("echo task"), jobEnvironments=environments, **PATTERNS)
    assert attempt.ending[0] is outcome
    assert attempt.ending[2].endswith(message)
    assert ("task" in attempt.log.splitlines()) == (outcome is Outcome.SUCCEEDED)


@pytest.mark.process
def test_line_of_an_earlier_task_in_the_session_excuses_nothing(bench):
    step = shell_step("test -e seen && exit 3; touch seen; echo no licence")
    first = bench.start(step, **PATTERNS).wait_for_result()
    second = bench.start(step, after=first, **PATTERNS).finish()
    assert second.ending == (Outcome.FAILED, 3, "exit code 3")


@pytest.mark.parametrize(
    ("before_count", "text", "pattern", "outcome"),
    [
        (63_995, "CUDA error", "CUDA error", Outcome.FAILED),
        (17 * 64_000 - 5, "CUDA error", "CUDA error", Outcome.FAILED),
        (63_990, "CUDA error", "error$", Outcome.FAILED),
        (63_990, "CUDA errors: 0", "error$", Outcome.SUCCEEDED),
        (64_000, "CUDA error", "^CUDA", Outcome.SUCCEEDED),
    ],
)
@pytest.mark.process
def test_long_line_is_searched_as_one(bench, before_count, text, pattern, outcome):
    step = shell_step(f"printf '%0{before_count}d{text}' 0")
    assert bench.run(step, fail=[pattern]).result.outcome is outcome


@pytest.mark.process
def test_timeout_is_not_excused(bench):
    attempt = bench.run(shell_step("echo no licence; exec sleep 600", timeout=1), **PATTERNS)
    assert attempt.result.outcome is Outcome.FAILED


@pytest.mark.process
def test_malformed_pattern_is_named(bench):
    assert "'(' is not valid RE2" in bench.run(shell_step("true"), fail=["("]).result.message


def test_lines_past_the_log_limit_count_and_our_own_do_not(tmp_path):
    log = TaskLog(lambda: (tmp_path / "log").open("ab"), max_bytes=4)
    output = SessionOutput(log)
    output.fail_watch = PatternWatch(["limit"])
    Stream(output).feed(b"openjd_progress: 1000\nover the limit at last\n")
    log.close()
    assert "sqi: the log reached its limit" in (tmp_path / "log").read_text()
    assert "at last" not in (tmp_path / "log").read_text()
    assert output.fail_watch.line == "over the limit at last"
