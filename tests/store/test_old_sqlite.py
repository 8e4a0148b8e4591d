"""The oldest SQLite that the server supports, preloaded in place of the system's."""

import os
import sqlite3
import subprocess
import sys

import psutil
import pytest

from sqi.errors import InputError
from sqi.store.sqlite import OLDEST_SQLITE, SqliteDatabase
from tests.support.farm import job_template, python_step
from tests.support.programs import PROJECT_DIR, missing
from tests.support.web.web_users import web_client

RIG = PROJECT_DIR / "build" / "old-sqlite"
LIBRARY = RIG / "lib" / "libsqlite3.so.0"

# Between them they run the migrations, the backup and the store's statements.
REPEATED_TESTS = [
    "tests/store",
    "tests/formats",
    "tests/server/data/test_backup.py",
    "tests/server/web/test_sign_in.py",
]


@pytest.fixture
def preloading():
    if not (RIG / "ready").exists():
        missing("the old SQLite is not installed; `make test-slow` installs it")
    return {"LD_PRELOAD": f"{LIBRARY}:{LIBRARY.with_name('later-functions.so')}"}


def test_an_older_sqlite_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    with pytest.raises(InputError, match=r"SQLite 3\.26\.0.* 3\.34\.0 or later.*--database"):
        SqliteDatabase(tmp_path / "sqi.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.process
def test_the_tests_of_the_store_and_of_signing_in_pass(preloading, tmp_path):
    code = (
        "import pytest, sqlite3, sys; "
        f"assert sqlite3.sqlite_version_info == {OLDEST_SQLITE}, sqlite3.sqlite_version; "
        "sys.exit(pytest.main())"
    )
    choice = ["-m", "not slow", "-k", "not postgres and not test_leadership"]
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}"]
    result = subprocess.run(
        [sys.executable, "-c", code, *options, *choice, *REPEATED_TESTS],
        cwd=PROJECT_DIR,
        env={**os.environ, **preloading},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_farm_runs_a_job_and_shows_it_on_every_page(preloading, idle_farm):
    farm = idle_farm
    farm.launcher = ["env", f"LD_PRELOAD={preloading['LD_PRELOAD']}"]
    farm.start_server()
    mapped = {it.path for it in psutil.Process(farm.server.pid).memory_maps()}
    assert {path for path in mapped if "libsqlite3" in path} == {str(LIBRARY.resolve())}
    farm.launcher = []
    farm.start_worker()

    step = python_step("raise SystemExit({{Task.Param.Frame}} == 2)", frames="1-3")
    job_id = farm.submit(job_template(step, name="Shot"), max_attempts=1)
    farm.wait_for_job(job_id, "failed")
    farm.sqi("requeue", job_id, "--frames", "1")
    farm.wait_for_job(job_id, "failed")
    assert farm.get(f"/jobs/{job_id}/attempts")["total"] == 4
    assert farm.get("/jobs", search="sho", status="failed")["total"] == 1
    assert farm.get(f"/jobs/{job_id}/outputs")["total"] == 0
    with web_client(farm) as browser:
        assert browser.get(farm.api.post("/auth/links").json()["path"]).status_code == 303
        for page in ("/", "/jobs", f"/jobs/{job_id}", f"/tasks/{job_id}.0.1", "/workers"):
            assert browser.get(page).status_code == 200, page
    assert farm.api.delete(f"/jobs/{job_id}").is_success
    assert "ERROR" not in farm.output("server")
