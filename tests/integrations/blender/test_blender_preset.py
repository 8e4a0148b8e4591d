"""The Blender preset on a real farm, with the real Blender."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.blender_scenes import SIZE, are_all_different, make_scene, read_images
from tests.support.preset_rig import (
    AWKWARD,
    failure_of_preset,
    run_preset,
    submit_preset,
)
from tests.support.programs import require_program

PRESET = "blender-batch-render"

MORE_SCENES = f"""
scene.render.use_overwrite = False
empty_layer = scene.view_layers.new({AWKWARD!r})
empty_layer.layer_collection.children[0].exclude = True
empty_layer.use = False
def add_scene(name):
    copy = scene.copy()
    copy.name, copy.use_fake_user = name, True
    return copy
add_scene("--version").render.resolution_x = 20
add_scene("Wide shot").render.resolution_x = 80
movie = add_scene("Movie").render.image_settings
if bpy.app.version >= (5, 0):
    movie.media_type = "VIDEO"
movie.file_format = "FFMPEG"
blind = add_scene("Blind")
blind.collection.children.unlink(blind.collection.children[0])
blind.camera = None
"""


@pytest.fixture(scope="module")
def farm(module_farm):
    require_program("blender")
    module_farm.start_server()
    module_farm.start_worker()
    return module_farm


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return make_scene(tmp_path_factory.mktemp("scene") / AWKWARD / f"{AWKWARD}.blend", MORE_SCENES)


def test_exactly_the_frames_asked_for_are_rendered_over_what_was_there(farm, scene, tmp_path):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    (folder / "-f 005.png").write_text("left by an interrupted attempt")
    values = {"OutputPath": folder / "-f ###", "Frames": "-3--1:2,0,5,10-12", "ChunkSize": 4}
    assert len(run_preset(farm, PRESET, SceneFile=scene, **values)) == 2
    images = read_images(folder)
    numbers = ["-003", "-001", "000", "005", "010", "011", "012"]
    assert set(images) == {f"-f {number}.png" for number in numbers}
    assert {image.size for image in images.values()} == {SIZE}
    assert are_all_different(images)


@pytest.mark.parametrize(("name", "width"), [("Wide shot", 80), ("--version", 20)])
def test_the_named_scene_is_rendered_into_a_folder(farm, scene, tmp_path, name, width):
    run_preset(farm, PRESET, SceneFile=scene, Frames="1", OutputPath=tmp_path, Scene=name)
    assert read_images(tmp_path)["0001.png"].width == width


def test_the_installed_version_runs_while_a_newer_one_waits(farm, scene, tmp_path):
    banner = subprocess.run(["blender", "--version"], capture_output=True, text=True).stdout
    major, minor = re.search(r"Blender (\d+)\.(\d+)", banner).groups()
    values = {"SceneFile": scene, "Frames": "1", "OutputPath": f"{tmp_path}/new folder/"}
    waiting = submit_preset(farm, PRESET, Version=f">={int(major) + 1}", **values)
    run_preset(farm, PRESET, Version=f"{major}.{minor}", **values)
    assert set(read_images(tmp_path / "new folder")) == {"0001.png"}
    assert [farm.attempts(task["id"]) for task in farm.tasks(waiting)] == [[]]


def test_only_the_named_view_layer_is_rendered_beside_the_scene(farm, scene):
    values = {"OutputPath": "//layer/#", "ViewLayer": AWKWARD}
    run_preset(farm, PRESET, SceneFile=scene, Frames="1", **values)
    assert read_images(scene.parent / "layer")["1.png"].getbbox() is None  # no cube on that layer


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"Scene": "Wide"}, "has no scene named 'Wide'. Choose from '--version', 'Blind',"),
        ({"ViewLayer": "fg"}, "has no view layer named 'fg'. Choose from 'ViewLayer',"),
        ({"Scene": "Blind"}, "no camera"),
        ({"Scene": "Movie"}, "writes a movie"),
        ({"OutputPath": f"{__file__}/frame"}, "cannot save"),
        ({"SceneFile": __file__}, "File format is not supported"),
    ],
)
def test_a_render_that_went_wrong_fails_with_the_cause(farm, scene, tmp_path, values, cause):
    usual = {"SceneFile": scene, "OutputPath": tmp_path}
    assert cause in failure_of_preset(farm, PRESET, **usual | values)
    assert not read_images(tmp_path)


@pytest.fixture
def rigged_scene(farm, tmp_path):
    """Makes a scene with a script, and sets whether the worker's Blender runs such scripts."""
    if sys.platform != "linux":
        pytest.skip("elsewhere this would alter the user's own Blender preferences")

    def make(script, auto_run):
        code = (
            f"text = bpy.data.texts.new('rig.py'); text.write({script!r}); text.use_module = True\n"
            f"bpy.context.preferences.filepaths.use_scripts_auto_execute = {auto_run}\n"
            "bpy.ops.wm.save_userpref()"
        )
        return make_scene(tmp_path / "rigged.blend", code, home=farm.root)

    yield make
    shutil.rmtree(farm.root / ".config" / "blender")


@pytest.mark.parametrize(
    "script",
    ["1 / 0", "import bpy; bpy.app.handlers.frame_change_pre.append(lambda *_: 1 / 0)"],
    ids=["while loading", "while rendering"],
)
def test_a_python_error_in_the_scene_fails_the_task(farm, rigged_scene, tmp_path, script):
    scene = rigged_scene(script, auto_run=True)
    reason = failure_of_preset(farm, PRESET, SceneFile=scene, OutputPath=tmp_path)
    assert "a Python script in Blender raised ZeroDivisionError" in reason


def test_a_script_that_blender_may_not_run_gets_a_warning(farm, rigged_scene, tmp_path):
    scene = rigged_scene("1 / 0", auto_run=False)
    (task,) = run_preset(farm, PRESET, SceneFile=scene, Frames="1", OutputPath=tmp_path)
    assert "Auto Run Python Scripts is off" in farm.log(task["id"])
