"""The whole product: work goes to the workers that have its application, and only to them."""

import json
import os
import re

import pytest

from tests.support.blender_scenes import SIZE, are_all_different, make_scene, read_images


def submit(farm, preset, **values):
    parameters = [part for name, value in values.items() for part in ("-p", f"{name}={value}")]
    return json.loads(farm.sqi("submit", "--preset", preset, "--json", *parameters).stdout)["id"]


def workers_that_tried(farm, job_id):
    return [
        each["worker_name"] for task in farm.tasks(job_id) for each in farm.attempts(task["id"])
    ]


def test_blender_runs_where_it_is_detected_and_maya_waits_for_a_worker_that_has_it(farm, tmp_path):
    blender_scene = make_scene(tmp_path / "shot.blend")
    # Maya is turned off too, in case this machine has it.
    farm.start_worker("no-blender", config="capabilities: {disable: [blender, maya]}")
    farm.start_worker("has-blender", config="capabilities: {disable: [maya]}")
    assert "blender" not in farm.worker("no-blender")["tags"]
    assert farm.worker("has-blender")["tags"]["blender"] == "true"

    maya_scene = tmp_path / "shot.ma"
    maya_scene.touch()
    maya_job = submit(farm, "maya-scene-render", SceneFile="shot.ma", Frames="1", OutputDir="maya")
    blender_job = submit(
        farm, "blender-batch-render", SceneFile=blender_scene, Frames="1-6", OutputPath="out/f_##"
    )

    farm.wait_for_job(blender_job)
    images = read_images(tmp_path / "out")
    assert list(images) == [f"f_0{frame}.png" for frame in range(1, 7)]
    assert all(image.size == SIZE and image.getbbox() for image in images.values())
    assert are_all_different(images)
    assert workers_that_tried(farm, blender_job) == ["has-blender"] * 6
    logs = [farm.log(task["id"]) for task in farm.tasks(blender_job)]
    assert any("Using the scene that is already loaded" in log for log in logs)
    assert [re.findall(r"(?m)^Frame (\d) ", log) for log in logs] == [[it] for it in "123456"]

    # The Maya job came first, and one worker has been idle all along.
    assert workers_that_tried(farm, maya_job) == []
    assert [step["verdict"] for step in farm.get(f"/jobs/{maya_job}/why")["steps"]] == ["unmatched"]

    stand_in = tmp_path / "bin" / "Render"
    stand_in.parent.mkdir()
    stand_in.write_text('#!/bin/sh\necho "Render got: $*"\n')
    stand_in.chmod(0o755)
    path = f"{stand_in.parent}{os.pathsep}{os.environ['PATH']}"
    farm.start_worker("has-maya", tags="maya=true", env={"PATH": path})

    farm.wait_for_job(maya_job)
    assert workers_that_tried(farm, maya_job) == ["has-maya"]
    (task,) = farm.tasks(maya_job)
    arguments = f"-r file -rd {tmp_path / 'maya'} -s 1 -e 1 -b 1 {maya_scene}"
    assert f"Render got: {arguments}" in farm.log(task["id"])


@pytest.mark.slow
def test_a_scene_that_is_saved_over_during_a_job_says_which_frames_come_from_which(farm, tmp_path):
    scene = make_scene(tmp_path / "shot.blend")
    os.utime(scene, (0, 10**9))
    farm.start_worker()
    job_id = submit(
        farm, "blender-batch-render", SceneFile=scene, Frames="1-2", OutputPath="out/f_##"
    )
    farm.wait_for_job(job_id)
    assert farm.get(f"/jobs/{job_id}")["warnings"] == []

    make_scene(scene, "cube.scale.x = 2")
    farm.sqi("requeue", job_id, "--frames", "2")
    farm.wait_for_job(job_id)
    first, second = farm.get(f"/jobs/{job_id}")["warnings"]
    assert (first["kind"], first["frames"], second["frames"]) == ("mixed-versions", "1", "2")
    assert "saved at 2001-09-09 01:46:40 UTC" in first["message"]
    assert "completed with 2 warnings" in farm.sqi("jobs").stdout

    farm.sqi("requeue", job_id, "--frames", "1")
    farm.wait_for_job(job_id)
    assert farm.get(f"/jobs/{job_id}")["warnings"] == []
