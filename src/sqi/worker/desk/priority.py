"""Low CPU and I/O priority for the tasks on a workstation."""

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

_NICE = 19
_AUTOGROUP_INTERVAL_S = 0.25
_watched: set[psutil.Process] = set()


def lower_priority(pid: int) -> None:
    """Of a runner, whose tasks inherit it. Never raises."""
    with suppress(psutil.Error, OSError, RuntimeError):
        runner = psutil.Process(pid)
        if sys.platform == "win32":
            # In a virtual environment the runner is the child of a launcher.
            for process in (runner, *runner.children(recursive=True)):
                process.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
                with suppress(psutil.Error, OSError):
                    process.ionice(psutil.IOPRIO_LOW)
        else:
            runner.nice(_NICE)
        if sys.platform == "linux":
            if runner not in _watched and _read("/proc/sys/kernel/sched_autogroup_enabled") == "1":
                _watched.add(runner)
                threading.Thread(target=_lower_autogroups, args=[runner], daemon=True).start()
            # Not the idle class, in which a busy disk would stop a task altogether.
            runner.ionice(psutil.IOPRIO_CLASS_BE, 7)


def _lower_autogroups(runner: psutil.Process) -> None:
    """Linux shares the CPUs between sessions first, and each task starts one, with a nice of 0.

    Users other than root may change ten autogroups a second, so a refusal is tried again.
    """
    own_group = _read("/proc/self/autogroup").partition(" ")[0]
    while runner.is_running():
        for child in _read(f"/proc/{runner.pid}/task/{runner.pid}/children").split():
            path = f"/proc/{child}/autogroup"
            group, _, nice = _read(path).partition(" nice ")
            if group != own_group and nice != str(_NICE):
                with suppress(OSError):
                    Path(path).write_text(str(_NICE))
        time.sleep(_AUTOGROUP_INTERVAL_S)
    _watched.discard(runner)


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
