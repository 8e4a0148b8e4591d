"""The Blender preset on a real farm, with the real Blender."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from sqi.errors import InputError
from sqi.integrations.presets import read_preset
from sqi.templates.prepare import prepare_job
from tests.support.blender_scenes import (
    MOVING_CUBE,
    SIZE,
    are_all_different,
    make_scene,
    read_images,
)
from tests.support.newer_blenders import newer_blender
from tests.support.preset_rig import (
    AWKWARD,
    failure_of_preset,
    run_preset,
    submit_preset,
)
from tests.support.programs import require_program

pytestmark = pytest.mark.slow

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
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ({"Camera": "Cam"}, "has no camera named 'Cam'. Choose from 'Camera'."),
                ({"Format": "gif"}, "Format is 'gif', which is no image format. Choose from PNG,"),
                ({"OutputPath": "//f.png"}, "Write it like f.####.png."),
                ({"OutputPath": "//f.#.exr", "Format": "PNG"}, "Write it like f.#.png, or leave"),
            ]
        ),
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


def test_a_skipped_script_that_would_change_the_picture_fails(farm, rigged_scene, tmp_path):
    script = "import bpy; bpy.app.handlers.frame_change_pre.append(lambda *_: 1 / 0)"
    scene = rigged_scene(script, auto_run=False)
    reason = failure_of_preset(farm, PRESET, SceneFile=scene, OutputPath=tmp_path)
    assert "rig.py" in reason
    assert "AllowScripts" in reason


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"Frames": "1,1048575"}, "Blender's frames go from -1048574 to 1048574"),
        ({"Resolution": "1080p"}, "write Resolution like 1920x1080 or 50%"),
        ({"Allow": "missing-files"}, "Allow takes missing-file, missing-engine,"),
    ],
)
def test_a_value_that_every_task_would_fail_on_is_refused_at_submission(values, advice):
    usual = {"SceneFile": "/a.blend", "Frames": "1048574"}
    prepare_job(read_preset(PRESET), usual)
    with pytest.raises(InputError, match=advice):
        prepare_job(read_preset(PRESET), usual | values)


def test_frames_that_go_into_the_tasks_own_folder_get_a_warning(farm, scene):
    job_id = submit_preset(farm, PRESET, SceneFile=scene, Frames="1", OutputPath="frames/f_####")
    farm.wait_for_job(job_id)
    assert any("frames/f_####" in it["message"] for it in farm.get(f"/jobs/{job_id}")["warnings"])


def test_a_retry_after_a_crash_renders_only_the_frame_that_is_missing(farm, tmp_path):
    script = (
        "import bpy, os\n"
        "def crash_once(scene, *_):\n"
        "    if scene.frame_current == 3 and not os.path.exists(bpy.path.abspath('//out/4.png')):\n"
        "        os.kill(os.getpid(), 9)\n"
        "bpy.app.handlers.render_pre.append(crash_once)"
    )
    code = f"text = bpy.data.texts.new('rig.py'); text.write({script!r}); text.use_module = True"
    values = {"SceneFile": make_scene(tmp_path / "shot.blend", code), "OutputPath": "//out/#"}
    values |= {"Frames": "1-4", "ChunkSize": 4, "AllowScripts": "true"}
    query = {f"param.{name}": str(value) for name, value in values.items()}
    job_id = farm.submit(yaml.safe_load(read_preset(PRESET)), max_attempts=2, **query)
    farm.wait_for_job(job_id)
    times = {int(path.stem): path.stat().st_mtime_ns for path in (tmp_path / "out").iterdir()}
    assert sorted(times, key=times.get) == [1, 2, 4, 3]
    outputs = farm.get(f"/jobs/{job_id}/outputs")["items"]
    assert sorted(output["frame"] for output in outputs) == [1, 2, 3, 4]


def test_a_file_too_new_to_open_fails_naming_both_versions(farm, tmp_path):
    banner = subprocess.run(["blender", "--version"], capture_output=True, text=True).stdout
    running = re.search(r"Blender (\d+\.\d+)", banner)[1]
    if int(running.partition(".")[0]) >= 5:
        pytest.skip("the installed Blender is new enough")
    scene = tmp_path / "scene.blend"
    code = f"{MOVING_CUBE}bpy.ops.wm.save_as_mainfile(filepath={str(scene)!r}, compress=True)"
    subprocess.run([newer_blender("5.0"), "-b", "--python-expr", code], check=True)
    reason = failure_of_preset(farm, PRESET, SceneFile=scene, OutputPath=tmp_path)
    assert f"was saved by Blender 5.0, and Blender {running} " in reason
