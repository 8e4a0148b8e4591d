"""What every benchmark needs: a real server, timing, and a way to state a result."""

import contextlib
import io
import os
import re
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.farm import Farm, job_template

RUN_COUNT = 3


@dataclass
class Row:
    work: str
    measured: str
    target: str
    is_met: bool | None  # None for a figure that is only reported

    def __str__(self):
        verdict = {True: "yes", False: "**no**", None: ""}[self.is_met]
        return f"| {self.work} | {self.measured} | {self.target} | {verdict} |"


def quietly():
    """A Farm prints its processes' output as it ends."""
    return contextlib.redirect_stdout(io.StringIO())


@contextlib.contextmanager
def temporary_farm():
    """Nothing is started yet, and the user's own farm and settings are left alone."""
    with tempfile.TemporaryDirectory(prefix="sqi-bench-") as root:
        before = dict(os.environ)
        for name in before:
            if name.startswith(("SQI_", "XDG_", "PYTHONDONTWRITE")):
                del os.environ[name]
        os.environ["HOME"] = root
        farm = Farm(Path(root))
        try:
            yield farm
        except BaseException:
            farm.__exit__()  # prints what its processes said
            raise
        finally:
            with quietly():
                farm.__exit__()
            os.environ.clear()
            os.environ.update(before)


def command_job(task_count, *command, tag=None, chunk_size=None):
    """Tasks of one vCPU each, which run /bin/true unless told otherwise."""
    program, *arguments = command or ["/bin/true"]
    frames = {"name": "Frame", "type": "INT", "range": f"1-{task_count}"}
    if chunk_size:
        chunks = {"defaultTaskCount": chunk_size, "rangeConstraint": "CONTIGUOUS"}
        frames |= {"type": "CHUNK[INT]", "range": f"1-{task_count * chunk_size}", "chunks": chunks}
    needs = {"amounts": [{"name": "amount.worker.vcpu", "min": 1}]}
    if tag:
        needs["attributes"] = [{"name": f"attr.tag.{tag}", "anyOf": ["true"]}]
    action = {"command": program, "args": arguments} if arguments else {"command": program}
    step = {
        "name": "Work",
        "parameterSpace": {"taskParameterDefinitions": [frames]},
        "hostRequirements": needs,
        "script": {"actions": {"onRun": action}},
    }
    return job_template(step, **({"extensions": ["TASK_CHUNKING"]} if chunk_size else {}))


def check_recorded(farm, job_id, task_count):
    """Every task succeeded, at its first attempt."""
    assert farm.get(f"/jobs/{job_id}")["task_counts"]["succeeded"] == task_count
    assert farm.get(f"/jobs/{job_id}/attempts", limit=1)["total"] == task_count


def seconds_of(work):
    started_s = time.perf_counter()
    work()
    return time.perf_counter() - started_s


def median_seconds(work, count=15):
    return statistics.median(seconds_of(work) for _ in range(count))


def xargs_rate(task_count=2000, *command):
    """Commands a second that `xargs -P2` starts."""
    program, argument = command or ("/bin/true", "x")
    arguments = ["xargs", "-P2", "-n1", program]
    lines = f"{argument}\n".encode() * task_count
    return task_count / seconds_of(lambda: subprocess.run(arguments, input=lines, check=True))


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def memory_mb(process):
    """Resident, with its children."""
    return sum(member.memory_info().rss for member in family(process)) / 1e6


def peak_memory_mb(process):
    """The most that each of its processes has had, added up."""
    texts = (Path(f"/proc/{member.pid}/status").read_text() for member in family(process))
    return sum(int(re.search(r"VmHWM:\s*(\d+)", text)[1]) for text in texts) * 1024 / 1e6


def cpu_seconds(process):
    return sum(sum(member.cpu_times()[:4]) for member in family(process))
