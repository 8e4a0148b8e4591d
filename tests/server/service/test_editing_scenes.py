"""What a job took from its scene stays true through edits and resubmissions."""

import subprocess

import pytest

from sqi.integrations import scenes
from tests.support.blender_scenes import make_scene, read_images
from tests.support.programs import require_program

SHOT = "scene.frame_start, scene.frame_end = 1, {}\nscene.render.filepath = '//out/f_##'\n"


def frames_in(movie):
    command = [require_program("ffprobe"), "-v", "error", "-count_frames", "-of", "csv=p=0"]
    shown = subprocess.check_output([*command, "-show_entries", "stream=nb_read_frames", movie])
    return int(shown.strip(b",\n"))


def test_only_some_changes_need_the_scene():
    job = scenes.plan_unread_job({"SceneFile": "/a.blend", "Frames": "1"}, "4.2")
    values = job.parameters
    for name, value in {"Samples": "9", "OutputPath": "/o/#.png", "Allow": "missing-file"}.items():
        assert not scenes.needs_reading(values, values | {name: value})
    for name, value in {"SceneFile": "/b.blend", "OutputPath": "/o.mp4", "Frames": ""}.items():
        assert scenes.needs_reading(values, values | {name: value})
    assert scenes.values_as_asked(job.template, values) == {"SceneFile": "/a.blend", "Frames": "1"}
    assert scenes.values_as_asked(job.template, values | {"Version": "5"})["Version"] == "5"
    without_record = job.template.partition("\n")[2]
    assert scenes.values_as_asked(without_record, values) == values


@pytest.mark.slow
def test_a_scenes_job_is_edited_skipped_extended_and_submitted_again(farm, tmp_path):
    scene, movie = make_scene(tmp_path / "shot.blend", SHOT.format(3)), tmp_path / "shot.mp4"
    other = make_scene(tmp_path / "other.blend", SHOT.format(9))
    job_id = farm.sqi("submit", scene, "--movie", movie, "--paused").stdout.strip()
    first = farm.get(f"/jobs/{job_id}")["parameters"]

    farm.sqi("edit", job_id, "-p", "Samples=1", "-p", "ChunkSize=3")
    refusal = farm.sqi("edit", job_id, "-p", f"SceneFile={other}", expect=1).stderr
    assert "needs the scene to be read again" in refusal
    unread = farm.sqi("resubmit", job_id, "--paused").stdout.strip()
    assert farm.get(f"/jobs/{unread}")["parameters"] == first | {"Samples": "1", "ChunkSize": "3"}

    farm.start_worker()
    farm.sqi("edit", job_id, "-p", f"SceneFile={other}", "-p", f"OutputPath={tmp_path}/new/g_##")
    farm.sqi("skip", job_id, "--frames", "2")
    farm.sqi("resume", job_id)
    job = farm.wait_for_job(job_id)
    assert (job["name"], job["parameters"]["Frames"], frames_in(movie)) == ("other", "1-3", 3)
    assert sorted(it["kind"] for it in job["warnings"]) == ["held-frames", "skipped"]
    assert list(read_images(tmp_path / "new")) == ["g_01.png", "g_03.png"]

    refusal = farm.sqi("edit", job_id, "-p", f"OutputPath={tmp_path}/late_##", expect=2).stderr
    assert "the movie would lack the frames" in refusal
    farm.sqi("edit", job_id, "--add-frames", "4-5")
    farm.wait_for_job(job_id)
    assert frames_in(movie) == 5

    make_scene(scene, SHOT.format(2).replace("out/", "again/"))
    copy = farm.wait_for_job(farm.sqi("resubmit", unread).stdout.strip())
    assert (copy["parameters"]["Frames"], copy["warnings"], frames_in(movie)) == ("1-2", [], 2)
    assert list(read_images(tmp_path / "again")) == ["f_01.png", "f_02.png"]
