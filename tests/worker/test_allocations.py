"""A worker in somebody else's allocation: its end, its cores, a container, and a passing token."""

import json
import os
import queue
import signal
import subprocess
import threading
import time
from datetime import timedelta

import psutil
import pytest
from websockets.sync.server import serve

from sqi.model.lending.terms import Lending
from sqi.protocol import link as wire
from sqi.worker.allocation import AllocationEnd, find_allocation_end
from tests.support.blender_scenes import make_scene
from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.gates import GatedTask, waiting_for
from tests.support.programs import require_program

ONE_CPU_JOB = {"SLURM_JOB_ID": "7", "SLURM_CPUS_ON_NODE": "1", "SLURM_MEM_PER_NODE": "900"}
needs_two_cpus = pytest.mark.skipif(os.cpu_count() < 2, reason="one CPU is the whole machine")


@pytest.mark.parametrize(
    ("limit_s", "slurm_end", "expected"),
    [
        (0, "", None),
        (40, "", AllocationEnd(1030, 10, "worker.time_limit")),
        (3600, "9000", AllocationEnd(4540, 60, "worker.time_limit")),
        (3600, "1100", AllocationEnd(1075, 25, "SLURM_JOB_END_TIME")),
        (0, "9" * 400, AllocationEnd(1e11 - 60, 60, "SLURM_JOB_END_TIME")),
        (40, "999", AllocationEnd(1030, 10, "worker.time_limit")),
        (0, "soon", None),
    ],
)
def test_the_earlier_end_counts_less_a_margin(limit_s, slurm_end, expected):
    environ = {"SLURM_JOB_END_TIME": slurm_end}
    assert find_allocation_end(timedelta(seconds=limit_s), environ, 1000) == expected


