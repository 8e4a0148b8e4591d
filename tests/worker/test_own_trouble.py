"""A worker in trouble mends itself, or takes no work and says why. Tasks lose no attempts."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from threading import Thread

import psutil
import pytest
from msgspec.structs import replace
from websockets.sync.server import serve

from sqi.errors import InputError
from sqi.protocol import link
from sqi.protocol.api import Enrollment
from sqi.worker.data_dir import hold_data_dir
from sqi.worker.identity import Identity
from tests.support.farm import TIMEOUT_S, job_template, wait_until
from tests.support.supervisor_bench import assignment, shell_step
from tests.support.task_user import start_worker_for_nobody

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's mounts and limits"),
]

DISK_BYTES = 4 * 2**20


def submit(farm, script):
    """One failure would end this job."""
    return farm.submit(job_template(shell_step(script)), max_attempts=1)


def attempts(farm, job_id):
    return farm.attempts(farm.tasks(job_id)[0]["id"])


def outcomes(farm, job_id):
    return [attempt["outcome"] for attempt in attempts(farm, job_id)]


def start_gated(farm, then):
    job_id = submit(farm, f"echo up; until [ -e {farm.root}/go ]; do sleep 0.02; done; {then}")
    farm.wait_for_log(farm.tasks(job_id)[0]["id"], "up")
    return job_id


def wait_for_problem(farm, text):
    wait_until(lambda: text in (farm.worker("worker")["problem"] or ""), f"the problem {text!r}")


def mount_small_disk(farm):
    """Gives each process that the farm starts from now on a data directory on a disk of its own."""
    data_dir = farm.root / "worker"
    data_dir.mkdir()
    mount = f'mount -t tmpfs -o size={DISK_BYTES} tmpfs {data_dir} && exec "$@"'
    farm.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.call([*farm.launcher, "true"]):
        pytest.skip("needs a mount namespace")


@pytest.fixture
def filler(farm):
    """A file on the small disk of the farm's worker."""
    mount_small_disk(farm)
    farm.start_worker()
    farm.launcher = []
    yield Path(f"/proc/{farm.workers['worker'].pid}/root{farm.root}/worker/filler")
    assert "Traceback" not in farm.output("worker")


def fill(filler):
    with pytest.raises(OSError, match="No space left"):
        filler.write_bytes(bytes(DISK_BYTES + 1))


def test_deleted_folders_are_made_again_with_the_same_identity(farm):
    farm.start_worker()
    data_dir = farm.root / "worker"
    identity = (data_dir / "identity.json").read_text()
    for lost in ("sessions", "attempts", ""):
        farm.wait_for_job(submit(farm, "true"))  # leaves a runner, and perhaps a session
        (data_dir / lost).rename(farm.root / f"lost-{lost}")
        job_id = submit(farm, "echo whole")
        farm.wait_for_job(job_id)
        assert outcomes(farm, job_id) == ["succeeded"]
        assert farm.log(farm.tasks(job_id)[0]["id"]) == "whole\n"
    assert (data_dir / "identity.json").read_text() == identity
    assert data_dir.stat().st_mode & 0o777 == 0o700
    with pytest.raises(InputError, match="another worker"), hold_data_dir(data_dir, None):
        pass

    job_id = start_gated(farm, "touch file")
    shutil.rmtree(data_dir / "sessions")
    (farm.root / "go").touch()
    farm.wait_for_job(job_id)
    assert outcomes(farm, job_id) == ["lost", "succeeded"]
    assert "was deleted" in attempts(farm, job_id)[0]["message"]

    job_id = submit(farm, f"rm -r {data_dir}/attempts; echo unheard")
    farm.wait_for_job(job_id)
    assert "its log may be missing" in attempts(farm, job_id)[0]["message"]


def test_disk_that_fills_under_a_task_stops_work_until_there_is_room(farm, filler):
    running = start_gated(farm, "seq 10000")
    fill(filler)
    (farm.root / "go").touch()
    wait_until(lambda: outcomes(farm, running)[0], "the attempt to end")
    waiting = submit(farm, "true")
    wait_for_problem(farm, "is full")
    assert "is full" in farm.sqi("why", waiting).stdout
    assert (outcomes(farm, running), outcomes(farm, waiting)) == (["lost"], [])
    filler.unlink()
    farm.wait_for_job(running)
    farm.wait_for_job(waiting)
    assert not farm.worker("worker")["problem"]


def test_task_that_fills_the_disk_itself_fails(farm, filler):
    for script in ("cat /dev/zero >file", "seq -f %010000g 500"):
        job_id = submit(farm, script)
        farm.wait_for_job(job_id, expect="failed")
        assert outcomes(farm, job_id) == ["failed"]
        assert "the task filled the worker's disk" in attempts(farm, job_id)[0]["message"]
    farm.wait_for_job(submit(farm, "true"))


