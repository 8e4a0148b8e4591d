"""The installed add-on, in the real Blender and against a real farm."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from PIL import Image

from tests.support.blender_scenes import are_all_different, make_scene, read_images
from tests.support.far_worker import start_far_worker
from tests.support.farm import TIMEOUT_S, wait_until
from tests.support.newer_blenders import NEWER_VERSIONS
from tests.support.programs import require_program
from tests.support.relay import Relay
from tests.support.scattered import Scattered

STORIES = Path(__file__).with_name("stories.py")


@pytest.fixture(scope="session")
def shot(tmp_path_factory):
    """Made before `blender` changes the PATH, so by the oldest."""
    path = tmp_path_factory.mktemp("scene") / "shot.blend"
    return make_scene(path, 'scene.render.filepath = "//out/f_"')


@pytest.fixture
def play(shot, tmp_path):
    def run(farm, blender, story, display=None):
        shutil.copy(shot, tmp_path)
        farm.sqi("addon", "install", "--blender", blender)
        desktop = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
        env = {name: value for name, value in os.environ.items() if name not in desktop}
        result = subprocess.run(
            [blender, *([] if display else ["-b"]), "--python", STORIES, "--", story],
            cwd=tmp_path,
            env={**env, "DISPLAY": display} if display else env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=2 * TIMEOUT_S,
        )
        assert "Traceback" not in result.stdout, result.stdout
        assert (result.returncode, "The story has ended." in result.stdout) == (0, True), (
            result.stdout
        )

    return run


@pytest.fixture
def display():
    command = [require_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


@pytest.mark.slow
def test_problems_stop_a_job_unless_ignored_and_painted_images_are_saved(farm, play, tmp_path):
    play(farm, require_program("blender"), "problems_and_painted_images")

    jobs = [farm.get(f"/jobs/{it['id']}") for it in farm.get("/jobs")["items"]]
    assert [it["parameters"]["Allow"] for it in jobs] == ["missing-file"] * 2
    with Image.open(tmp_path / "paint.png") as painted:
        assert painted.getpixel((0, 0))[:3] == (255, 0, 0)


@pytest.mark.slow
def test_a_job_is_withdrawn_scouted_canceled_retried_and_approved(farm, play, tmp_path):
    require_program("ffmpeg")
    farm.start_worker()
    play(farm, require_program("blender"), "steering")

    assert [it["status"] for it in farm.get("/jobs")["items"]] == ["completed"]
    assert len(read_images(tmp_path / "out")) == 3
    assert (tmp_path / "cut.mp4").stat().st_size > 0


@pytest.mark.slow
def test_the_panel_says_when_there_is_no_farm_or_no_sqi(idle_farm, play):
    play(idle_farm, require_program("blender"), "no_farm_and_no_sqi")


@pytest.mark.slow
def test_a_job_that_is_being_sent_outlasts_blenders_window(farm, play, display):
    play(farm, require_program("blender"), "quitting_in_a_window", display)

    wait_until(lambda: farm.get("/jobs")["total"] == 2, "the second job")
    jobs = [farm.get(f"/jobs/{it['id']}") for it in farm.get("/jobs")["items"]]
    assert sorted(it["parameters"]["Frames"] for it in jobs) == ["1-2", "5"]


@pytest.mark.slow
@pytest.mark.own_server
def test_send_files_shows_its_progress_and_brings_the_frames_home(
    farm, play, tmp_path, monkeypatch
):
    class SlowLine(Relay):
        def before_passing(self, data):
            if data.startswith(b"PUT "):
                time.sleep(0.5)  # a quicker upload shows nothing
            elif data.startswith(b"POST /api/v1/snapshots"):
                wait_until((tmp_path / "progress seen").exists, "the panel to show the upload")

    desk = Scattered(require_program("blender"), tmp_path / "artist")
    start_far_worker(farm, [desk.root])
    with SlowLine(farm.url) as line:
        monkeypatch.setenv("SQI_SERVER_URL", line.url)
        monkeypatch.setenv("SQI_TOKEN", farm.admin_token)
        play(farm, desk.blender, "sending_files")

    assert desk.take_frames() == desk.local_render


@pytest.mark.slow
def test_two_clicks_save_the_file_make_one_job_and_fetch_its_frames(farm, blender, play, tmp_path):
    version = Path(blender).parent.name  # of a newer one, which detection cannot read
    farm.start_worker(tags=f"blender-{version}=true" if version in NEWER_VERSIONS else None)
    play(farm, blender, "first_render")

    (job,) = farm.get("/jobs")["items"]
    assert (job["name"], job["priority"], job["status"]) == ("shot", 70, "completed")
    frames = read_images(tmp_path / "unsaved")
    assert list(frames) == ["f_0002.png", "f_0003.png"]
    assert are_all_different(frames)
