"""The CPU time and peak memory of real process trees, through a real runner."""

import os
import shlex
import sys
import time
from pathlib import Path

import psutil
import pytest

from sqi.model.states import Outcome
from sqi.worker.execution.processes import ProcessTree
from sqi.worker.execution.runner.metering import Meter, meter
from sqi.worker.execution.runner.metering.readings import Reader
from tests.support.farm import job_template, python_step
from tests.support.memory_groups import hog
from tests.support.supervisor_bench import Bench, environment, shell_step
from tests.support.task_user import start_worker_for_nobody

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform != "linux", reason="the figures are those of Linux"),
    pytest.mark.xdist_group(__name__),
]

BURN = "import time\nwhile time.process_time() < 0.2: pass"
# Samples come at least once a second, and more often at first.
LINGER = "import time; time.sleep(1.5)"
DAEMON = """
import sys
held = b"x" * (60 << 20)
while True:
    exec(open(sys.argv[1]).read())
    open(sys.argv[2], "w").close()
"""


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("bench")) as shared:
        yield shared


def python(code, *arguments):
    return shlex.join([sys.executable, "-S", "-c", code, *map(str, arguments)])


def usage_of(bench, step):
    attempt = bench.run(step)
    assert attempt.result.outcome == Outcome.SUCCEEDED, attempt.log
    return attempt.result.usage


def test_an_empty_task_is_not_charged_with_the_runners_memory_or_an_earlier_tasks(bench):
    assert 150 <= usage_of(bench, python_step(hog(150))).peak_memory_mb < 180

    usage = usage_of(bench, shell_step(":"))
    assert 1 <= usage.peak_memory_mb < 10
    assert 0 < usage.cpu_seconds < 0.1
    assert usage.peak_gpu_memory_mb is None


def test_a_brief_task_that_is_smaller_than_the_runner_is_still_measured(bench):
    assert 20 <= usage_of(bench, shell_step(python(hog(20)))).peak_memory_mb < 45


def test_cpu_time_counts_children_that_were_waited_for_detached_or_left_behind(bench, tmp_path):
    done = tmp_path / "done"
    left = python(f"{BURN}\nopen({str(done)!r}, 'w').close(); time.sleep(60)")
    script = (
        f"{python(BURN)}; (setsid {python(BURN)} &) | cat; "
        f"(setsid {left} >/dev/null 2>&1 &); until [ -e {done} ]; do sleep 0.1; done"
    )
    usage = usage_of(bench, shell_step(script))
    assert 0.59 <= usage.cpu_seconds < 1.1
    assert usage.run_seconds >= 0.59


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="the kernel does not say")
def test_threads_that_take_turns_on_one_core_are_seen_to_wait_for_more(bench):
    code = """import hashlib, os, threading, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
block = bytes(4 << 20)
def work():
    while time.process_time() < 0.5: hashlib.sha256(block)
for _ in range(4): threading.Thread(target=work).start()
"""
    usage = usage_of(bench, python_step(code))
    assert usage.cpu_wait_seconds > usage.cpu_seconds
    assert usage.cpu_seconds + usage.cpu_wait_seconds < 6 * usage.run_seconds


def test_processes_side_by_side_are_summed_and_those_in_turn_are_not(bench, tmp_path):
    together = (
        f"import os, time; {hog(60)}; os.mkdir(f'{tmp_path}/{{os.getpid()}}')\n"
        f"while len(os.listdir('{tmp_path}')) < 3: time.sleep(0.05)\n{LINGER}"
    )
    script = f"{python(together)} & (setsid {python(together)} &); {python(together)}; wait"
    assert 180 <= usage_of(bench, shell_step(script)).peak_memory_mb < 220

    in_turn = "; ".join([python(hog(120))] * 3)
    assert 120 <= usage_of(bench, shell_step(in_turn)).peak_memory_mb < 150


def test_pages_that_forks_share_count_once_and_their_own_are_added(bench):
    code = f"""import os, time
{hog(100)}
for _ in range(2):
    if not os.fork():
        own = b"y" * (30 << 20)
        {LINGER}
        os._exit(0)
os.wait(), os.wait()
"""
    assert 155 <= usage_of(bench, python_step(code)).peak_memory_mb < 200


