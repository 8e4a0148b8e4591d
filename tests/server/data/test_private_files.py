"""Other users of the server's machine can read nothing, even in folders that were made for it."""

import os
import stat
import sys

import pytest

from sqi.server.workers.logs import LogFiles
from tests.support.farm import job_template, python_step

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")

OLD_JOB_ID = "0a1b2c3d-0000-4000-8000-000000000000"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(folder):
    """What another user can reach below the folder."""
    for path in folder.iterdir():
        if stat.S_IMODE(path.stat().st_mode) & 0o077:
            yield path
            if path.is_dir():
                yield from open_to_others(path)


def test_the_data_directory_the_logs_and_a_backup_are_closed(idle_farm):
    farm, logs, backups = idle_farm, idle_farm.root / "logs", idle_farm.root / "backups"
    old_log = LogFiles(logs).path(OLD_JOB_ID, "1")
    for folder in (farm.server_dir, old_log.parent, logs / "db", backups):
        folder.mkdir(parents=True)
    old_log.write_text("from an earlier release")
    farm.start_server("--tls", "--with-worker", "--log-dir", logs)
    job_id = farm.submit(job_template(python_step("print('secret')")))
    farm.wait_for_job(job_id)
    LogFiles(logs).write_preview(job_id, "picture", b"")
    assert len(list(logs.glob(f"*/{job_id}/*"))) == 2
    if not farm.database_url:
        result = farm.run("sqi-server", "backup", backups / "a", "--data-dir", farm.server_dir)
        assert result.returncode == 0, result.stderr

    found = [path for it in (farm.server_dir, logs, backups) for path in open_to_others(it)]
    assert found == [logs / "db"]  # which is not the server's
