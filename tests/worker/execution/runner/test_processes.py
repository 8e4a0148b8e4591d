"""How actions are started, and what becomes of their processes."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import psutil
import pytest

from sqi.model.states import Outcome
from tests.support.supervisor_bench import Bench, environment, living, shell_step

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform != "linux", reason="the tasks read /proc"),
]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("worker")) as bench:
        yield bench


def test_a_runner_loads_neither_the_model_nor_the_sessions_library():
    code = "import sys, sqi.worker.execution.runner.__main__; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded & {"openjd.expr", "openjd.model", "openjd.sessions"} == {"openjd.expr"}


def test_a_task_inherits_no_descriptor_and_no_ignored_signal_from_a_runner_without_threads(bench):
    script = "ls /proc/$$/fd; ls /proc/$PPID/task | wc -l; yes | head -1"
    assert bench.run(shell_step(script)).log == "0\n1\n2\n1\ny\n"


@pytest.mark.parametrize(
    ("content", "mode", "ending"),
    [
        (b"exit 5", 0o700, (5, "exit code 5")),
        (b"exit 5", 0o600, (126, "command cannot be executed: FOLDER/tool")),
        (b"#!/no/python\n", 0o700, (127, "command not found: the interpreter of tool")),
        (b"MZ\0", 0o700, (126, "command cannot be executed: tool (it is for another system)")),
    ],
)
def test_a_command_is_sought_on_the_actions_path(bench, tmp_path, content, mode, ending):
    (tmp_path / "tool").write_bytes(content)
    (tmp_path / "tool").chmod(mode)
    path = {"name": "Path", "variables": {"PATH": f"/nowhere:{tmp_path}"}}
    _, code, message = bench.run(shell_step("", command="tool"), jobEnvironments=[path]).ending
    assert (code, message.replace(str(tmp_path), "FOLDER")) == ending


def test_an_argument_that_is_too_long_fails_the_task_and_not_the_worker(bench):
    attempt = bench.run(shell_step("{{ 'x' * 200000 }}"), extensions=["EXPR"])
    assert attempt.result.outcome is Outcome.FAILED
    assert "Argument list too long" in attempt.result.message


def test_a_notice_comes_with_the_end_of_the_grace_period(bench):
    notice = {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 600}
    script = "trap 'cat cancel_info.json; exit' TERM; echo up; sleep 600 >/dev/null 2>&1 & wait"
    attempt = bench.start(shell_step(script, cancelation=notice)).wait_for("up")
    bench.supervisor.cancel(attempt.id)
    end = datetime.fromisoformat(json.loads(attempt.finish().log[3:])["NotifyEnd"])
    assert 300 < (end - datetime.now(UTC)).total_seconds() <= 600


def test_a_failed_exit_after_a_failed_task_is_a_warning(bench):
    attempt = bench.run(shell_step("exit 3"), jobEnvironments=[environment("E", leave="exit 4")])
    (warning,) = attempt.result.report.warnings
    assert (attempt.result.message, warning.kind) == ("exit code 3", "failed-exit")
    assert warning.message == "environment 'E' failed to exit: exit code 4"


def test_an_environment_exits_though_a_task_has_removed_the_sessions_folder(bench):
    licence = environment("Licence", leave="echo freed")
    assert bench.run(shell_step('rm -r "$PWD"'), jobEnvironments=[licence]).log == "freed\n"


def test_embedded_files_whose_long_names_start_alike_stay_apart(bench):
    names = {"n" * 250 + end: end for end in "ab"}
    step = shell_step("cat" + "".join(f" {{{{Task.File.{name}}}}}" for name in names))
    step["script"]["embeddedFiles"] = [
        {"name": name, "type": "TEXT", "data": data} for name, data in names.items()
    ]
    assert bench.run(step, extensions=["FEATURE_BUNDLE_1"]).log == "ab\n"


def test_a_wrappers_file_does_not_replace_the_tasks_file_of_the_same_name(bench):
    def files(data):
        return [{"name": "Run", "type": "TEXT", "filename": "run.sh", "data": data}]

    step = shell_step("sh {{Task.File.Run}}")
    step["script"]["embeddedFiles"] = files("echo task")
    hook = {"command": "sh", "args": ["{{Env.File.Run}}", "{{WrappedAction.Args}}"]}
    hooks = dict.fromkeys(["onWrapEnvEnter", "onWrapTaskRun", "onWrapEnvExit"], hook)
    script = {"actions": hooks, "embeddedFiles": files('echo wrapper; sh "$@"')}
    job = {"jobEnvironments": [{"name": "Wrapper", "script": script}]}
    assert bench.run(step, extensions=["EXPR", "WRAP_ACTIONS"], **job).log == "wrapper\ntask\n"


def test_a_malformed_variable_stops_the_entry(bench):
    typo = environment("Typo", "echo openjd_env: A; exec sleep 600")
    outcome, _, message = bench.run(shell_step("true"), jobEnvironments=[typo]).ending
    assert outcome is Outcome.FAILED
    assert message.endswith("give NAME=value, or that as a JSON string: openjd_env: A")


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_daemon_prints_into_the_log_of_the_task_that_it_serves(bench, is_wrapped):
    serve = "while read n <ask; do echo sqi_warning: served $n; echo >done; done"
    environments = [environment("Daemon", f"mkfifo ask done; ({serve}) & echo $!", None)]
    if is_wrapped:
        hook = {"command": "{{WrappedAction.Command}}", "args": ["{{WrappedAction.Args}}"]}
        hooks = dict.fromkeys(["onWrapEnvEnter", "onWrapTaskRun", "onWrapEnvExit"], hook)
        environments.insert(0, {"name": "Wrapper", "script": {"actions": hooks}})
    job = {"jobEnvironments": environments, "extensions": ["EXPR", "WRAP_ACTIONS"]}
    step = shell_step("echo >>count; wc -l <count >ask; read line <done")
    first = bench.start(step, **job).wait_for_result()
    second = bench.start(step, after=first, **job).finish()
    assert first.log.endswith("\nsqi_warning: served 1\n")
    assert second.log == "sqi_warning: served 2\n"
    assert [it.message for it in second.result.report.warnings] == ["served 2"]
    assert not living(first.pids)


def test_a_child_that_a_daemon_starts_during_a_task_outlives_that_task(bench):
    serve = "read line <ask; sleep 600 & echo $! >done; wait"
    daemon = environment("Daemon", f"mkfifo ask done; ({serve}) >/dev/null 2>&1 &", None)
    step = shell_step("echo >ask; cat done; setsid sleep 600 >/dev/null 2>&1 & echo $!")
    attempt = bench.start(step, jobEnvironments=[daemon]).wait_for_result()
    assert living(attempt.pids) == attempt.pids[:1]
    assert not living(attempt.finish().pids)


def test_orphans_that_end_are_collected_while_the_task_runs(bench):
    attempt = bench.start(shell_step("(true & echo $!); echo up; exec sleep 600")).wait_for("up")
    bench.until(lambda: not psutil.pid_exists(attempt.pids[0]))
    bench.supervisor.cancel(attempt.id)
    assert attempt.finish().result.outcome is Outcome.CANCELED
