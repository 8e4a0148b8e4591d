"""Telling a task that the kernel killed for want of memory from one that failed otherwise."""

import shlex
import sys

import pytest

from sqi.worker.execution.runner.metering.out_of_memory import KillWatch, MemoryGroup
from tests.support.farm import job_template, python_step, wait_until
from tests.support.memory_groups import hog, memory_group
from tests.support.supervisor_bench import environment, shell_step

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux kills for memory")

MIB = 2**20
LIMIT_MB = 1000
ONE_CPU = {"hostRequirements": {"amounts": [{"name": "amount.worker.vcpu", "min": 1}]}}


class Kernel:
    """The files of a group that has a limit, with the worker in a group below it."""

    def __init__(self, root, version):
        self.root, self.version, self.kill_count = root, version, 7
        (root / "worker").mkdir()
        self.set(used_mb=100)
        folders = [(str(root / "worker"), version == 2), (str(root), version == 2)]
        self.watch = KillWatch(MemoryGroup(folders, proc=str(root)))
        self.watch.begin(0.0, used_bytes=0)

    def set(self, used_mb, kills=0):
        self.kill_count += kills
        used, limit, count = used_mb * MIB, LIMIT_MB * MIB, self.kill_count
        available_kb = (LIMIT_MB - used_mb) * 1024 if self.version is None else 10**9
        files = {
            "meminfo": f"MemTotal: 1 kB\nMemAvailable:   {available_kb} kB\n",
            "vmstat": f"pgfault 5\noom_kill {count if self.version is None else 0}\n",
        }
        if self.version == 2:
            files["worker/memory.events"] = f"oom 99\noom_kill {count}\noom_group_kill 0\n"
            files |= {"worker/memory.max": "max\n", "memory.max": f"{limit}\n"}
            files["memory.stat"] = f"anon {used}\nfile {limit - used}\nshmem 0\nanon_thp 0\n"
        elif self.version == 1:
            files["worker/memory.oom_control"] = f"oom_kill_disable 0\noom_kill {count}\n"
            files["memory.stat"] = f"rss 0\nhierarchical_memory_limit {limit}\ntotal_rss {used}\n"
        for name, text in files.items():
            (self.root / name).write_text(text)

    def look(self, now, own_mb, has_daemon_died=False):
        self.watch.look(now, own_mb * MIB, has_daemon_died)

    def blames(self, now, exit_code, peak_mb):
        self.look(now, 0)
        return self.watch.had_victim(now, exit_code, peak_mb * MIB)


@pytest.fixture(params=[1, 2, None], ids=["cgroup-v1", "cgroup-v2", "system"])
def kernel(request, tmp_path):
    return Kernel(tmp_path, request.param)


@pytest.mark.parametrize("exit_code", [-9, 137, 1])
def test_a_task_that_gave_back_what_a_kill_freed_was_its_victim(kernel, exit_code):
    assert not kernel.blames(1, exit_code, peak_mb=900)
    kernel.set(used_mb=100, kills=1)
    assert kernel.blames(2, exit_code, peak_mb=900)


@pytest.mark.parametrize(("exit_code", "peak_mb"), [(1, 400), (-9, 20)])
def test_a_task_that_ends_beside_a_larger_victim_was_not(kernel, exit_code, peak_mb):
    kernel.look(1, peak_mb)
    kernel.set(used_mb=100, kills=1)
    assert not kernel.blames(2, exit_code, peak_mb)


def test_two_victims_share_what_was_freed(kernel):
    kernel.set(used_mb=100, kills=2)
    assert kernel.blames(1, 1, peak_mb=440)


@pytest.mark.parametrize(("later_mb", "is_blamed"), [(10, True), (450, False)])
def test_long_after_a_kill_only_a_task_that_shrank_then_is_blamed(kernel, later_mb, is_blamed):
    kernel.look(1, 450)
    kernel.set(used_mb=1000, kills=1)  # the victim has yet to let go
    kernel.look(2, 450)
    kernel.set(used_mb=550)
    kernel.look(3, later_mb)
    kernel.set(used_mb=100)
    assert kernel.blames(60, 1, peak_mb=900) == is_blamed


