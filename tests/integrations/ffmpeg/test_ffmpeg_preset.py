"""The ffmpeg preset on a real farm, with the real ffmpeg."""

import json
import subprocess

import numpy as np
import OpenEXR
import pytest
from PIL import Image

from sqi.documents import parse_document
from sqi.integrations.presets import read_preset
from tests.support.farm import python_step
from tests.support.preset_rig import AWKWARD, failure_of_preset, run_preset
from tests.support.programs import require_program

PRESET = "ffmpeg-encode"


@pytest.fixture(scope="module")
def farm(module_farm):
    require_program("ffmpeg")
    module_farm.start_server()
    module_farm.start_worker()
    return module_farm


def stream_of(movie):
    command = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", movie]
    return json.loads(subprocess.check_output(command))["streams"][0]


def greys_of(movie):
    """The brightness near each frame's corner."""
    options = ["-vf", "crop=2:2:4:4", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    return list(subprocess.check_output(["ffmpeg", "-v", "error", "-i", movie, *options])[1::12])


def write_greys(folder, greys_by_name):
    folder.mkdir(exist_ok=True)
    for name, grey in greys_by_name.items():
        Image.new("RGB", (33, 17), (grey,) * 3).save(folder / name)


def test_frames_with_gaps_and_odd_sizes_become_a_movie_in_order(farm, tmp_path):
    folder = tmp_path / AWKWARD
    write_greys(folder, {"%d-01.png": 40, "%d02.png": 90, "%d03.png": 0, "%d10.png": 200})
    movie = folder / "new" / "100%d.MP4"
    values = {"Images": folder / "%d##.png", "Frames": "10 2, -1", "FrameRate": 23.976}
    run_preset(farm, PRESET, MovieFile=movie, **values)
    stream = stream_of(movie)
    assert (stream["width"], stream["height"], stream["r_frame_rate"]) == (34, 18, "24000/1001")
    assert greys_of(movie) == pytest.approx([40, 90, 200], abs=4)
    assert list(movie.parent.iterdir()) == [movie]


def test_a_skipped_frame_shows_the_image_before_it(farm, tmp_path):
    write_greys(tmp_path, {"2.png": 40, "3.png": 90, "4.png": 200})
    template = parse_document(read_preset(PRESET), PRESET).plain()
    template["steps"][0]["dependencies"] = [{"dependsOn": "Work"}]
    template["steps"].append(python_step("pass", frames="1-4"))
    values = {"Images": tmp_path / "#.png", "Frames": "1-4", "MovieFile": tmp_path / "a.mp4"}
    query = {f"param.{name}": str(it) for name, it in values.items()}
    job_id = farm.submit(template, paused=True, **query)
    farm.api.post(f"/jobs/{job_id}/skip", json={"frames": "1,3"}).raise_for_status()
    farm.api.patch(f"/jobs/{job_id}", json={"action": "resume"}).raise_for_status()
    kinds = sorted(it["kind"] for it in farm.wait_for_job(job_id)["warnings"])
    assert kinds == ["held-frames", "skipped"]
    assert greys_of(tmp_path / "a.mp4") == pytest.approx([40, 40, 40, 200], abs=4)


@pytest.mark.parametrize("layer", ["", "View Layer.Combined."])
def test_linear_exr_is_shown_as_srgb(farm, tmp_path, layer):
    channels = {layer + name: np.full((16, 16), 0.216, np.float32) for name in "RGB"}
    OpenEXR.File({}, channels).write(str(tmp_path / "1.exr"))
    run_preset(farm, PRESET, Images=tmp_path / "#.exr", Frames=1, MovieFile=tmp_path / "a.mov")
    assert greys_of(tmp_path / "a.mov") == pytest.approx([128], abs=4)


def test_a_missing_or_damaged_image_fails_and_the_earlier_movie_stays(farm, tmp_path):
    folder = tmp_path / "frames"
    write_greys(folder, {"1.png": 10, "2.png": 20, "3.png": 30})
    (folder / "2.png").write_bytes((folder / "2.png").read_bytes()[:50])
    (movie := folder / "a.mp4").write_text("earlier")
    values = {"Images": folder / "#.png", "MovieFile": movie}
    assert f"first {folder}/4.png" in failure_of_preset(farm, PRESET, Frames="1-4", **values)
    assert "of 3 images" in failure_of_preset(farm, PRESET, Frames="1-3", **values)
    assert movie.read_text() == "earlier"
    assert len(list(folder.iterdir())) == 4
