"""Backing up a farm at work, and restoring it under its old workers."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.gates import SMALL, GatedTask

pytestmark = [
    pytest.mark.own_server,
    pytest.mark.skipif(sys.platform != "linux", reason="checks Linux's process trees"),
    pytest.mark.sqlite_only,
]

FORMATS_DIR = Path(__file__).parents[2] / "formats"
WAITING = job_template(python_step("pass", attributes={"attr.worker.tag.absent": ["true"]}))


def back_up(farm, *arguments, expect=0):
    (farm.root / "backup.out").unlink(missing_ok=True)
    status = farm.spawn("backup", "sqi-server", "backup", *arguments).wait(TIMEOUT_S)
    assert status == expect, farm.output("backup")
    assert "Traceback" not in farm.output("backup")
    return farm.output("backup")


def test_backup_of_a_busy_farm_is_restored_under_its_old_workers(farm):
    farm.start_worker("old")
    done_id = farm.submit(job_template(python_step("print('done')", amounts=SMALL)), project="done")
    spanning, forgotten = GatedTask(farm, "spanning"), GatedTask(farm, "forgotten")
    done = farm.wait_for_job(done_id)
    submitted = [farm.submit(WAITING)]
    copy = farm.root / "backups" / "monday é"
    with ThreadPoolExecutor(1) as pool:
        backing_up = pool.submit(back_up, farm, copy, "--data-dir", farm.server_dir)
        while not backing_up.done():
            submitted.append(farm.submit(WAITING))
        assert "with 3 task log(s)" in backing_up.result()
    assert {it.name for it in copy.iterdir()} == {"sqi.db", "admin-token", "join-token", "logs"}
    for path in (copy, *copy.rglob("*")):
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path

    # What the backup knows nothing of: a result, a credential, and an attempt on each worker.
    forgotten.open()
    farm.wait_for_job(forgotten.job_id)
    old_id = farm.worker("old")["id"]
    newer = [GatedTask(farm, "on-old")]
    farm.api.post(f"/workers/{old_id}/disable").raise_for_status()
    new_id = farm.start_worker("new")["id"]
    newer.append(GatedTask(farm, "on-new"))
    admin_token = farm.admin_token
    farm.server.kill()
    farm.server.wait()
    shutil.rmtree(farm.server_dir)

    farm.server_dir = copy
    farm.start_server()
    assert farm.admin_token == admin_token
    assert farm.get(f"/jobs/{done_id}") == done
    history = farm.get(f"/jobs/{done_id}/history")["items"]
    assert [it["action"] for it in history] == ["submitted", "completed"]
    # By project, since the workers may be back by now, which ends the forgotten attempt.
    usage = farm.get("/usage", by="project")["items"]
    assert [it["attempts"] for it in usage if it["project"] == "done"] == [1]
    assert farm.log(farm.tasks(done_id)[0]["id"]) == "done\n"
    restored = {job["id"] for job in farm.get("/jobs", limit=1000)["items"]}
    restored -= {done_id, spanning.job_id, forgotten.job_id}
    assert restored
    assert restored == set(submitted[: len(restored)])
    assert farm.wait_for_worker("old")["id"] == old_id
    assert farm.wait_for_worker("new")["id"] != new_id
    for task in newer:
        task.wait_until_dead()
    spanning.open()
    farm.wait_for_job(spanning.job_id)
    assert (len(spanning.runs), spanning.outcomes) == (1, ["succeeded"])
    assert farm.log(spanning.id) == "waiting\npassed\n"
    farm.wait_for_job(forgotten.job_id)
    assert (len(forgotten.runs), forgotten.outcomes) == (2, ["returned", "succeeded"])
    wait_until(lambda: not list(farm.root.glob("*/attempts/*")), "the workers to forget it all")


def test_backup_follows_the_settings_and_never_overwrites(idle_farm):
    farm = idle_farm
    shutil.copytree(sorted(FORMATS_DIR.glob("*/server"))[-1], farm.server_dir)
    (farm.server_dir / "logs").rename(farm.root / "elsewhere")
    settings = farm.root / "server.yaml"
    settings.write_text(f"data_dir: {farm.server_dir}\nlog_dir: {farm.root / 'elsewhere'}\n")

    def logs_in(folder):
        return {it.relative_to(folder): it.read_bytes() for it in folder.rglob("*.log")}

    back_up(farm, "whole", "--config", settings)
    assert logs_in(farm.root / "whole" / "logs") == logs_in(farm.root / "elsewhere") != {}
    back_up(farm, "bare", "--config", settings, "--no-logs")
    assert not (farm.root / "bare" / "logs").exists()
    assert "never overwrites" in back_up(farm, "bare", "--config", settings, expect=2)
    assert not (farm.root / "bare" / "logs").exists()
    assert "no database in" in back_up(farm, "none", "--data-dir", "typo", expect=2)
    assert not [*farm.root.glob("none*"), *farm.root.glob("typo")]
