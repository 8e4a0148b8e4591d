"""Whichever side is killed in mid-transfer, only the rest moves afterwards, and arrives whole."""

import hashlib
import re
import signal
import time

import pytest

from tests.support.farm import TIMEOUT_S, wait_until
from tests.support.store_rig import (
    HASH_LARGE,
    LARGE,
    MARK,
    SIZE_BYTES,
    WRITE_LARGE,
    only_in_folder,
    outcomes,
    wait_for_status,
)
from tests.support.uploads import Desk, read_files, size_on_disk

pytestmark = pytest.mark.slow

DIGEST = {"a": hashlib.sha256(LARGE).digest()}
# Far less than the 60 s after which a request that hangs would end by itself.
QUICK_S = 20


def assert_only_the_rest_moved(relay):
    assert 500_000 < relay.byte_count < 0.35 * SIZE_BYTES


def wait_until_mostly_fetched(farm, job_id):
    def fetched_mb():
        status = farm.tasks(job_id)[0]["status_message"] or ""
        return float(found[1]) if (found := re.match(r"Fetching ([\d.]+) of 21", status)) else 0

    wait_until(lambda: fetched_mb() > 0.7 * SIZE_BYTES / 1e6, "the first packs")


def hold_upload(rig):
    rig.start_server()
    desk = Desk(rig.farm, {"a": LARGE})
    rig.relay.hold_at(MARK)
    client = rig.farm.spawn("upload", "sqi", *desk.arguments(HASH_LARGE))
    rig.wait_until_mostly_stored()
    return desk, client


def hold_fetch(rig, *flags):
    rig.start_server()
    desk = Desk(rig.farm, {"a": LARGE})
    job_id = desk.submit(HASH_LARGE, flags=flags)["id"]
    rig.read_relay.hold_at(MARK)
    rig.start_worker()
    wait_until_mostly_fetched(rig.farm, job_id)
    wait_until(lambda: rig.read_relay.is_holding, "the last pack")
    return desk, job_id


def hold_download(rig):
    rig.start_server()
    rig.start_worker()
    desk = Desk(rig.farm)
    job_id = desk.submit(WRITE_LARGE)["id"]
    rig.farm.wait_for_job(job_id)
    rig.read_relay.hold_at(MARK)
    client = rig.farm.spawn("download", "sqi", "download", job_id)
    wait_until(
        lambda: rig.read_relay.is_holding and size_on_disk(desk.out) > 0.7 * SIZE_BYTES,
        "the first packs",
    )
    return desk, job_id, client


def restart(rig, victim):
    farm = rig.farm
    if victim == "server":
        rig.kill(farm.server)
        rig.start_server()
    else:
        rig.kill(farm.workers["worker"])
        rig.start_worker()


@pytest.mark.parametrize("victim", ["client", "server"])
def test_an_upload_resumes(rig, victim):
    desk, client = hold_upload(rig)
    assert rig.farm.get("/jobs")["items"] == []
    if victim == "client":
        rig.kill(client)
        desk.submit(HASH_LARGE)
    else:
        restart(rig, victim)
        assert client.wait(TIMEOUT_S) == 0
    assert_only_the_rest_moved(rig.relay)
    rig.start_worker()
    [job] = rig.farm.get("/jobs")["items"]
    rig.farm.sqi("download", job["id"], "--wait")
    assert read_files(desk.out) == DIGEST


@pytest.mark.parametrize(
    ("victim", "expected"), [("server", ["succeeded"]), ("worker", ["lost", "succeeded"])]
)
def test_a_fetch_resumes(rig, victim, expected):
    desk, job_id = hold_fetch(rig)
    restart(rig, victim)
    rig.farm.wait_for_job(job_id)
    assert outcomes(rig.farm, job_id) == expected
    assert_only_the_rest_moved(rig.read_relay)
    rig.farm.sqi("download", job_id)
    assert read_files(desk.out) == DIGEST


@pytest.mark.parametrize(
    ("victim", "expected"), [("server", ["succeeded"]), ("worker", ["lost", "succeeded"])]
)
def test_storing_resumes_and_the_task_is_done_only_then(rig, victim, expected):
    farm = rig.farm
    rig.start_server()
    rig.start_worker()
    rig.relay.hold_at(MARK)
    desk = Desk(farm)
    job_id = desk.submit(WRITE_LARGE)["id"]
    rig.wait_until_mostly_stored()
    wait_for_status(farm, job_id, "Storing")
    assert (outcomes(farm, job_id), farm.get(f"/jobs/{job_id}/files")["items"]) == ([None], [])
    restart(rig, victim)
    farm.wait_for_job(job_id)
    assert outcomes(farm, job_id) == expected
    assert_only_the_rest_moved(rig.relay)
    farm.sqi("download", job_id)
    assert read_files(desk.out) == {"a": LARGE}


@pytest.mark.parametrize("victim", ["client", "server"])
def test_a_download_resumes_and_never_shows_half_a_file(rig, victim):
    desk, job_id, client = hold_download(rig)
    assert not (desk.out / "a").exists()
    if victim == "client":
        rig.kill(client)
        rig.farm.sqi("download", job_id)
    else:
        restart(rig, victim)
        assert client.wait(TIMEOUT_S) == 0
    assert_only_the_rest_moved(rig.read_relay)
    assert read_files(desk.out) == {"a": LARGE}


@only_in_folder
def test_fetching_shows_as_the_tasks_state_and_is_not_on_its_time_limit(rig):
    farm = rig.farm
    desk, job_id = hold_fetch(rig, "--timeout=8s", "--max-attempts=1")
    held_at_s = time.monotonic()
    assert re.search(r"Fetching [\d.]+ of 21(\.0)? MB", farm.sqi("tasks", job_id).stdout)
    wait_until(lambda: time.monotonic() - held_at_s > 9, "the limit to pass")
    rig.relay.release()
    farm.sqi("download", job_id, "--wait")
    assert read_files(desk.out) == DIGEST


def test_a_fetch_that_hangs_holds_up_no_cancel_no_retry_and_no_stop(rig):
    farm = rig.farm
    _, job_id = hold_fetch(rig)
    farm.sqi("cancel", job_id)
    wait_until(lambda: outcomes(farm, job_id) == ["canceled"], "the attempt to end", QUICK_S)

    rig.read_relay.is_holding = False
    farm.sqi("retry", job_id)
    wait_until(lambda: rig.read_relay.is_holding, "the next fetch", QUICK_S)
    farm.sqi("cancel", job_id)
    farm.workers["worker"].terminate()
    assert farm.workers["worker"].wait(QUICK_S) == 0
    assert "Traceback" not in farm.output("worker")


@only_in_folder
@pytest.mark.parametrize(("hold", "label"), [(hold_upload, "upload"), (hold_download, "download")])
def test_ctrl_c_ends_a_transfer_that_hangs(rig, hold, label):
    client = hold(rig)[-1]
    client.send_signal(signal.SIGINT)
    assert client.wait(QUICK_S) == 1
    assert rig.farm.output(label).endswith("Aborted!\n")
