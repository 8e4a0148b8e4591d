"""Every stored format opens whole, and one from a later version is left alone."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from sqi.store.migrate import known_formats, migrate
from sqi.store.schema import metadata
from sqi.store.sqlite import SqliteDatabase
from tests.support.farm import TIMEOUT_S, wait_until
from tests.support.farm_contents import (
    read_contents,
    read_measurements,
    read_reports,
    read_steering,
)
from tests.support.listeners import http_listener
from tests.support.uploads import read_files

FORMATS_DIR = Path(__file__).parent
FIXTURES = sorted(path.parent.name for path in FORMATS_DIR.glob("*/expected.json"))
REMAKE = "run `python tests/formats/make_fixture.py`"


def unpack(name, root):
    shutil.copytree(FORMATS_DIR / name, root, dirs_exist_ok=True)
    return json.loads((root / "expected.json").read_text())


@pytest.fixture
def listener():
    with http_listener() as server:
        yield server


def test_every_migration_has_a_fixture():
    assert known_formats() == FIXTURES, REMAKE


@pytest.mark.parametrize("name", FIXTURES)
def test_fixture_migrates_to_the_present_schema(tmp_path, name):
    unpack(name, tmp_path)
    with closing(SqliteDatabase(tmp_path / "server" / "sqi.db")) as database:
        migrate(database)
        with database.reading() as connection:
            differences = compare_metadata(MigrationContext.configure(connection), metadata)
    assert differences == [], f"add a migration or, if this format is unreleased, {REMAKE}"


@pytest.mark.skipif(sys.platform == "win32", reason="the stored jobs run sh")
@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "name",
    [
        FIXTURES[0],
        *(pytest.param(it, marks=pytest.mark.slow) for it in FIXTURES[1:-1]),
        FIXTURES[-1],
    ],
)
def test_fixture_opens_whole_and_its_work_goes_on(idle_farm, listener, name):
    farm = idle_farm
    expected = unpack(name, farm.root)
    if owed_titles := expected.get("owed_titles"):  # the stored port is no longer ours
        farm.sql(f"UPDATE notification_addresses SET url = 'json://{listener.place}'")
    farm.start_server()
    contents = read_contents(farm)
    assert contents["jobs"].pop(expected["unreported_job_id"])["status"] == "running"
    assert contents == expected["contents"]
    for job_id in contents["jobs"]:
        reports = expected.get("reports", {}).get(job_id, {"outputs": [], "warnings": []})
        assert read_reports(farm, job_id) == reports
    steered = expected.get("steering", {})
    assert {job_id: read_steering(farm, job_id) for job_id in steered} == steered
    measured = expected.get("measurements", {})
    assert {job_id: read_measurements(farm, job_id) for job_id in measured} == measured
    for fleet, stored in zip(farm.get("/fleets"), expected.get("fleets", []), strict=True):
        assert fleet.items() >= stored.items()
    assert farm.client(expected["viewer_token"]).get("/jobs").status_code == 200
    assert farm.client(expected["revoked_token"]).get("/jobs").status_code == 401

    worker = farm.start_worker(tags="later=true")
    assert [worker["id"]] == list(contents["workers"])
    farm.wait_for_job(expected["unreported_job_id"])
    [task] = farm.tasks(expected["unreported_job_id"])
    assert [attempt["outcome"] for attempt in farm.attempts(task["id"])] == ["succeeded"]
    assert farm.log(task["id"]) == "waiting\npassed\n"
    farm.wait_for_job(expected["waiting_job_id"])
    logs = [farm.log(task["id"]) for task in farm.tasks(expected["waiting_job_id"])]
    assert logs == ["frame 1\n", "frame 2\n", "é\n"]
    for job_id, job in steered.items():
        if job["awaits_approval"]:
            farm.api.patch(f"/jobs/{job_id}", json={"action": "resume"}).raise_for_status()
        farm.wait_for_job(job_id)
    for job_id, outputs in expected.get("stored_outputs", {}).items():
        farm.sqi("download", job_id, "--wait", "--to", farm.root / job_id)
        assert read_files(farm.root / job_id) == {it: outputs[it].encode() for it in outputs}

    farm.api.patch(f"/jobs/{expected['waiting_job_id']}", json={"add_frames": "3"})
    farm.wait_for_job(expected["waiting_job_id"])
    tasks = farm.tasks(expected["waiting_job_id"])
    assert [farm.log(it["id"]) for it in tasks] == ["frame 1\n", "frame 2\n", "frame 3\n", "é\n"]
    assert [len(farm.attempts(it["id"])) for it in tasks] == [1, 1, 1, 2]
    if owed_titles:
        assert [it["id"] for it in farm.get("/notifications")] == list(owed_titles)
        messages = wait_until(lambda: listener.got, "the message that was owed")
        assert [it["title"] for it in messages] == list(owed_titles.values())


def test_newer_directories_are_refused_untouched(idle_farm):
    farm = idle_farm
    unpack(FIXTURES[-1], farm.root)
    with closing(sqlite3.connect(farm.server_dir / "sqi.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    identity = farm.root / "worker" / "identity.json"
    identity.write_text(json.dumps({"format": 9999, "keys": []}))

    def files():
        paths = [*farm.server_dir.rglob("*"), *identity.parent.rglob("*")]
        return {it: it.read_bytes() for it in paths if it.is_file() and it.suffix != ".lock"}

    before = files()
    commands = {
        "serve": ("sqi-server", "serve", "--data-dir", "server", "--listen", "127.0.0.1:0"),
        "backup": ("sqi-server", "backup", "copy", "--data-dir", "server"),
        "start": ("sqi-worker", "start", "--data-dir", "worker"),
    }
    processes = {label: farm.spawn(label, *command) for label, command in commands.items()}
    for label, process in processes.items():
        assert process.wait(TIMEOUT_S) == 2, farm.output(label)
        assert f"written by a newer {commands[label][0]}" in farm.output(label).splitlines()[-1]
    assert files() == before
