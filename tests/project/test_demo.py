"""The script behind `make demo`, on a few frames."""

import os
import subprocess
import sys

import pytest

from sqi.connect.local import find_local_server
from tests.support.blender_scenes import are_all_different, read_images
from tests.support.programs import PROJECT_DIR, require_program


def run_demo(tmp_path, **env):
    script = PROJECT_DIR / "examples" / "demo" / "run_demo.py"
    result = subprocess.run(
        [sys.executable, script, "my output", "--frames", "3"],
        cwd=tmp_path,
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    folder = tmp_path / "my output"
    images = read_images(folder / "frames")
    assert list(images) == ["frame_0001.png", "frame_0002.png", "frame_0003.png"]
    assert are_all_different(images)
    assert str(folder / "frames") in result.stdout
    assert "frames/frame_0003.png" in (folder / "index.html").read_text()
    assert "100%" in result.stderr
    return result


@pytest.mark.own_server
@pytest.mark.slow
def test_the_demo_renders_with_blender_and_leaves_the_users_own_farm_alone(farm, tmp_path):
    require_program("blender")
    result = run_demo(tmp_path, SQI_SERVER_URL=farm.url, SQI_WORKER_SERVER_URL=farm.url)
    assert "Rendering with Blender" in result.stderr
    assert "warning" not in result.stderr
    assert find_local_server().url == farm.url
    assert farm.get("/jobs")["items"] == farm.get("/workers")["items"] == []


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Blender is found off the PATH too")
@pytest.mark.process
@pytest.mark.slow
def test_without_blender_the_demo_uses_the_example_renderer(tmp_path):
    stale_frame = tmp_path / "my output" / "frames" / "frame_0009.png"
    stale_frame.parent.mkdir(parents=True)
    stale_frame.touch()
    result = run_demo(tmp_path, PATH=str(tmp_path))
    assert "Rendering with the example renderer" in result.stderr
    assert find_local_server() is None
