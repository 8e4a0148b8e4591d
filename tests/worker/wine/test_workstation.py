"""A Windows workstation: its idleness, its tasks' priority, and the worker as a service."""

import json

import pytest

from tests.support.farm import job_template
from tests.support.wine import PYTHON, WORKER, portable_step

pytestmark = [pytest.mark.process, pytest.mark.slow]

DESK = """
import ctypes, json, os, pathlib, subprocess, sys, time
from sqi.capabilities.idleness import windows
from sqi.capabilities.idleness.reading import Report
from sqi.worker.desk import Desk, lower_priority
desk = Desk(pathlib.Path("C:/"))
ctypes.windll.user32.keybd_event(16, 0, 0, 0)
while desk.idleness().seconds < 0.2: time.sleep(0.02)
pressed_at = time.monotonic()
ctypes.windll.user32.keybd_event(16, 0, 2, 0)
seen = {"noticed": desk.idleness().seconds <= time.monotonic() - pressed_at + 0.05}
seen["battery"] = desk.is_on_battery()
session, windows.own_session = windows.own_session(), lambda: 0  # as a service
seen["unseen"] = desk.idleness()
seen["helped"] = windows.WindowsProbe().read([Report(session, 7)]).seconds
lower_priority(os.getpid())
seen["priority"] = ctypes.windll.kernel32.GetPriorityClass(ctypes.c_void_p(-1))
print(json.dumps(seen))
"""


def test_input_is_seen_in_its_own_session_and_by_a_service_only_through_the_helper(wine):
    seen = json.loads(wine.run(PYTHON, "-c", DESK).stdout)
    seconds, detail = seen.pop("unseen")
    assert seconds is None
    assert "no helper reports" in detail
    assert seen == {"noticed": True, "battery": False, "helped": 7, "priority": 0x4000}


@pytest.mark.own_server
def test_the_service_is_installed_runs_a_task_and_is_removed(farm, wine):
    token = (farm.server_dir / "join-token").read_text().strip()
    wine.run(
        PYTHON, *WORKER, "install", "--server", farm.url, "--name", "pc", "--join-token", token
    )
    farm.wait_for_worker("pc")
    farm.wait_for_job(farm.submit(job_template(portable_step("print('hello')"))))
    assert "is paused" in wine.run(PYTHON, *WORKER, "pause").stdout
    wine.run(PYTHON, *WORKER, "uninstall", "--purge")
    assert not list((wine.drive_c / "ProgramData" / "sqi-worker").iterdir())
    farm.wait_for_worker("pc", "offline")
