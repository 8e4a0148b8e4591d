"""Past the quota, or on a full disk, a refusal is quick and clear, and loses nothing."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.farm import TIMEOUT_S, wait_until
from tests.support.store_rig import only_in_folder, outcomes, wait_for_status
from tests.support.uploads import Desk, noise, read_files

DISK_BYTES = 16 * 2**20
FILES = {"a": noise(3_000_000)}
WRITE = "import random; (out / 'a').write_bytes(random.Random(0).randbytes(3_000_000))"


class SmallDisk:
    """A tmpfs that only the processes that start through `launcher` have at that place."""

    def __init__(self, folder, holder):
        self.launcher = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--wd"]
        self.launcher.append("--preserve-credentials")
        self.seen = Path(f"/proc/{holder.pid}/root{folder}")

    def leave(self, free_bytes):
        (self.seen / "ballast").write_bytes(bytes(shutil.disk_usage(self.seen).free - free_bytes))

    def free(self):
        (self.seen / "ballast").unlink()


@pytest.fixture
def mount_small_disk(idle_farm):
    if sys.platform != "linux" or not shutil.which("unshare"):
        pytest.skip("needs a mount namespace")
    holders = []

    def mount(folder):
        folder.mkdir(parents=True)
        script = f'mount -t tmpfs -o size={DISK_BYTES},mode=0700 tmpfs "$0" && echo && exec cat'
        holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder],
            cwd=idle_farm.root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        holders.append(holder)
        if not holder.stdout.readline():
            pytest.skip("needs a mount namespace")
        return SmallDisk(folder, holder)

    yield mount
    for holder in holders:
        holder.communicate()


def run_on(disk, farm, *arguments):
    farm.launcher = disk.launcher
    (farm.root / "artist.out").write_text("")
    status = farm.spawn("artist", "sqi", *arguments).wait(TIMEOUT_S)
    farm.launcher = []
    return status, farm.output("artist")


def test_past_the_quota_nothing_is_sent_until_a_job_is_deleted(rig):
    farm = rig.farm
    rig.start_server(file_store_quota_mb=4)
    first = Desk(farm, {"a": noise(2_000_000, 1)}, "first").submit()["id"]
    desk, rig.relay.byte_count = Desk(farm, FILES), 0
    assert desk.submit(expect=1) is None
    assert "within its quota of 4.0 MiB" in desk.stderr
    assert rig.relay.byte_count < 100_000
    farm.sqi("cancel", first)
    farm.api.delete(f"/jobs/{first}").raise_for_status()
    wait_until(lambda: not farm.get("/file-store")["stored_bytes"], "room")
    assert desk.submit()["upload"]["sent_bytes"] > 3_000_000


@pytest.mark.slow
@only_in_folder
def test_outputs_past_the_quota_wait_on_the_worker(rig):
    farm = rig.farm
    rig.start_server(file_store_quota_mb=2)
    rig.start_worker()
    desk = Desk(farm)
    job_id = desk.submit(WRITE)["id"]
    wait_for_status(farm, job_id, "Waiting to store the outputs: the file store has reached its")
    rig.kill(farm.server)
    rig.start_server(file_store_quota_mb=9)
    farm.sqi("download", job_id, "--wait")
    assert (outcomes(farm, job_id), read_files(desk.out)) == (["succeeded"], FILES)


@pytest.mark.slow
@only_in_folder
def test_a_full_store_refuses_uploads_and_keeps_outputs_waiting(rig, mount_small_disk):
    farm = rig.farm
    disk = mount_small_disk(farm.root / "store")
    farm.launcher = disk.launcher
    rig.start_server(file_store=farm.root / "store")
    farm.launcher = []
    rig.start_worker()
    disk.leave(2_000_000)
    refused = Desk(farm, {"a": noise(3_000_000, 1)}, "refused")
    assert refused.submit(expect=1) is None
    assert "on its disk" in refused.stderr
    desk = Desk(farm)
    job_id = desk.submit(WRITE)["id"]
    wait_for_status(farm, job_id, "the disk of the file store is full")
    disk.free()
    farm.sqi("download", job_id, "--wait")
    assert (outcomes(farm, job_id), read_files(desk.out)) == (["succeeded"], FILES)
    refused.render()
    assert read_files(refused.out) == read_files(refused.source)
    assert "Traceback" not in farm.output("server")


@pytest.mark.slow
@only_in_folder
def test_a_worker_without_room_says_so_and_fetches_once_it_has_some(rig, mount_small_disk):
    farm = rig.farm
    rig.start_server()
    disk = mount_small_disk(farm.root / "worker")
    farm.launcher = disk.launcher
    rig.start_worker()
    farm.launcher = []
    disk.leave(5_000_000)
    desk = Desk(farm, {"a": noise(9_000_000)})
    code = "(out / 'a').write_bytes((source / 'a').read_bytes()[-9:])"
    job_id = desk.render(code, expect=1)["id"]
    assert "the job's files need 8.6 MiB, and this worker has room for" in desk.stderr
    disk.free()  # which leaves room for the files once, but not for the cache too
    farm.sqi("retry", job_id)
    farm.sqi("download", job_id, "--wait")
    assert read_files(desk.out) == {"a": noise(9_000_000)[-9:]}
    assert "Traceback" not in farm.output("worker")


@pytest.mark.slow
@only_in_folder
def test_a_download_to_a_full_disk_spoils_nothing_and_goes_on_later(rig, mount_small_disk):
    farm = rig.farm
    rig.start_server()
    rig.start_worker()
    desk = Desk(farm)
    job_id = desk.submit(WRITE)["id"]
    farm.wait_for_job(job_id)
    disk = mount_small_disk(desk.out)
    disk.leave(1_000_000)
    status, said = run_on(disk, farm, "download", job_id)
    assert (status, read_files(disk.seen).keys()) == (1, {"ballast"})
    assert f"the outputs need 2.9 MiB in {desk.out}, and its disk has room for" in said

    # It fills only after the download has begun.
    disk.free()
    rig.relay.hold_at(FILES["a"][-32:])
    farm.launcher = disk.launcher
    client = farm.spawn("later", "sqi", "download", job_id)
    wait_until(lambda: rig.relay.is_holding, "the download")
    disk.leave(1_000_000)
    rig.relay.release()
    assert client.wait(TIMEOUT_S) == 1
    assert "No space left on device. The farm still has it" in farm.output("later")
    assert not (disk.seen / "a").exists()

    disk.free()
    assert run_on(disk, farm, "download", job_id)[0] == 0
    assert read_files(disk.seen) == FILES