def test_a_daemon_counts_by_what_it_used_during_each_attempt(bench, tmp_path):
    orders, answers = tmp_path / "orders", tmp_path / "answers"
    enter = f"mkfifo {orders} {answers}; {python(DAEMON, orders, answers)} &"
    script = f'printf %s "$(cat {tmp_path}/order)" > {orders}; cat {answers}'
    step = shell_step(script) | {"stepEnvironments": [environment("Loaded", enter)]}
    usages, last = [], None
    for order in (f"{BURN}\nlen(b'x' * (100 << 20))", "pass", "len(b'x' * (40 << 20))"):
        (tmp_path / "order").write_text(order)
        if last:
            bench.call(bench.supervisor.release_session, last.id)
        last = bench.start(step).wait_for_result()
        usages.append(last.result.usage)
    last.finish()

    heavy, idle, brief = usages
    assert heavy.cpu_seconds >= 0.18 > idle.cpu_seconds
    assert 160 <= heavy.peak_memory_mb < 190
    assert 60 <= idle.peak_memory_mb < 90
    assert 100 <= brief.peak_memory_mb < 130  # over before any sample


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")
def test_tasks_of_another_user_are_measured_and_exposed_too(farm, tmp_path):
    start_worker_for_nobody(farm, tmp_path / "data")
    hold = "head -c 150M /dev/zero | tail -c 150M | { sleep 2; cat >/dev/null; }"
    job_id = farm.submit(job_template(shell_step(f"{hold}; cat /proc/$PPID/oom_score_adj")))
    farm.wait_for_job(job_id)
    (attempt,) = farm.attempts(f"{job_id}.0.0")
    assert 150 <= attempt["peak_memory_mb"] < 200
    assert attempt["cpu_seconds"] > 0
    farm.wait_for_log(f"{job_id}.0.0", f"{min(own_score() + 300, 1000)}\n")


def own_score():
    return int(Path("/proc/self/oom_score_adj").read_text())


def test_the_kernel_would_kill_a_task_first_and_the_agent_last(bench):
    script = (
        "score() { cat /proc/$1/oom_score_adj; }; "
        'while [ "$(score $$)" = "$(score $PPID)" ]; do sleep 0.05; done; score $$; score $PPID'
    )
    if (agent := own_score()) > 500:
        pytest.skip("this process is the kernel's first choice already")
    lines = bench.run(shell_step(script, timeout=60)).log.splitlines()
    task, runner = (int(it) for it in lines if it.lstrip("-").isdigit())
    assert task > runner > agent


class OwnChildren(ProcessTree):
    """Without making the test's process a subreaper."""

    def __init__(self):
        self.found = set()

    def members(self):
        return self.found


@pytest.fixture
def portable(monkeypatch):
    """The meter of macOS and Windows."""
    monkeypatch.setattr(meter, "LinuxReader", Reader)
    tree = OwnChildren()
    return Meter(tree), tree


def test_without_proc_a_process_that_nobody_waits_for_counts_by_its_samples(portable):
    measuring, tree = portable
    code = f"{hog(50)}\n{BURN}\nprint(flush=True); input()"
    with psutil.Popen([sys.executable, "-S", "-c", code], stdin=-1, stdout=-1) as child:
        measuring.begin()
        child.stdout.readline()
        tree.found = {child}
        time.sleep(measuring.next_sample_in_s())
        measuring.sample()
        tree.found = set()
        usage = measuring.end(0).usage
        child.stdin.write(b"\n")
    assert usage.cpu_seconds >= 0.18
    assert 50 <= usage.peak_memory_mb < 70


@pytest.mark.parametrize(
    ("exit_code", "told"),
    [
        (0xC0000017, "(STATUS_NO_MEMORY)"),
        (0xC000012D - 2**32, "(STATUS_COMMITMENT_LIMIT)"),
        (0xC0000005, ""),
        (1, ""),
        (None, ""),
    ],
)
def test_windows_says_it_in_the_exit_code(portable, exit_code, told):
    cause = portable[0].end(exit_code).out_of_memory_cause
    assert (cause.startswith("ran out of memory"), cause.endswith(told)) == (bool(told), True)
