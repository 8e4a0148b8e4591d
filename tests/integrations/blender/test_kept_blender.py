"""A Blender that stays loaded gives each task what a fresh one would."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from sqi.integrations.blender import inside
from tests.support import blender_tasks
from tests.support.blender_tasks import blender_session, run_task

pytestmark = [pytest.mark.process, pytest.mark.slow]

installed_only = pytest.mark.parametrize("blender", ["installed"], indirect=True)


@pytest.fixture(scope="module")
def scenes(blender, tmp_path_factory):
    """Their folder, with reasons.json."""
    folder = tmp_path_factory.mktemp("scenes")
    script = Path(__file__).with_name("stateful_scenes.py")
    modules = [Path(it.__file__).parent for it in (blender_tasks, inside)]
    options = ["-b", "--factory-startup", "--python-exit-code", "1", "--python", script]
    log = subprocess.check_output([blender, *options, "--", folder, *modules], text=True)
    (folder / "reasons.json").write_text(re.search(r"^reasons: (.*)", log, re.MULTILINE)[1])
    return folder


def pixels(result):
    assert result.failure == "", result.log
    (paths,) = result.outputs.values()
    with Image.open(paths[0]) as image:
        return image.tobytes()


def test_only_scenes_that_remember_earlier_frames_are_loaded_for_each_task(scenes):
    expected = {
        "cloth": "the simulation of the modifier 'Cloth' in the object 'Cube'",
        "hidden_cloth": "the simulation of the modifier 'Cloth'",
        "particles": "the simulation of the modifier 'Sparks'",
        "baked_particles": "the simulation of the modifier 'Sparks'",
        "rigid_body": "the simulation of the rigid bodies",
        "zone": "the simulation of the modifier",
        "freestyle": "Freestyle",
        "counting_handler": "the script 'setup.py' adds a render_pre handler",
        "counting_driver": "the driver of location on the object 'Cube' runs Python",
        "self_driven": "the driver of cycles.seed on the scene 'Scene' reads a value",
        "add_ons_handler": "the frame_change_post handler of builtins",
    }
    reasons = json.loads((scenes / "reasons.json").read_text())
    assert {name for name, reason in reasons.items() if reason} == set(expected), reasons
    for name, start in expected.items():
        assert reasons[name].startswith(start)


@pytest.mark.parametrize("name", ["everything_that_stays", "sequencer", "baked_zone"])
def test_pixels_equal_a_fresh_blenders_in_any_order(blender, scenes, tmp_path, name):
    if name == "baked_zone" and "blenders" not in blender:
        pytest.skip("the installed Blender may have no simulation zones")
    scene = scenes / name / "scene.blend"
    with blender_session(blender, tmp_path / "kept", scene) as session:
        kept = []
        for frame in (6, 7, 2, 1, 6, 2):
            result = session.run(frame)
            assert (result.has_loaded, result.warnings) == (not kept, {}), result.log
            kept.append(pixels(result))
    fresh = pixels(run_task(blender, tmp_path / "fresh", scene, Frames=2, KeepLoaded="false"))
    assert kept[0] == kept[4]  # the first comes from a fresh Blender too
    assert kept[2] == kept[5] == fresh
    assert len(set(kept)) == 4


@installed_only
@pytest.mark.parametrize("name", ["baked_particles", "counting_handler", "counting_driver"])
def test_a_scene_with_a_memory_gives_each_task_a_fresh_blender(blender, scenes, tmp_path, name):
    scene = scenes / name / "scene.blend"
    with blender_session(blender, tmp_path / "kept", scene, AllowScripts="true") as session:
        first = session.run(2)
        before, second = pixels(first), session.run(2)
    reason = re.search(r"The scene does not stay loaded: (.+)", first.log)[1]
    assert f"Loading the scene again: {reason}" in second.log
    assert (pixels(second), second.warnings) == (before, first.warnings)


def test_each_frame_is_checked_and_a_changed_file_is_read_again(blender, scenes, tmp_path):
    shot = Path(shutil.copytree(scenes / "files", tmp_path / "shot"))
    (shot / "s.0005.png").unlink()
    no_gpu = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
    options = {"env": no_gpu, "Allow": "missing-file", "SceneFingerprint": "1-0"}
    with blender_session(blender, tmp_path / "kept", shot / "scene.blend", **options) as session:
        results = [session.run(frame) for frame in (1, 5, 2)]
        assert [it.has_loaded for it in results] == [True, False, False]
        kinds = [sorted(text.split()[0] for text in it.warnings) for it in results]
        assert kinds[0] == kinds[2] == ["[cpu-fallback]", "[scene-changed]"]
        assert kinds[1] == ["[cpu-fallback]", "[missing-file]", "[scene-changed]"]
        assert all("\nDevice: CPU" in it.log for it in results)

        before = pixels(results[2])
        shutil.copy(shot / "s.0008.png", shot / "s.0002.png")
        result = session.run(2)
        assert f"Loading the scene again: {shot}/s.0002.png has changed" in result.log
        assert pixels(result) != before
        for name in ("lib.blend", "scene.blend") if "blenders" not in blender else ():
            (shot / name).write_bytes((shot / name).read_bytes())
            assert f"Loading the scene again: {shot / name} has changed" in session.run(2).log


@installed_only
def test_a_later_task_fails_its_own_checks(blender, scenes, tmp_path):
    shot = Path(shutil.copytree(scenes / "files", tmp_path / "shot"))
    (shot / "s.0005.png").unlink()
    shared = {"SQI_SHARES_WORKER": "1", "SQI_CPU_COUNT": "1"}
    with blender_session(blender, tmp_path / "kept", shot / "scene.blend", env=shared) as session:
        assert " -t 1 " in session.run(1).log
        retry = session.run("2-4", env={"SQI_WRITTEN_FRAMES": "3"})
        assert (retry.has_loaded, list(retry.outputs)) == (False, [2, 4])
        assert list(session.run(3).outputs) == [3]
        result = session.run(5)
    assert not result.has_loaded
    assert result.failure.startswith(f"{shot}/s.0005.png is missing")
