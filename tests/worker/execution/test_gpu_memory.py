"""GPU memory by attempt, from the stand-in for NVML. No real driver was recorded."""

import os
import subprocess
import sys
import threading

import psutil
import pytest
from msgspec.structs import replace

from sqi.capabilities.native import isolation, nvml
from sqi.model.attempt_usage import AttemptUsage
from sqi.model.states import Outcome
from sqi.protocol.link import Finished
from sqi.worker.execution import gpu_memory
from tests.support.farm import job_template, wait_until
from tests.support.hosts.gpus import compile_stand_in
from tests.support.supervisor_bench import assignment, shell_step

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is built for Linux"),
]

NAME = "libnvidia-ml.so.1"
RESULT = Finished(
    "a", Outcome.SUCCEEDED, usage=AttemptUsage(run_seconds=1, cpu_seconds=1, peak_memory_mb=1)
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_stand_in("nvml", tmp_path_factory.mktemp("nvml") / NAME)


@pytest.fixture(autouse=True)
def table(library, tmp_path, monkeypatch):
    """The file from which the stand-in lists processes."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent))
    monkeypatch.setenv("STAND_IN_NVML", "gs")
    monkeypatch.setenv("STAND_IN_NVML_LOG", str(tmp_path / "starts"))
    monkeypatch.setenv("STAND_IN_NVML_PROCESSES", str(tmp_path / "processes"))
    monkeypatch.setattr(gpu_memory, "INTERVAL_S", 0.01)
    monkeypatch.setattr(gpu_memory, "_IDLE_S", 0)
    return tmp_path / "processes"


def with_gpu():
    assign = assignment("a", shell_step(":"))
    return replace(assign, allotment=replace(assign.allotment, gpu_ids=("0",)))


def is_watching():
    return any(thread.name == "gpu-memory" for thread in threading.enumerate())


@pytest.mark.parametrize("is_old", [False, True])
def test_cards_and_slices_are_summed_and_a_process_in_both_lists_counts_once(
    library, table, tmp_path, monkeypatch, is_old
):
    if is_old:
        library = compile_stand_in("nvml", tmp_path / NAME, "-DOLD_DRIVER")
        monkeypatch.setenv("STAND_IN_NVML", "gg")
    crowd = "".join(f"0 c {pid} 1\n" for pid in range(100, 200))
    table.write_text(f"0 c 7 300\n0 g 7 300\n1 c 7 50\n0 g 8 20\n0 c 9 -1\n{crowd}")
    used_mb = {pid: size >> 20 for pid, size in nvml.watch(str(library))().items()}
    assert used_mb == {7: 350, 8: 20} | dict.fromkeys(range(100, 200), 1)


def test_an_attempt_gets_the_peak_of_its_own_processes_only(table, monkeypatch):
    answers = []
    share_out = gpu_memory._share_out
    monkeypatch.setattr(gpu_memory, "_share_out", lambda *it: answers.append(share_out(*it)))

    def tell(text):
        table.write_text(text)
        count = len(answers)
        wait_until(lambda: len(answers) > count + 1, "two more answers")

    script = "exec 3<&0; for n in 1 2; do cat <&3 & echo $!; done; wait"
    with subprocess.Popen(["sh", "-c", script], stdin=-1, stdout=-1) as runner:
        one, two = int(runner.stdout.readline()), int(runner.stdout.readline())
        meter = gpu_memory.GpuMeter()
        meter.begin(runner.pid, with_gpu())
        tell(f"0 c {one} 300\n0 c {two} 200\n0 c {os.getpid()} 9000\n0 c 4194305 1\n")
        tell(f"0 c {one} 100\n")
        assert meter.end(runner.pid, RESULT).usage.peak_gpu_memory_mb == 500

        table.unlink()
        wait_until(lambda: not is_watching(), "the watcher to rest")
        meter.begin(runner.pid, with_gpu())
        tell(f"0 c {os.getpid()} 9000\n")
        assert meter.end(runner.pid, RESULT).usage.peak_gpu_memory_mb is None
    wait_until(lambda: not is_watching(), "the watcher to rest")


@pytest.mark.parametrize("fault", ["hang", "crash", "mismatch"])
def test_a_broken_driver_costs_the_figure_and_is_left_alone(fault, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("STAND_IN_NVML", fault)
    monkeypatch.setattr(isolation, "DEADLINE_S", 0.5)
    meter = gpu_memory.GpuMeter()
    meter.begin(1, with_gpu())
    wait_until(lambda: not is_watching(), "the watcher to give up")
    assert meter.end(1, RESULT) == RESULT
    assert "NVML does not answer" in caplog.text
    processes = (it.info for it in psutil.process_iter(["ppid", "cmdline"]))
    assert "nvml_watcher" not in str([it for it in processes if it["ppid"] == os.getpid()])

    meter.begin(1, with_gpu())
    assert not is_watching()


def test_a_task_without_a_gpu_starts_nothing():
    gpu_memory.GpuMeter().begin(1, assignment("a", shell_step(":")))
    assert not is_watching()


@pytest.mark.slow
def test_the_figure_reaches_the_api_from_a_real_worker(farm, table):
    names = ("LD_LIBRARY_PATH", *(it for it in os.environ if it.startswith("STAND_IN_NVML")))
    farm.start_worker(env={name: os.environ[name] for name in names} | {"STAND_IN_NVML": "g"})
    job_id = farm.submit(job_template(shell_step(f"echo 0 c $$ 640 > {table}; sleep 4")))
    farm.wait_for_job(job_id)
    assert farm.attempts(f"{job_id}.0.0")[0]["peak_gpu_memory_mb"] == 640
