"""A task leaves nothing behind on the worker, however it ends."""

import os
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.farm import TIMEOUT_S, job_template, wait_until
from tests.support.supervisor_bench import environment, living, shell_step

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="checks Linux's process trees"),
]

DETACH = "(env -i setsid sleep 600 >/dev/null 2>&1 & echo $!)"
# Only its first run litters and waits, so that the job can end after a loss.
LITTER = """
[ -e {gate}/ran ] && exit; touch {gate}/ran
for folder in . "$TMPDIR"; do
    mkdir -p "$folder/a/b"; touch "$folder/a/b/file"; chmod 0 "$folder/a/b"; chmod 500 "$folder/a"
done
mktemp >/dev/null
trap '' TERM; {detach}; echo $$; echo $PPID; echo up
until [ -e {gate}/status ]; do sleep 0.02; done; exit $(cat {gate}/status)
"""


@pytest.fixture
def folder():
    """Unlike pytest's own folders, every user can reach it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for child in ("tmp", "gate"):
            Path(name, child).mkdir()
            Path(name, child).chmod(0o1777)
        yield Path(name)


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("success", "succeeded"),
        ("failure", "failed"),
        ("timeout", "failed"),
        ("cancel", "canceled"),
        ("killed runner", "lost"),
        pytest.param("frozen runner", "canceled", marks=pytest.mark.slow),
        ("stopped worker", "returned"),
        ("killed worker", "lost"),
        ("killed worker, frozen runner", "lost"),
    ],
)
@pytest.mark.parametrize("user", ["", pytest.param("nobody", marks=pytest.mark.slow)])
def test_nothing_is_left(farm, folder, user, ending, outcome):
    if user and os.geteuid() != 0:
        pytest.skip("needs root")
    data_dir, gate = folder / "data", folder / "gate"
    env = {
        "TMPDIR": str(folder / "tmp"),
        "SQI_WORKER_RUN_AS_USER": user,
        "SQI_WORKER_JOIN_TOKEN": (farm.server_dir / "join-token").read_text().strip(),
    }

    def start_worker():
        flags = ["--data-dir", data_dir, "--server", farm.url]
        return farm.spawn("worker", "sqi-worker", "start", *flags, env=env)

    agent = start_worker()
    limit = {"timeout": 2} if ending == "timeout" else {}
    step = shell_step(LITTER.format(gate=gate, detach=DETACH), **limit)
    template = job_template(step, jobEnvironments=[environment("Daemon", DETACH)])
    job_id = farm.submit(template, max_attempts=1)
    task_id = farm.tasks(job_id)[0]["id"]
    farm.wait_for_log(task_id, "up")
    *pids, runner_pid = map(int, farm.log(task_id).partition("up")[0].split())
    assert len(pids) == 3

    if "frozen runner" in ending:
        psutil.Process(runner_pid).suspend()
    if ending in ("success", "failure"):
        (gate / "draft").write_text("0" if ending == "success" else "1")
        (gate / "draft").rename(gate / "status")
    elif outcome == "canceled":
        farm.sqi("cancel", job_id)
    elif ending == "killed runner":
        psutil.Process(runner_pid).kill()
    elif ending == "stopped worker":
        agent.terminate()
        wait_until(lambda: "signal again" in farm.output("worker"), "the first signal to count")
        agent.terminate()
        assert agent.wait(TIMEOUT_S) == 0
        assert not living([runner_pid])
    elif ending.startswith("killed worker"):
        agent.kill()
        agent.wait()
        start_worker()

    def leftovers():
        # An idle runner keeps its own folder, empty, for the next task.
        files = [*data_dir.glob("sessions/*/*"), *data_dir.glob("attempts/*")]
        return [*living(pids), *files, *folder.glob("tmp/*")]

    assert wait_until(lambda: farm.attempts(task_id)[0]["outcome"], "the end") == outcome
    if ending != "stopped worker":
        wait_until(lambda: farm.get(f"/jobs/{job_id}")["status"] != "running", "the job to end")
    wait_until(lambda: not leftovers(), "the leftovers to go")
    assert "runner" not in ending or not living([runner_pid])
    assert "Traceback" not in farm.output("worker")
