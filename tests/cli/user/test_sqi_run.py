import signal
import sys

import psutil
import pytest

from sqi.connect.local import find_local_server
from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The temporary folder of the commands, which each test expects to find empty again."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_output_goes_to_stdout_and_the_users_server_settings_are_ignored(idle_farm, scratch):
    first = python_step("print('frame {{Task.Param.Frame}}')", "Render", frames="1-2")
    last = python_step("print('encoded')", "Encode", dependencies=[{"dependsOn": "Render"}])
    idle_farm.write_template(job_template(first, last))
    (idle_farm.root / "click.py").write_text("raise SystemExit('the wrong click')")

    settings = {"SQI_SERVER_WORKER_TIMEOUT": "nonsense", "SQI_TOKEN": "of-another-farm"}
    result = idle_farm.sqi("run", "job.json", env=settings)

    expected = ["frame 1", "frame 2", "encoded"]
    assert [line for line in result.stdout.splitlines() if line in expected] == expected
    assert result.stdout.endswith("\n")
    assert "3/3 done" in result.stderr
    assert find_local_server() is None
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_a_failing_task_is_retried_and_fails_the_command(idle_farm):
    idle_farm.write_template(job_template(python_step("print('trying'); raise SystemExit(7)")))
    result = idle_farm.sqi("run", "job.json", expect=1)
    assert result.stdout.splitlines().count("trying") == 3
    assert "1 failed" in result.stderr


@pytest.mark.slow
def test_a_failed_frame_holds_back_only_the_frame_that_needs_it(idle_farm):
    code = "import time; assert {{Task.Param.Frame}} > 1; time.sleep(1.5)"
    comp = python_step(
        "print('comp {{Task.Param.Frame}}')",
        "Comp",
        frames="1-2",
        dependencies=[{"dependsOn": "Render"}],
        stepEnvironments=[{"name": "Links", "variables": {"SQI_FRAME_DEPENDENCIES": "Render"}}],
    )
    idle_farm.write_template(job_template(python_step(code, "Render", frames="1-2"), comp))
    result = idle_farm.sqi("run", "job.json", "--max-attempts=1", expect=1)
    assert [it for it in result.stdout.splitlines() if it.startswith("comp")] == ["comp 2"]
    assert "2/4 done, 1 failed, 1 canceled" in result.stderr


@pytest.mark.slow
def test_a_later_step_that_cannot_run_here_ends_the_command_at_once(idle_farm, scratch):
    slow = python_step("import time; time.sleep(200)", "Slow")
    unfit = python_step(
        "pass",
        "Unfit",
        attributes={"attr.worker.tag.absent": ["true"]},
        dependencies=[{"dependsOn": "Slow"}],
    )
    idle_farm.write_template(job_template(slow, unfit))
    result = idle_farm.sqi("run", "job.json", expect=1)
    assert "step Unfit cannot run on this machine" in result.stderr
    assert "absent" in result.stderr
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_a_bad_template_or_worker_configuration_is_bad_input(idle_farm, scratch):
    idle_farm.write_template(job_template(python_step("{{Param.Unknown}}")), "bad.json")
    assert "bad.json" in idle_farm.sqi("run", "bad.json", expect=2).stderr

    idle_farm.write_template(job_template(python_step("pass")))
    (idle_farm.root / "config").mkdir()
    (idle_farm.root / "config" / "sqi-worker.yaml").write_text("wroker: {}\n")
    assert "wroker" in idle_farm.sqi("run", "job.json", expect=2).stderr
    assert not list(scratch.iterdir())


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_an_interrupted_run_leaves_nothing_behind(idle_farm, scratch, number):
    step = python_step("import time; print('rendering'); time.sleep(200)")
    command = idle_farm.spawn("run", "sqi", "run", idle_farm.write_template(job_template(step)))
    wait_until(lambda: "\nrendering\n" in idle_farm.output("run"), "the task to start")
    family = psutil.Process(command.pid).children(recursive=True)
    assert len(family) >= 3

    command.send_signal(number)

    assert command.wait(TIMEOUT_S) == 1
    wait_until(lambda: not any(map(is_alive, family)), "the farm to end", timeout_s=5)
    assert not list(scratch.iterdir())
    assert "Traceback" not in idle_farm.output("run")


@pytest.mark.slow
def test_a_usage_pool_ends_the_command_at_once(idle_farm):
    step = python_step("pass", amounts={"amount.worker.usagepool.arnold": 1})
    result = idle_farm.sqi("run", idle_farm.write_template(job_template(step)), expect=1)
    assert "arnold" in result.stderr
    assert "`sqi submit` does" in result.stderr


@pytest.mark.slow
def test_a_fail_pattern_fails_a_task_and_its_last_line_is_ended(idle_farm):
    idle_farm.write_template(job_template(python_step("print('CUDA error', end='')")))
    result = idle_farm.sqi(
        "run", "job.json", "--fail-on", "CUDA e.ror", "--max-attempts", "1", expect=1
    )
    assert "CUDA error" in result.stdout.splitlines()
    assert result.stdout.endswith("\n")
    assert "1 failed" in result.stderr
    assert "fail_on" in idle_farm.sqi("run", "job.json", "--fail-on", "(", expect=2).stderr
