"""The Maya, Nuke and Houdini presets on a real farm. The applications are stand-ins."""

import json
import os
import shutil

import pytest
import yaml

from sqi.integrations.presets import read_preset
from tests.support.farm import wait_until
from tests.support.preset_rig import (
    AWKWARD,
    failure_of_preset,
    run_preset,
    submit_preset,
)
from tests.support.programs import PROJECT_DIR
from tests.support.stand_ins import write_program

STAND_INS = PROJECT_DIR / "tests" / "support" / "stand_ins"


@pytest.fixture(scope="module")
def farm(module_farm, tmp_path_factory):
    programs = tmp_path_factory.mktemp("programs")
    shutil.copy(STAND_INS / "hou.py", programs)
    for name in ("Render", "nuke", "hython"):
        write_program(programs / name, (STAND_INS / "program.py").read_text())
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    module_farm.start_server()
    # Nuke and Houdini are detected on the PATH. Maya is detected only where it installs.
    module_farm.start_worker(tags="maya=true", env={"PATH": path})
    return module_farm


@pytest.fixture
def scene(tmp_path):
    path = tmp_path / AWKWARD / AWKWARD
    path.parent.mkdir()
    path.touch()
    return path


def calls(scene):
    return [json.loads(line) for line in scene.with_name("calls.jsonl").read_text().splitlines()]


def maya_frames(call):
    first, last, step = (int(call[call.index(flag) + 1]) for flag in ("-s", "-e", "-b"))
    return range(first, last + 1, step)


@pytest.mark.parametrize(
    ("frames", "chunk_size", "task_count", "expected"),
    [
        ("1-3", 1, 3, [1, 2, 3]),
        ("1-9:2", 3, 2, [1, 3, 5, 7, 9]),
        ("1,5,10-12", 9, 1, [1, 5, 10, 11, 12]),
        ("-8--5,-1-1,9-3:-3", 5, 2, [-8, -7, -6, -5, -1, 0, 1, 3, 6, 9]),
    ],
)
def test_maya_renders_exactly_the_frames_asked_for(
    farm, scene, frames, chunk_size, task_count, expected
):
    values = {"SceneFile": scene, "OutputDir": "/out", "Frames": frames, "ChunkSize": chunk_size}
    assert len(run_preset(farm, "maya-scene-render", **values)) == task_count
    assert sorted(frame for call in calls(scene) for frame in maya_frames(call)) == expected
    assert all(call[:5] == ["Render", "-r", "file", "-rd", "/out"] for call in calls(scene))


def test_maya_gets_its_layer_renderer_project_and_paths_as_typed(farm, scene, tmp_path):
    (tmp_path / "workspace.mel").touch()
    output_dir = f"/renders/{AWKWARD}"
    values = {"OutputDir": output_dir, "Renderer": "arnold", "RenderLayer": AWKWARD}
    run_preset(farm, "maya-layer-render", SceneFile=scene, Frames="7", **values)
    options = ["-r", "arnold", "-ai:lve", "2", "-proj", str(tmp_path)]
    options += ["-rd", output_dir, "-rl", AWKWARD]
    assert calls(scene) == [["Render", *options, "-s", "7", "-e", "7", "-b", "1", str(scene)]]


def test_nuke_renders_a_chunk_in_one_process(farm, scene):
    run_preset(farm, "nuke-script-render", SceneFile=scene, Frames="-8--5,1-9:2,20", ChunkSize=10)
    assert calls(scene) == [["nuke", "-x", "-F", "-8--5", "-F", "1-9x2", "-F", "20", str(scene)]]


def test_nuke_gets_its_write_node_as_typed(farm, scene):
    run_preset(farm, "nuke-write-render", SceneFile=scene, Frames="3", WriteNode=AWKWARD)
    assert calls(scene) == [["nuke", "-x", "-X", AWKWARD, "-F", "3", str(scene)]]


def test_houdini_renders_each_run_of_frames_despite_a_warning(farm, scene):
    scene.write_text("warning")
    values = {"SceneFile": scene, "Frames": "-2-0,5-9:2", "ChunkSize": 6, "RopPath": AWKWARD}
    (task,) = run_preset(farm, "houdini-rop-render", **values)
    target = [str(scene), f"/out/{AWKWARD}"]
    assert calls(scene) == [[*target, -2, 0, 1], [*target, 5, 9, 2]]
    assert "an asset is missing" in farm.log(task["id"])


@pytest.mark.parametrize(
    ("fault", "rop_path", "cause"),
    [
        ("", "/missing", "has no node /missing"),
        ("", "/obj/box", "/obj/box is not a render node"),
        ("corrupt", "/out/karma1", "not a hip file"),
        ("raises", "/out/karma1", "/out/karma1 failed: No camera specified"),
        ("records", "/out/karma1", "/out/karma1 failed: No camera specified"),
    ],
)
def test_houdini_fails_with_the_cause(farm, scene, fault, rop_path, cause):
    scene.write_text(fault)
    assert cause in failure_of_preset(farm, "houdini-rop-render", SceneFile=scene, RopPath=rop_path)


def test_a_failing_application_stops_the_chunk_and_its_error_is_the_cause(farm, scene):
    scene.write_text("Error: no licence")
    values = {"SceneFile": scene, "OutputDir": "/out", "Frames": "1,2,9", "ChunkSize": 3}
    reason = failure_of_preset(farm, "maya-scene-render", **values)
    assert "Render exited with status 211. Error: no licence" in reason
    assert len(calls(scene)) == 1


def test_a_scene_that_the_worker_cannot_see_fails_with_that_cause(farm, scene):
    scene.unlink()
    reason = failure_of_preset(farm, "nuke-script-render", SceneFile=scene)
    assert f"this worker cannot see the scene {scene}" in reason
    assert "shared storage" in reason


def test_a_wrapper_that_the_jobs_environment_puts_first_runs_only_if_preferred(
    farm, scene, tmp_path
):
    write_program(tmp_path / "nuke", "print('This is the wrapper.')")
    for preferred in ("false", "true"):
        template = yaml.safe_load(read_preset("nuke-script-render"))
        script = f'echo "openjd_env: PATH={tmp_path}:$PATH"'
        template["jobEnvironments"].append(
            {
                "name": "Packages",
                "variables": {"SQI_PREFER_PATH": preferred},
                "script": {"actions": {"onEnter": {"command": "sh", "args": ["-c", script]}}},
            }
        )
        job_id = farm.submit(template, **{"param.SceneFile": str(scene), "param.Frames": "1"})
        farm.wait_for_job(job_id, "completed")
        log = farm.log(farm.tasks(job_id)[0]["id"])
        assert ("This is the wrapper." in log) == (preferred == "true")


@pytest.mark.parametrize(
    ("preset", "line", "values"),
    [
        ("nuke-script-render", "FOUNDRY LICENSE ERROR REPORT", {}),
        ("maya-scene-render", "R50004 {SEVERE}  License check failed", {"OutputDir": "/out"}),
    ],
)
def test_a_task_without_a_licence_waits_instead_of_spending_its_only_attempt(
    farm, scene, preset, line, values
):
    scene.write_text(line)
    job_id = submit_preset(farm, preset, SceneFile=scene, Frames="1", **values)
    (task,) = farm.tasks(job_id)
    wait_until(
        lambda: [it["outcome"] for it in farm.attempts(task["id"])][:1] == ["deferred"],
        "the attempt to be deferred",
    )
    assert farm.tasks(job_id)[0]["status"] != "failed"
