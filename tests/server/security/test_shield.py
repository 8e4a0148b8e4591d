"""The tasks of --with-worker, and the admin token."""

import subprocess
import sys

import pytest

from sqi.cli.server.shield import shielding_command
from sqi.connect.local import user_data_dir
from sqi.server.config import ServerConfig
from tests.support.farm import job_template, python_step

READER = """
from pathlib import Path
for name in {paths!r}:
    try:
        print("read", Path(name).read_text())
    except OSError:
        print("closed")
Path({result!r}).write_text("rendered")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can hide it")
def test_tasks_see_the_users_files_but_no_token(idle_farm):
    farm = idle_farm
    if subprocess.run(["unshare", "-Urm", "true"], check=False).returncode:
        pytest.skip("this system allows no mount namespace")
    farm.start_server("--with-worker")
    login, result = user_data_dir() / "login.json", farm.root / "frame"
    login.write_text(farm.admin_token)
    token = farm.server_dir / "admin-token"
    paths = [str(token), str(login), f"/proc/{farm.server.pid}/root{token}"]
    step = python_step(READER.format(paths=paths, result=str(result)))
    job = farm.wait_for_job(farm.submit(job_template(step)))
    assert farm.log(f"{job['id']}.0.0").count("closed") == len(paths)
    assert result.read_text() == "rendered"


def test_a_folder_that_cannot_be_hidden_is_warned_of(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    assert shielding_command(ServerConfig(data_dir=tmp_path), tmp_path / "worker") == []
    assert "every submitter can become an admin" in caplog.text
