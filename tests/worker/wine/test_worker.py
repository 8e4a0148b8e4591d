"""A whole Windows worker, under Wine, on a farm whose server runs on Linux."""

import time

import psutil
import pytest

from tests.support.farm import job_template, wait_until
from tests.support.wine import PYTHON, portable_step, windows_path

pytestmark = [pytest.mark.own_server, pytest.mark.slow]

GRACE_S = 6
NO_NOTICE = "sqi: the system refused to send the task its notice (Ctrl-Break)"
WITH_NOTICE = {"cancelation": {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": GRACE_S}}

# One child holds the task's output open. The other is detached and has lost its parent.
FAMILY = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGBREAK, lambda *_: print("noticed"))
sleeper = [sys.executable, "-c", "import time; time.sleep(200)", {marker!r}]
subprocess.Popen(sleeper, stdout=sys.stdout, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP)
detach = "import subprocess as s, sys; s.Popen(sys.argv[1:], creationflags=s.DETACHED_PROCESS)"
subprocess.run([sys.executable, "-c", detach, *sleeper], check=True)
print("started")
for _ in range(2000):
    if os.path.exists({gate!r}):
        break
    time.sleep(0.1)
"""

# A daemon that holds the output of its onEnter, and prints what each task leaves in a file.
START = """
import subprocess, sys
subprocess.Popen([sys.executable, "-u", *sys.argv[1:]], stdout=sys.stdout)
print("openjd_env: Mixed_Case=set")
"""
SERVE = """
import os, pathlib, time
for _ in range(4000):
    if os.path.exists("ask"):
        print("served", pathlib.Path("ask").read_text())
        os.remove("ask")
    time.sleep(0.05)
"""
ASK = """
import os, pathlib, time
ask = {{ repr_py(Session.WorkingDirectory / "ask") }}
assert ask == os.path.abspath("ask"), ask
pathlib.Path("draft").write_text("{{Task.Param.Frame}} " + os.environ["MIXED_CASE"])
os.rename("draft", ask)
while os.path.exists(ask):
    time.sleep(0.05)
"""

# Asks Wine alone, with none of our code, whether it can send Ctrl-Break. Wine 8 cannot.
BREAK_PROBE = """
import ctypes, subprocess as s, sys
if len(sys.argv) == 1:  # start again, with a console
    sys.exit(s.run([sys.executable, __file__, "inner"], creationflags=s.CREATE_NO_WINDOW,
                   stdout=sys.stdout).returncode)
child = s.Popen([sys.executable, "-c", "input()"], stdin=s.PIPE, stdout=s.DEVNULL,
                creationflags=s.CREATE_NEW_PROCESS_GROUP)
print("sent" if ctypes.windll.kernel32.GenerateConsoleCtrlEvent(1, child.pid) else "refused")
child.kill()
"""


class Family:
    """A running task with two descendants, watched from Linux, where Wine's view cannot mislead."""

    def __init__(self, farm, **action):
        self._marker = f"family-of-{farm.url}"
        self.gate = farm.root / "finish"
        code = FAMILY.format(marker=self._marker, gate=windows_path(self.gate))
        self.job_id = farm.submit(job_template(portable_step(code, action=action)))
        self.task_id = farm.tasks(self.job_id)[0]["id"]
        farm.wait_for_log(self.task_id, "started")

    def descendants(self):
        processes = psutil.process_iter(["cmdline"])
        return [each for each in processes if self._marker in (each.info["cmdline"] or ())]

    def wait_for_death(self):
        wait_until(lambda: not self.descendants(), "the task's descendants to die")


def first_ending(farm, task_id):
    return wait_until(
        lambda: next((each for each in farm.attempts(task_id) if each["outcome"]), None),
        "the attempt to end",
    )


def test_tasks_go_to_the_system_that_they_ask_for(farm, wine):
    def submit(family):
        code = "import sys; print('frame {{Task.Param.Frame}} ran on', sys.platform)"
        step = portable_step(code, frames="1-3", attributes={"attr.worker.os.family": [family]})
        return farm.submit(job_template(step))

    linux = farm.start_worker("linux")
    jobs = {"win32": submit("windows"), "linux": submit("linux")}
    farm.wait_for_job(jobs["linux"])
    # The Linux worker has passed over the older job.
    assert not any(farm.attempts(task["id"]) for task in farm.tasks(jobs["win32"]))
    assert farm.get(f"/jobs/{jobs['win32']}/why")["steps"][0]["verdict"] == "unmatched"

    workers = {"linux": linux, "win32": wine.start_worker(farm)}
    farm.wait_for_job(jobs["win32"])
    for platform, job_id in jobs.items():
        tasks = farm.tasks(job_id)
        assert len(tasks) == 3
        for frame, task in enumerate(tasks, 1):
            assert [a["worker_id"] for a in farm.attempts(task["id"])] == [workers[platform]["id"]]
            assert f"frame {frame} ran on {platform}\n" in farm.log(task["id"])


def test_a_failure_keeps_its_exit_code_and_its_text(wine_farm):
    code = "import sys; sys.stdout.buffer.write('Szene_ä_場面\\r\\n'.encode()); sys.exit(7)"
    task_id = wine_farm.tasks(wine_farm.submit(job_template(portable_step(code))))[0]["id"]
    ending = first_ending(wine_farm, task_id)
    assert (ending["outcome"], ending["exit_code"]) == ("failed", 7)
    assert "Szene_ä_場面\n" in wine_farm.log(task_id)


def test_a_file_that_is_no_program_cannot_be_executed(wine_farm):
    text = {"name": "Text", "type": "TEXT", "filename": "text.exe", "data": "no program"}
    script = {"actions": {"onRun": {"command": "{{Task.File.Text}}"}}, "embeddedFiles": [text]}
    job_id = wine_farm.submit(job_template({"name": "Work", "script": script}))
    ending = first_ending(wine_farm, wine_farm.tasks(job_id)[0]["id"])
    assert (ending["outcome"], ending["exit_code"]) == ("failed", 126), ending["message"]


def test_a_daemon_serves_each_task_and_ends_with_its_session(wine_farm):
    marker = f"daemon-of-{wine_farm.url}"
    files = [
        {"name": "Serve", "type": "TEXT", "data": SERVE},
        {"name": "Start", "type": "TEXT", "data": START},
    ]
    enter = {"command": "python", "args": ["{{Env.File.Start}}", "{{Env.File.Serve}}", marker]}
    daemon = {"name": "Daemon", "script": {"embeddedFiles": files, "actions": {"onEnter": enter}}}
    step = portable_step(ASK, frames="1-2", stepEnvironments=[daemon])
    job_id = wine_farm.submit(job_template(step, extensions=["EXPR"]))
    wine_farm.wait_for_job(job_id)
    logs = [wine_farm.log(task["id"]) for task in wine_farm.tasks(job_id)]
    assert [log.splitlines()[-1] for log in logs] == ["served 1 set", "served 2 set"]
    commands = (each.info["cmdline"] or () for each in psutil.process_iter(["cmdline"]))
    assert not any(marker in command for command in commands)

    missing = portable_step("pass")
    missing["script"]["actions"]["onRun"]["command"] = "no-such-renderer"
    task_id = wine_farm.tasks(wine_farm.submit(job_template(missing)))[0]["id"]
    assert first_ending(wine_farm, task_id)["message"] == "command not found: no-such-renderer"


def test_a_finished_task_leaves_no_process(wine_farm):
    family = Family(wine_farm)
    assert len(family.descendants()) == 2
    family.gate.touch()
    wine_farm.wait_for_job(family.job_id)
    family.wait_for_death()


def test_cancel_kills_the_whole_tree(wine_farm):
    family = Family(wine_farm)
    assert len(family.descendants()) == 2
    wine_farm.sqi("cancel", family.job_id)
    family.wait_for_death()
    assert first_ending(wine_farm, family.task_id)["outcome"] == "canceled"
    assert wine_farm.log(family.task_id) == "started\n"


def test_cancel_tries_notice_and_waits_out_the_grace_before_it_kills(wine_farm, wine):
    wine.add_file(r"C:\probe.py", BREAK_PROBE)
    sign_of_notice = {"sent": "noticed", "refused": NO_NOTICE}[
        wine.run(PYTHON, r"C:\probe.py").stdout.strip()
    ]
    family = Family(wine_farm, **WITH_NOTICE)
    assert len(family.descendants()) == 2
    canceled_at = time.monotonic()
    wine_farm.sqi("cancel", family.job_id)
    family.wait_for_death()
    assert time.monotonic() - canceled_at >= GRACE_S
    assert first_ending(wine_farm, family.task_id)["outcome"] == "canceled"
    assert wine_farm.log(family.task_id) == f"started\n{sign_of_notice}\n"


def test_a_timeout_fails_the_attempt_and_kills_the_whole_tree(wine_farm):
    family = Family(wine_farm, timeout=20)
    descendants = family.descendants()
    assert len(descendants) == 2
    ending = first_ending(wine_farm, family.task_id)
    assert ending["outcome"] == "failed"
    assert "timed out" in ending["message"]
    # A retry may have descendants of its own by now.
    wait_until(lambda: not set(descendants) & set(family.descendants()), "the first tree to die")


def test_dots_hold_off_a_stall_timeout_which_then_kills_the_whole_tree(wine_farm):
    dots = "import time\nfor _ in range(16): print(end='.', flush=True); time.sleep(0.5)"
    template = job_template(portable_step(dots))
    wine_farm.wait_for_job(wine_farm.submit(template, stall_timeout_seconds=5, max_attempts=1))
    family = Family(wine_farm)
    change = {"stall_timeout_seconds": 2, "max_attempts": 1}
    wine_farm.api.patch(f"/jobs/{family.job_id}", json=change).raise_for_status()
    assert "printed nothing" in first_ending(wine_farm, family.task_id)["message"]
    family.wait_for_death()


@pytest.mark.process
def test_run_as_user_is_refused(wine):
    code = "from sqi.worker.execution.task_user import find_task_user; find_task_user('render')"
    wine.add_file(r"C:\refusal.py", f"try:\n {code}\nexcept Exception as error:\n print(error)")
    assert "does not work on Windows" in wine.run(PYTHON, r"C:\refusal.py").stdout


def test_a_killed_agent_takes_its_tree_with_it(wine_farm):
    family = Family(wine_farm)
    assert len(family.descendants()) == 2
    wine_farm.workers["windows"].kill()
    family.wait_for_death()
