"""Tasks that run until the test lets them end, and leave traces that it can check."""

import psutil

from sqi.worker.execution.processes import is_alive
from tests.support.farm import job_template, python_step, wait_until

SMALL = {"amount.worker.vcpu": 0.25}  # so that several tasks fit on any machine

_CODE = """
import os, pathlib, subprocess, sys, time
gate = pathlib.Path({folder!r})
detach = (
    "import subprocess as s; "
    "print(s.Popen(['sleep', '600'], stdout=s.DEVNULL, start_new_session=True).pid)"
)
orphan = int(subprocess.run([sys.executable, "-c", detach], stdout=subprocess.PIPE).stdout)
with open(gate / "runs", "a") as runs:
    print(os.getpid(), orphan, file=runs)
{first}
print("waiting")
while not (gate / "open").exists():
    time.sleep(0.02)
print("passed")
"""


def waiting_for(path):
    """Task code that goes on once a file exists."""
    return f"import os, time\nwhile not os.path.exists({str(path)!r}): time.sleep(0.02)\n"


class GatedTask:
    """A one-task job, submitted and running. Each run also leaves a detached grandchild."""

    def __init__(self, farm, name="gate", *, first="", cancelation=None):
        self.farm = farm
        self.folder = farm.root / name
        self.folder.mkdir()
        code = _CODE.format(folder=str(self.folder), first=first)
        step = python_step(code, amounts=SMALL)
        if cancelation:
            step["script"]["actions"]["onRun"]["cancelation"] = cancelation
        self.job_id = farm.submit(job_template(step))
        self.id = farm.tasks(self.job_id)[0]["id"]
        farm.wait_for_log(self.id, "waiting")

    @property
    def runs(self):
        lines = (self.folder / "runs").read_text().splitlines()
        return [[int(pid) for pid in line.split()] for line in lines]

    @property
    def outcomes(self):
        return [attempt["outcome"] for attempt in self.farm.attempts(self.id)]

    def open(self):
        (self.folder / "open").touch()

    def living(self, run=0):
        return [pid for pid in self.runs[run] if is_living(pid)]

    def wait_until_dead(self, run=0, **timeout):
        wait_until(lambda: not self.living(run), "the task's processes to end", **timeout)


def is_living(pid):
    try:
        return is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False
