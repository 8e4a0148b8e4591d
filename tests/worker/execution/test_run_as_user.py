"""A worker that runs as root, with tasks that run as `nobody`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from sqi.errors import InputError
from sqi.worker.execution.task_user import find_task_user, prepare_work_dir
from tests.support.farm import job_template, wait_until
from tests.support.supervisor_bench import environment, living, shell_step
from tests.support.task_user import start_worker_for_nobody

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux"),
]


@pytest.fixture
def open_folder():
    """Unlike pytest's own folders, every user can reach it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


def submit(farm, step, **job):
    return farm.tasks(farm.submit(job_template(step, **job)))[0]["id"]


def first_ending(farm, task_id):
    return wait_until(
        lambda: next((each for each in farm.attempts(task_id) if each["outcome"]), None), "an end"
    )


def run(farm, step, **job):
    task_id = submit(farm, step, **job)
    ending = first_ending(farm, task_id)
    assert ending["outcome"] == "succeeded", ending
    return farm.log(task_id)


def test_tasks_are_the_user_and_reach_nothing_of_the_workers(farm, open_folder):
    data_dir = open_folder / "data"
    agent, token = start_worker_for_nobody(farm, data_dir, XDG_RUNTIME_DIR="/run/user/0")

    who = 'id -u; id -G; echo "$USER $LOGNAME $HOME [$XDG_RUNTIME_DIR]"; touch made'
    truth = subprocess.check_output(["sh", "-c", "id -u nobody; id -G nobody"], text=True)
    home = os.path.expanduser("~nobody")
    step = {**shell_step(who), "stepEnvironments": [environment("Both", "id -un", "id -un")]}
    assert run(farm, step) == f"nobody\n{truth}nobody nobody {home} []\nnobody\n"

    private = [
        *(data_dir / name for name in ("", "identity.json", "attempts", "worker.lock")),
        *(f"/proc/{pid}/{name}" for pid in (agent.pid, "$PPID") for name in ("environ", "fd")),
    ]
    look = "".join(f"test -e {path} -a ! -r {path} || echo {path}; " for path in private)
    assert run(farm, shell_step(look)) == ""
    seen = run(farm, shell_step(f"env; tr '\\0' ' ' </proc/{agent.pid}/cmdline; echo"))
    assert "--join-token ***" in seen
    assert token not in seen + farm.output("worker")
    assert "as root" not in farm.output("worker")

    # Clean-up goes through neither links nor a change of modes, and takes read-only folders.
    kept = open_folder / "kept"
    kept.mkdir()
    (kept / "file").write_text("root's")
    litter = f"ln -s {kept} link; ln -s {kept} ../link; mkdir -p a/b; chmod 500 a; pwd"
    session = Path(run(farm, shell_step(litter)).strip())
    assert session.is_relative_to(data_dir)
    wait_until(lambda: not session.exists(), "the session's folder to go")

    family = "trap '' TERM; setsid sleep 600 & echo $! $$; echo up; wait"
    for end in ("cancel", "kill the runner", "kill the agent"):
        job_id = farm.submit(job_template(shell_step(family)))
        task_id = farm.tasks(job_id)[0]["id"]
        farm.wait_for_log(task_id, "up")
        pids = [int(word) for word in farm.log(task_id).split()[:2]]
        if end == "kill the runner":
            psutil.Process(pids[1]).parent().kill()
            assert first_ending(farm, task_id)["outcome"] == "lost"
        elif end == "kill the agent":
            agent.kill()
        if end != "kill the agent":
            farm.sqi("cancel", job_id)
        wait_until(lambda pids=pids: not living(pids), "the tree to die", timeout_s=5)
    assert (kept / "file").read_text() == "root's"
    assert "Traceback" not in farm.output("worker")


def test_tasks_run_though_the_user_can_reach_neither_data_nor_python(farm, open_folder):
    farm.root.chmod(0o700)
    start_worker_for_nobody(farm, farm.root / "data", TMPDIR=str(open_folder))
    script = {"name": "Run", "type": "TEXT", "runnable": True, "data": "#!/bin/sh\npwd; echo é $1"}
    action = {"command": "{{Task.File.Run}}", "args": ["{{ 6 * 7 }}"], "timeout": 60}
    step = {"name": "Work", "script": {"embeddedFiles": [script], "actions": {"onRun": action}}}
    session, text = run(farm, step, extensions=["EXPR"]).splitlines()
    assert Path(session).is_relative_to(open_folder)
    assert text == "é 42"

    notice = {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 1}
    slow = shell_step("trap 'echo noticed' TERM; sleep 600 & wait", timeout=1, cancelation=notice)
    task_id = submit(farm, slow)
    assert first_ending(farm, task_id)["message"].startswith("timed out")
    assert "noticed" in farm.log(task_id)

    hidden = farm.root / "python"
    hidden.write_text("#!/bin/sh\n")
    hidden.chmod(0o755)
    step["script"] = {"actions": {"onRun": {"command": str(hidden)}}}
    ending = first_ending(farm, submit(farm, step))
    assert ending["message"] == f"command cannot be executed: {hidden}"
    assert "Traceback" not in farm.output("worker")


def test_unknown_user_stops_the_start(idle_farm):
    env = {"SQI_WORKER_RUN_AS_USER": "no-such-user"}
    assert idle_farm.spawn("worker", "sqi-worker", "start", env=env).wait(60) == 2
    assert "this machine has no user 'no-such-user'" in idle_farm.output("worker")


def test_worker_that_is_not_root_is_refused():
    os.seteuid(54321)
    try:
        with pytest.raises(InputError, match="start the worker as root"):
            find_task_user("nobody")
    finally:
        os.seteuid(0)


@pytest.mark.parametrize("name", ["", "root"])
def test_tasks_as_root_give_a_warning(name, caplog):
    assert find_task_user(name) is None
    assert "tasks will run as root" in caplog.text


def test_interpreter_that_the_user_cannot_execute_gives_a_warning(tmp_path, monkeypatch, caplog):
    tmp_path.chmod(0o700)
    (tmp_path / "python").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert find_task_user("nobody")
    assert "nobody cannot execute the worker's Python" in caplog.text


def test_data_directory_that_the_user_could_replace_is_refused(open_folder):
    (open_folder / "data").mkdir()
    open_folder.chmod(0o777)
    with pytest.raises(InputError, match=f"nobody can change {open_folder},"):
        prepare_work_dir(open_folder / "data", find_task_user("nobody"))


def test_link_in_place_of_the_temporary_folder_is_not_followed(tmp_path, open_folder, monkeypatch):
    tmp_path.chmod(0o700)
    (tmp_path / "data").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(open_folder))
    user = find_task_user("nobody")
    work_dir = prepare_work_dir(tmp_path / "data", user)
    work_dir.rmdir()
    work_dir.symlink_to(tmp_path)
    with pytest.raises(PermissionError, match="not a folder of root's"):
        prepare_work_dir(tmp_path / "data", user)
    assert tmp_path.stat().st_mode & 0o777 == 0o700
