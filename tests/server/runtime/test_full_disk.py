"""A server that cannot write says so, acknowledges nothing, and resumes by itself."""

import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

import pytest

from tests.support.farm import TIMEOUT_S, job_template, kill_tree, python_step, wait_until
from tests.support.gates import GatedTask

resource = pytest.importorskip("resource")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.own_server,
    pytest.mark.skipif(sys.platform != "linux", reason="needs tmpfs or prlimit"),
    pytest.mark.sqlite_only,
]

WAITING = job_template(python_step("pass", attributes={"attr.worker.tag.absent": ["true"]}))


@pytest.fixture
def small_disk(idle_farm):
    """Puts the data directory on a tmpfs, and tells whether that was allowed."""
    folder = idle_farm.server_dir
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m,mode=0700", "tmpfs", folder]
    is_mounted = shutil.which("mount") and not subprocess.run(mount, check=False).returncode
    yield is_mounted
    if is_mounted:
        if idle_farm.server:
            kill_tree(idle_farm.server)
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder):
    with suppress(OSError), open(folder / "ballast", "wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(65536))
    yield
    (folder / "ballast").unlink()


@contextmanager
def file_size_limited(farm):
    before = resource.prlimit(farm.server.pid, resource.RLIMIT_FSIZE)
    size_bytes = (farm.server_dir / "sqi.db-wal").stat().st_size
    resource.prlimit(farm.server.pid, resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    yield
    resource.prlimit(farm.server.pid, resource.RLIMIT_FSIZE, before)


def submit_until_refused(farm):
    accepted = set()
    while (answer := farm.api.post("/jobs", json=WAITING)).status_code == 201:
        accepted.add(answer.json()["id"])
        assert len(accepted) < 100
    assert answer.status_code == 503
    assert "sqi.db" in answer.json()["detail"]
    return accepted


@pytest.mark.parametrize("prefers_tmpfs", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_full_disk_refuses_writes_serves_reads_and_heals(idle_farm, small_disk, prefers_tmpfs):
    farm, uses_tmpfs = idle_farm, small_disk and prefers_tmpfs
    farm.start_server(worker_timeout="3s")
    farm.start_worker()
    task = GatedTask(farm, first="print('x' * 4080)")  # so its last line needs a new block
    with filled(farm.server_dir) if uses_tmpfs else file_size_limited(farm):
        accepted = submit_until_refused(farm) | {task.job_id}
        line_count = len(farm.output("server").splitlines())
        task.open()
        task.wait_until_dead()
        until = time.monotonic() + 3.5  # longer than a lease
        while time.monotonic() < until:
            assert farm.api.post("/jobs", json=WAITING).status_code == 503
            assert farm.api.post(f"/jobs/{task.job_id}/cancel").status_code == 503
            assert farm.api.get(f"{farm.url}/healthz").status_code == 200
            assert {job["id"] for job in farm.get("/jobs")["items"]} == accepted
            assert task.outcomes == [None]
            time.sleep(0.1)
        assert farm.api.post("/tokens", json={"role": "viewer"}).status_code == 503
        assert len(farm.output("server").splitlines()) <= line_count + 3
        if uses_tmpfs:
            backup = ("backup", farm.server_dir / "copy", "--data-dir", farm.server_dir)
            assert farm.spawn("backup", "sqi-server", *backup).wait(TIMEOUT_S) == 1
            assert "check the room" in farm.output("backup")
            assert not list(farm.server_dir.glob("copy*"))

    farm.wait_for_job(task.job_id)
    assert (len(task.runs), task.outcomes) == (1, ["succeeded"])
    assert farm.log(task.id) == "x" * 4080 + "\nwaiting\npassed\n"
    assert farm.api.get(f"{farm.url}/readyz").status_code == 200
    accepted.add(farm.submit(WAITING))
    farm.server.kill()
    farm.server.wait()
    farm.start_server()
    assert {job["id"] for job in farm.get("/jobs")["items"]} == accepted
    assert "Traceback" not in farm.output("server")


def test_server_on_a_full_disk_starts_if_it_can_and_else_says_what_is_full(idle_farm, small_disk):
    if not small_disk:
        pytest.skip("it may not mount a tmpfs")
    farm, full = idle_farm, f"the disk of {idle_farm.server_dir} is full"
    farm.start_server("--tls")
    job_id = farm.submit(WAITING)
    farm.server.kill()  # so that SQLite's side files stay, and it needs no room for them
    farm.server.wait()
    (farm.server_dir / "url").unlink()
    serve = ("serve", "--tls", "--data-dir", farm.server_dir, "--listen", farm.url.split("//")[1])
    with filled(farm.server_dir):
        farm.server = farm.spawn("full", "sqi-server", *serve)
        wait_until(lambda: "cannot write" in farm.output("full"), "the server to start")
        assert f"{farm.server_dir / 'url'}: No space left on device" in farm.output("full")
        assert job_id[:8] in farm.sqi("jobs").stdout
        assert full in farm.api.post("/jobs", json=WAITING).json()["detail"]
        assert not list(farm.server_dir.glob("*.draft"))
    wait_until(lambda: farm.api.post("/jobs", json=WAITING).is_success, "room to be noticed")

    farm.server.terminate()
    assert farm.server.wait(TIMEOUT_S) == 0
    with filled(farm.server_dir):
        refusal = farm.run("sqi-server", *serve)
    assert refusal.returncode == 1
    assert full in refusal.stderr


def test_server_that_cannot_write_is_not_ready(farm):
    with file_size_limited(farm):
        submit_until_refused(farm)
        answer = farm.api.get(f"{farm.url}/readyz")
        assert answer.status_code == 503
        assert "sqi.db" in answer.json()["detail"]
    wait_until(lambda: farm.api.get(f"{farm.url}/readyz").is_success, "the server to be ready")


def test_commit_that_keeps_failing_is_logged_once_and_its_result_is_kept(farm):
    def alter(statement):
        with closing(sqlite3.connect(farm.server_dir / "sqi.db")) as database:
            database.execute(statement)

    farm.start_worker()
    task = GatedTask(farm)
    alter("CREATE TRIGGER fault BEFORE UPDATE ON attempts BEGIN SELECT RAISE(FAIL, 'jam'); END")
    task.open()
    wait_until(lambda: farm.output("server").count("can be changed again") >= 2, "a second failure")
    assert task.outcomes == [None]
    alter("DROP TRIGGER fault")
    farm.wait_for_job(task.job_id)
    assert (len(task.runs), task.outcomes) == (1, ["succeeded"])
    assert farm.output("server").count("failed: jam") == 1