def test_hello_and_later_messages_say_when_it_hands_back(idle_farm):
    heard, terms = queue.Queue(), Lending(schedule=("Mon-Sun",))

    def play_server(socket):
        heard.put(wire.decode_worker_frame(socket.recv())[0].availability)
        welcome = wire.Welcome(60, 600, knows_lending=True)
        socket.send(wire.encode_frame([welcome, wire.Lend(terms)]))
        for frame in socket:
            for message in wire.decode_worker_frame(frame):
                if isinstance(message, wire.AvailabilityChanged):
                    heard.put(message)

    data_dir, end = idle_farm.root / "worker", int(time.time()) + 3600
    data_dir.mkdir()
    identity = {"format": 1, "worker_id": "w", "credential": "c"}
    (data_dir / "identity.json").write_text(json.dumps(identity))
    with serve(play_server, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        arguments = ("start", "--data-dir", data_dir, "--server", url)
        env = {"SLURM_JOB_END_TIME": str(end)}
        worker = idle_farm.spawn("worker", "sqi-worker", *arguments, env=env)
        first, later = (heard.get(timeout=TIMEOUT_S).availability for _ in range(2))
        worker.kill()
    assert first.ends_at == later.ends_at == end - 60
    assert not first.own.is_workstation
    assert later.applied == terms


@pytest.mark.slow
def test_at_its_time_limit_even_a_draining_worker_hands_back_and_exits(farm):
    code = "print('on')\n" + waiting_for(farm.root / "gate")
    job_id = farm.submit(job_template(python_step(code)), max_attempts=1)
    started_at = time.time()
    worker = farm.start_worker(env={"SQI_WORKER_TIME_LIMIT": "16s"}, wait=False)
    farm.wait_for_log(f"{job_id}.0.0", "on")
    worker.terminate()
    assert worker.wait(TIMEOUT_S) == 0
    assert time.time() - started_at > 10
    (attempt,) = farm.attempts(f"{job_id}.0.0")
    assert attempt["outcome"] == "returned"
    assert attempt["message"] == "the worker's allocation ends (worker.time_limit)"
    assert farm.get(f"/tasks/{job_id}.0.0")["status"] == "ready"


def test_a_limit_that_ends_before_a_server_is_found_is_an_error(idle_farm):
    result = idle_farm.run("sqi-worker", "start", env={"SQI_WORKER_TIME_LIMIT": "0.1s"})
    assert result.returncode == 1
    assert "no server was reached before the allocation's end" in result.stderr


@needs_two_cpus
def test_a_task_with_the_whole_worker_is_told_to_keep_to_the_allocation(farm):
    names = ["SQI_SHARES_WORKER", "SQI_CPU_COUNT", "OMP_NUM_THREADS", "SQI_RAM_MB"]
    names += ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"]
    inherited = {"OMP_NUM_THREADS": "64", "CUDA_VISIBLE_DEVICES": "0,1"}
    farm.start_worker(env=ONE_CPU_JOB | inherited)
    code = f"import os; print([os.environ.get(it) for it in {names}])"
    job_id = farm.submit(job_template(python_step(code)))
    farm.wait_for_job(job_id)
    assert "['1', '1', '1', '900', '', '-1']" in farm.log(f"{job_id}.0.0")


@needs_two_cpus
@pytest.mark.slow
def test_blender_starts_only_as_many_threads_as_the_worker_has_cpus(farm, tmp_path):
    script = "import bpy; print('threads:', bpy.context.scene.render.threads, flush=True)"
    more = f"text = bpy.data.texts.new('say.py'); text.write({script!r}); text.use_module = True"
    scene = make_scene(tmp_path / "shot.blend", more)
    farm.start_worker(env={"SQI_WORKER_HARDWARE_CPU_COUNT": "1", "HOME": "/proc/none"})
    values = [f"SceneFile={scene}", "Frames=1", "OutputPath=out/f_##", "AllowScripts=true"]
    arguments = [part for value in values for part in ("-p", value)]
    submitted = farm.sqi("submit", "--preset", "blender-batch-render", "--json", *arguments)
    job_id = json.loads(submitted.stdout)["id"]
    farm.wait_for_job(job_id)
    assert "threads: 1\n" in farm.log(f"{job_id}.0.0")


@pytest.mark.slow
@pytest.mark.own_server
def test_a_forgotten_worker_whose_token_is_gone_exits_and_says_why(farm):
    token = farm.api.post("/tokens", json={"name": "launch", "role": "worker"}).json()
    farm.start_worker(env={"SQI_WORKER_JOIN_TOKEN": token["token"]})
    assert farm.api.delete(f"/tokens/{token['id']}").is_success
    farm.server.kill()
    farm.server.wait()
    farm.sql("DELETE FROM tokens WHERE is_credential")
    farm.start_server()
    assert farm.workers["worker"].wait(TIMEOUT_S) != 0
    assert "rejected the join token when it tried to join again" in farm.output("worker")


@pytest.mark.slow
def test_as_pid_1_without_a_home_it_reaps_orphans_and_stops_on_sigterm(farm):
    unshare = [require_program("unshare"), "-pf", "--kill-child", "--mount-proc"]
    unshare += ["--map-user=54321", "--map-group=54321"]  # a user that the system does not know
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("no PID namespace can be made")
    farm.launcher = [*unshare, "env", "-u", "HOME"]
    assert farm.spawn("lasting", "sqi-worker", "start").wait(TIMEOUT_S) == 2
    assert "Set HOME, or choose another with --data-dir" in farm.output("lasting")
    arguments = ("start", "--name", "pod", "--server", farm.url, "--exit-when-idle", "10m")
    token = (farm.server_dir / "join-token").read_text().strip()
    env = {"SQI_WORKER_JOIN_TOKEN": token, "SQI_WORKER_PREEMPTIBLE": "true"}
    container = farm.spawn("pod", "sqi-worker", *arguments, env=env)
    farm.launcher = []
    farm.wait_for_worker("pod")
    task = GatedTask(farm)
    (agent,) = psutil.Process(container.pid).children()
    own = set(agent.children())

    # What `kubectl exec` leaves behind.
    enter = [require_program("nsenter"), "--pid", "--target", str(agent.pid)]
    subprocess.run([*enter, "sh", "-c", "sleep 600 >/dev/null 2>&1 &"], check=True)
    (orphan,) = set(agent.children()) - own
    orphan.kill()
    wait_until(lambda: not orphan.is_running(), "the orphan to be reaped")

    agent.send_signal(signal.SIGTERM)
    assert container.wait(TIMEOUT_S) == 0
    assert task.outcomes == ["returned"]
