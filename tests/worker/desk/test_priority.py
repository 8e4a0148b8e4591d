import subprocess
from pathlib import Path

import psutil
import pytest

from sqi.worker.desk import lower_priority
from tests.support.farm import wait_until


@pytest.mark.process
def test_a_task_in_its_own_session_gets_its_runners_low_priority():
    script = "read go; setsid sh -c 'echo $$; exec cat'; true"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["sh", "-c", script], start_new_session=True, **pipes) as runner:
        lower_priority(runner.pid)
        runner.stdin.write(b"\n")
        task = psutil.Process(int(runner.stdout.readline()))
        assert (task.nice(), task.ionice()) == (19, (psutil.IOPRIO_CLASS_BE, 7))
        switch = Path("/proc/sys/kernel/sched_autogroup_enabled")
        if switch.exists() and switch.read_text() == "1\n":
            group = Path(f"/proc/{task.pid}/autogroup")
            wait_until(lambda: group.read_text().endswith("nice 19\n"), "a low autogroup")
    lower_priority(runner.pid)  # which has ended