def test_a_daemon_that_died_at_a_kill_was_its_victim_though_nobody_saw_it_grow(kernel):
    kernel.look(1, 50)
    kernel.set(used_mb=100, kills=1)
    kernel.look(2, 0, has_daemon_died=True)
    assert kernel.blames(60, 1, peak_mb=50)


def test_a_kill_from_before_the_attempt_does_not_count(kernel):
    kernel.set(used_mb=100, kills=1)
    kernel.watch.begin(5, used_bytes=0)
    assert not kernel.blames(6, -9, peak_mb=900)


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


@pytest.fixture(scope="module")
def small_farm(module_farm):
    """Its worker claims much memory, so that no task is kept from it by what was measured."""
    with memory_group(450) as group:
        module_farm.start_server()
        settings = "hardware: {cpu_count: 2, ram_mb: 64000}"
        group.start_worker(module_farm, "small", config=settings)
        yield module_farm


def start(farm, step):
    return farm.tasks(farm.submit(job_template(step | ONE_CPU), max_attempts=1))[0]["id"]


def ending(farm, task_id):
    ended = wait_until(lambda: [it for it in farm.attempts(task_id) if it["outcome"]], "an end")
    farm.api.post(f"/jobs/{task_id.partition('.')[0]}/cancel")
    return ended[0]


def test_a_real_kill_is_reported_as_that_and_spares_the_worker(small_farm):
    task_id = start(small_farm, python_step(hog(600)))
    attempt = ending(small_farm, task_id)

    assert (attempt["outcome"], attempt["is_out_of_memory"]) == ("failed", True)
    assert 200 < attempt["peak_memory_mb"] <= 460
    assert attempt["message"].startswith(f"ran out of memory at {attempt['peak_memory_mb']} MiB")
    small_farm.wait_for_log(task_id, "ran out of memory")
    assert small_farm.workers["small"].poll() is None

    killed = ending(small_farm, start(small_farm, shell_step("kill -9 $$")))
    assert (killed["outcome"], killed["is_out_of_memory"]) == ("failed", False)


@pytest.mark.slow
@pytest.mark.parametrize(("then", "is_out"), [("exit 3", True), ("exit 0", False)])
def test_a_killed_child_counts_if_the_task_then_fails(small_farm, then, is_out):
    attempt = ending(small_farm, start(small_farm, shell_step(f"{python(hog(600))}; {then}")))
    assert attempt["is_out_of_memory"] == is_out
    assert attempt["peak_memory_mb"] > 200


@pytest.mark.slow
def test_a_killed_daemon_counts(small_farm, tmp_path):
    pipe = tmp_path / "pipe"
    daemon = python(f"pipe = open({str(pipe)!r}, 'w'); {hog(600)}")
    loaded = environment("Loaded", f"mkfifo {pipe}; {daemon} &")
    step = shell_step(f"cat {pipe}; exit 1") | {"stepEnvironments": [loaded]}
    assert ending(small_farm, start(small_farm, step))["is_out_of_memory"]


@pytest.mark.slow
def test_a_neighbour_of_the_victim_fails_for_its_own_reasons(small_farm, tmp_path):
    gate = tmp_path / "gate"
    script = f"echo waiting; until [ -e {gate} ]; do sleep 0.1; done; kill -9 $$"
    neighbour = start(small_farm, shell_step(script))
    small_farm.wait_for_log(neighbour, "waiting")
    victim = start(small_farm, python_step(hog(600)))
    assert ending(small_farm, victim)["is_out_of_memory"]
    gate.touch()
    attempt = ending(small_farm, neighbour)
    assert (attempt["outcome"], attempt["is_out_of_memory"]) == ("failed", False)


@pytest.mark.slow
def test_a_task_that_moved_to_a_group_of_its_own_is_followed_there(small_farm):
    with memory_group(100) as group:
        script = f"{shlex.join(group.launcher)} {python(f'import time; time.sleep(2); {hog(300)}')}"
        assert ending(small_farm, start(small_farm, shell_step(script)))["is_out_of_memory"]