def test_task_that_breaks_the_worker_each_time_is_not_tried_for_ever(idle_farm):
    farm = idle_farm
    farm.start_server(max_lost_attempts=2)
    farm.start_worker()
    job_id = submit(farm, f"rm -r {farm.root}/worker/attempts; exit 1")
    farm.wait_for_job(job_id, expect="failed")
    assert outcomes(farm, job_id) == ["lost", "lost"]


def test_read_only_folder_stops_work_until_it_is_writable(farm, filler):
    target = f"--target={farm.workers['worker'].pid}"
    in_namespace = ["nsenter", target, "--user", "--mount", "--preserve-credentials"]
    folder = farm.root / "worker" / "sessions"
    subprocess.run([*in_namespace, "mount", "-o", "bind,ro", folder, folder], check=True)
    job_id = submit(farm, "true")
    wait_for_problem(farm, "Read-only file system")
    subprocess.run([*in_namespace, "umount", "--lazy", folder], check=True)
    farm.wait_for_job(job_id)
    assert set(outcomes(farm, job_id)[:-1]) <= {"returned"}


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs another user")
def test_lack_of_processes_stops_work_until_there_are_some(farm):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        agent = psutil.Process(start_worker_for_nobody(farm, Path(folder, "data"))[0].pid)
        limits = agent.rlimit(psutil.RLIMIT_NPROC)
        agent.rlimit(psutil.RLIMIT_NPROC, (1, limits[1]))  # root is exempt, but runners inherit it
        job_id = submit(farm, "true")
        wait_for_problem(farm, "raise the limit on processes")
        agent.rlimit(psutil.RLIMIT_NPROC, limits)
        farm.wait_for_job(job_id)
    *returned, last = outcomes(farm, job_id)
    assert (set(returned), last) == ({"returned"}, "succeeded")
    assert "Traceback" not in farm.output("worker")


def test_lack_of_file_descriptors_stops_work_until_there_are_some(farm):
    farm.start_worker()
    agent = psutil.Process(farm.workers["worker"].pid)
    limits = agent.rlimit(psutil.RLIMIT_NOFILE)
    agent.rlimit(psutil.RLIMIT_NOFILE, (agent.num_fds(), limits[1]))
    job_id = submit(farm, "true")
    wait_for_problem(farm, "too many open files")
    agent.rlimit(psutil.RLIMIT_NOFILE, limits)
    farm.wait_for_job(job_id)
    assert outcomes(farm, job_id) == ["returned", "succeeded"]
    assert "Traceback" not in farm.output("worker")


def test_server_that_ignores_the_problem_is_told_to_send_nothing_until_it_is_mended(idle_farm):
    farm, data_dir = idle_farm, idle_farm.root / "worker"
    Identity(data_dir).replace(Enrollment(worker_id="worker", credential="old"))
    links, sent = [], []

    def old_server(socket):
        heard = []
        links.append(heard)
        for frame in socket:
            for message in link.decode_worker_frame(frame):
                heard.append(message)
                if isinstance(message, link.Hello):
                    socket.send(link.encode_frame([link.Welcome(1, 600)]))
                elif isinstance(message, link.LogPiece):
                    size = message.offset + len(message.content)
                    socket.send(link.encode_frame([link.LogStored(message.attempt_id, size)]))
                elif isinstance(message, link.Finished):
                    socket.send(link.encode_frame([link.Acknowledge(message.attempt_id)]))
                has_heard_problem = any(getattr(it, "problem", "") for it in heard)
                is_free = isinstance(message, link.Finished) or not sent
                if has_heard_problem and is_free and link.Draining() not in heard:
                    sent.append(replace(task, attempt_id=f"a{len(sent)}"))
                    socket.send(link.encode_frame(sent[-1:]))

    task = assignment("a", shell_step("true"))
    with serve(old_server, "127.0.0.1", 0) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        worker = farm.spawn(
            "worker", "sqi-worker", "start", "--data-dir", data_dir, "--server", url
        )
        wait_until(lambda: links and links[0], "the worker")
        (data_dir / "sessions").rmdir()
        (data_dir / "sessions").touch()
        wait_until(lambda: link.Draining() in links[0], "the worker to ask for no more")
        (data_dir / "sessions").unlink()
        hello = wait_until(lambda: links[1:] and links[1], "a new link")[0]
        worker.terminate()
        worker.wait(TIMEOUT_S)
    assert (hello.draining, hello.problem) == (False, "")
    assert {it.outcome for it in links[0] if isinstance(it, link.Finished)} == {"returned"}
    assert len(sent) == 2
