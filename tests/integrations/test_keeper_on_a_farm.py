"""The keeper under a real worker: as another user and on Windows, with Houdini's stand-in."""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from sqi.integrations.presets import read_preset
from tests.support import stand_ins
from tests.support.task_user import start_worker_for_nobody
from tests.support.wine import Wine, windows_path

pytestmark = pytest.mark.slow

STAND_INS = Path(stand_ins.__file__).parent


def install_houdini(folder):
    """And a scene whose frame 3 hangs."""
    shutil.copy(STAND_INS / "hou.py", folder)
    shutil.copy(STAND_INS / "program.py", folder / "hython.py")
    saved = {"picture": "$HIP/a.$F.dat", "hangs_at": 3, "leak_mib": 40}
    (folder / "scene.hip").write_text(json.dumps(saved))


def check_a_job(farm, scene):
    template = yaml.safe_load(read_preset("houdini-rop-render"))
    query = {"param.SceneFile": scene, "param.Frames": "1-4", "param.RopPath": "rop"}
    job_id = farm.submit(template, **query)
    tasks = [task["id"] for task in farm.tasks(job_id)]
    farm.wait_for_log(tasks[2], "renders for task")
    farm.sqi("skip", job_id, "--frames", "3")
    farm.wait_for_job(job_id)
    logs = [farm.log(task) for task in tasks]
    found = [re.findall(r"Process (\d+) renders for task (\S+)", log) for log in logs]
    assert [task for ((_, task),) in found] == tasks, logs
    assert ["already loaded" in log for log in logs] == [False, True, True, False], logs
    assert [it["frame"] for it in farm.get(f"/jobs/{job_id}/outputs")["items"]] == [1, 2, 4]
    return farm.attempts(tasks[1])[0]


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")
def test_tasks_of_another_user_share_an_application_until_one_is_stopped(farm):
    with tempfile.TemporaryDirectory() as name:
        folder, data_dir = Path(name, "show"), Path(name, "data")
        folder.mkdir()
        folder.chmod(0o777)
        folder.parent.chmod(0o755)
        install_houdini(folder)
        # That user may be unable to reach the tests' own Python.
        (folder / "python").symlink_to(shutil.which("python3", path=os.defpath) or sys.executable)
        (folder / "hython").write_text(f'#!/bin/sh\nexec python {folder}/hython.py "$@"\n')
        (folder / "hython").chmod(0o755)
        start_worker_for_nobody(farm, data_dir, PATH=f"{folder}:{os.defpath}")
        attempt = check_a_job(farm, str(folder / "scene.hip"))
        assert (folder / "a.2.dat").owner() == "nobody"
    assert attempt["peak_memory_mb"] > 80


def test_tasks_on_windows_share_an_application_until_one_is_stopped(farm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("houdini")
    install_houdini(folder)
    (folder / "hython.bat").write_text('@python "%~dp0hython.py" %*\n')
    with Wine(tmp_path_factory.mktemp("wine")) as wine:
        env = {"WINEPATH": windows_path(folder), "SQI_WORKER_CAPABILITY_TAGS": "houdini=true"}
        wine.start_worker(farm, env=env)
        check_a_job(farm, windows_path(folder / "scene.hip"))
