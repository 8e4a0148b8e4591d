import json
import subprocess
import sys
import threading
import time

import pytest

from sqi.capabilities import deadlines
from sqi.capabilities.image_host import ImageHost
from sqi.capabilities.schema import Check, Detector
from sqi.capabilities.software import run_detector
from tests.support.hosts.hung_mount import CANNOT_MOUNT
from tests.support.programs import PROJECT_DIR, require_program


def detection_threads():
    """Those that are busy or blocked."""
    threads = [thread for thread in threading.enumerate() if thread.name == "detection"]
    return [thread for thread in threads if thread not in deadlines._idle_threads]


@pytest.mark.process
def test_hung_mount_hides_nothing_else_piles_up_no_threads_and_lets_the_process_end(tmp_path):
    unshare = [require_program("unshare"), "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a mount namespace")
    for name in ("tool-1", "tool-2"):
        (tmp_path / name).mkdir()
    (tmp_path / "tool-2/kick").touch(mode=0o755)
    command = [*unshare, sys.executable, "-m", "tests.support.hosts.hung_mount", tmp_path]
    ran = subprocess.run(command, cwd=PROJECT_DIR, capture_output=True, text=True, timeout=60)
    if ran.returncode == CANNOT_MOUNT:
        pytest.skip("this user cannot mount FUSE")
    assert ran.returncode == 0, ran.stderr
    scans = [json.loads(line) for line in ran.stdout.splitlines()]
    assert [threads for _, _, threads in scans] == [3, 3, 3]  # two blocked, and one idle
    for tags, warnings, _ in scans:
        assert {"arnold", "tool", "tool-2"} <= set(tags)
        assert any("'tool'" in w and "tool-1" in w and "deadline" in w for w in warnings)


def test_place_is_read_again_once_it_answers(image, monkeypatch):
    class Blocking(ImageHost):
        def local_path(self, path):
            if path.startswith("/nfs"):
                answers.wait(60)
            return super().local_path(path)

    def statuses():
        result = run_detector(Blocking(image.root, "linux", {}), Detector("tool", checks), "")
        return [tried.status for tried in result.checks]

    monkeypatch.setattr(deadlines, "CHECK_DEADLINE_S", 1)
    answers = threading.Event()
    image.install("/nfs/a/tool", "/nfs2/x", "/opt/tool")
    checks = (Check("path_glob", "/nfs/*/tool"), Check("path_glob", "/opt/tool"))
    try:
        assert statuses() == statuses() == ["failed", "matched"]
        assert len(detection_threads()) == 2
    finally:
        answers.set()
    for thread in detection_threads():
        thread.join()
    assert statuses() == ["matched", "matched"]


def test_endless_search_is_given_up_and_its_thread_ends(image, monkeypatch):
    class Endless(ImageHost):
        def list_dir(self, path):
            time.sleep(0.01)
            return [str(number) for number in range(100)]

    monkeypatch.setattr(deadlines, "CHECK_DEADLINE_S", 0.3)
    detector = Detector("tool", (Check("path_glob", "/*/*/*/*/tool"),))
    (tried,) = run_detector(Endless(image.root, "linux", {}), detector, "").checks
    assert tried.status == "failed"
    assert "deadline" in tried.reason
    for thread in detection_threads():
        thread.join(30)
    assert not detection_threads()
