"""Renders that Blender alone would end well though they are wrong, beside sound ones."""

import itertools
import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from sqi.integrations.blender import inside
from sqi.integrations.blender.reading import read_scene
from tests.support.blender_tasks import run_task

pytestmark = pytest.mark.process
slow = pytest.mark.slow

INSIDE = Path(inside.__file__).parent


@pytest.fixture(scope="module")
def scenes(blender, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    script = Path(__file__).with_name("render_scenes.py")
    options = ["-b", "--factory-startup", "--python-exit-code", "1", "--python", script]
    subprocess.run([blender, *options, "--", folder], check=True)
    return folder


@pytest.fixture
def shot(tmp_path):
    return tmp_path / "shot"


@pytest.fixture
def render(blender, scenes, shot, tmp_path):
    """Renders the named scene, which is first copied to `shot` unless one is there."""
    numbers = itertools.count()

    def run(name, **options):
        if not shot.exists():
            shutil.copytree(scenes / name, shot)
        folder = tmp_path / f"task{next(numbers)}"
        return run_task(blender, folder, shot / "scene.blend", **options)

    return run


def files_in(folder):
    return sorted(str(it) for it in folder.rglob("*") if it.is_file() and it.suffix != ".blend")


def assert_clean(result, shot):
    """No failure and no doubt, and exactly the files that were written are announced."""
    assert (result.failure, result.warnings) == ("", {}), result.log
    assert sorted(itertools.chain(*result.outputs.values())) == files_in(shot) != []


def only_warning(result):
    assert result.failure == "", result.log
    ((text, frames),) = result.warnings.items()
    return text, frames


def test_dead_references_raise_nothing_and_the_scenes_output_is_used(render, shot):
    result = render("dead_references", Frames="1-2")
    assert_clean(result, shot)
    assert result.outputs == {n: [f"{shot}/out/f_000{n}.png"] for n in (1, 2)}
    assert "\nDevice: CPU\n" in result.log.partition("Checked the scene")[0]


@pytest.mark.parametrize(
    ("scene", "values", "words"),
    [
        ("lost_texture", {}, ["wood.png", "Material", "Allow=missing-file"]),
        pytest.param("lost_library", {}, ["props.blend", "Chair"], marks=slow),
        pytest.param("pass_to_windows", {}, ["'Passes pass_'", "Q:\\show\\passes"], marks=slow),
        pytest.param("pass_to_a_file", {}, ["'Passes pass_'", "scene.blend/passes"], marks=slow),
        pytest.param("lost_engine", {}, ["LUXCORE"], marks=slow),
        pytest.param("python_driver", {}, ["driver", "Cube", "AllowScripts"], marks=slow),
        pytest.param(
            "failing_handler", {"AllowScripts": "true"}, ["RuntimeError: no rig"], marks=slow
        ),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_fault_fails_the_task_before_a_frame_is_spent(render, shot, scene, values, words):
    result = render(scene, **values)
    assert [word for word in words if word not in result.failure] == [], result.log
    assert files_in(shot) == []


@slow
@pytest.mark.parametrize(
    ("scene", "kind", "values"),
    [
        ("lost_texture", "missing-file", {}),
        ("failing_handler", "script-error", {"AllowScripts": "true"}),
    ],
    ids=["file", "script"],
)
def test_an_allowed_failure_is_a_warning_on_each_frame(render, scene, kind, values):
    text, frames = only_warning(render(scene, Frames="1-2", Allow=f"newer-file, {kind}", **values))
    assert text.startswith(f"[{kind}]")
    assert frames == [1, 2]


@slow
def test_a_damaged_texture_fails_and_one_that_only_looks_odd_does_not(render, scenes, shot):
    shutil.copytree(scenes / "lost_texture", shot)
    path = shot / "wood.png"
    Image.effect_noise((64, 64), 50).save(path)
    whole = path.read_bytes()
    for damaged in (whole[:2000], whole[100:]):
        path.write_bytes(damaged)
        assert "wood.png is damaged" in render("lost_texture").failure
    path.write_bytes(whole + b"padding")
    assert render("lost_texture").failure == ""
    Image.effect_noise((64, 64), 50).save(path, "JPEG")
    assert render("lost_texture").failure == ""


@slow
def test_a_python_driver_runs_once_scripts_are_allowed(render, shot):
    assert_clean(render("python_driver", AllowScripts="true"), shot)


@slow
def test_an_unbaked_simulation_gets_a_warning_that_says_to_bake(render):
    text, frames = only_warning(render("cloth", Frames="14"))
    assert re.match(r"\[unbaked-simulation\].*[Bb]ake", text)
    assert frames == [14]


@slow
def test_a_gpu_scene_without_a_gpu_warns_unless_the_cpu_is_asked_for(render, shot):
    hidden = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
    result = render("on_gpu", env=hidden)
    assert only_warning(result)[0].startswith("[cpu-fallback]")
    assert "Device: CPU, since Cycles found no GPU" in result.log
    assert_clean(render("on_gpu", Device="cpu"), shot)


@slow
def test_a_layer_that_the_compositor_does_not_read_gives_its_own_picture(render, shot):
    assert_clean(render("two_layers", ViewLayer="Second"), shot)
    assert files_in(shot) == [f"{shot}/out/f_0001.png"]  # and not the other layer's pass, empty
    assert len(Image.open(shot / "out/f_0001.png").getcolors(1024)) > 20


@slow
def test_every_view_of_every_file_output_node_is_announced(render, shot):
    result = render("passes_and_views", Frames="7")
    assert_clean(result, shot)
    assert result.outputs[7][:2] == [f"{shot}/out/f.0007_{view}.png" for view in "LR"]
    assert len(result.outputs[7]) >= 7


@slow
def test_behind_muted_strips_the_compositors_files_are_announced(render, shot):
    result = render("muted_strip")
    assert result.failure == "", result.log
    assert sorted(result.outputs[1]) == files_in(shot)


@slow
def test_a_scene_without_an_active_camera_fails_and_lists_its_cameras(render):
    assert "Set Camera to one of 'Camera'" in render("no_active_camera").failure


@slow
def test_a_lone_view_in_the_rarer_formats_raises_nothing(render, shot):
    assert_clean(render("one_view"), shot)
    assert len(files_in(shot)) == 7


@slow
def test_a_lost_or_cut_output_fails_its_frame_alone(render, shot):
    result = render("spoilt_outputs", Frames="1-4", AllowScripts="true")
    node = "from the File Output node 'Passes pass_'"
    assert result.failure == (
        f"frame 2 failed: {shot}/passes/pass_0002.png, {node}, was not written. "
        f"frame 3 failed: {shot}/passes/pass_0003.png, {node}, is cut short."
    )
    assert list(result.outputs) == [1, 4]


@slow
def test_path_mapping_reaches_textures_and_file_output_nodes(render, tmp_path):
    Image.new("RGB", (4, 4), "green").save(tmp_path / "wood.png")
    rule = {"source_path_format": "WINDOWS", "source_path": "Z:\\proj"}
    result = render("windows_paths", rules=[rule | {"destination_path": str(tmp_path)}])
    assert (result.failure, result.warnings) == ("", {})
    assert result.outputs[1][1] == f"{tmp_path}/passes/pass_0001.png"
    red, green, blue = Image.open(result.outputs[1][0]).convert("RGB").getpixel((16, 14))
    assert green > max(red, blue)


@slow
def test_a_file_from_a_newer_blender_fails_naming_both_versions(render, scenes, shot):
    data = (scenes / "plain/scene.blend").read_bytes()
    header = re.match(rb"BLENDER(?:-v|17-01v0)(\d)(\d\d)", data)
    major, minor = int(header[1]), int(header[2])
    shot.mkdir()
    newer = data[: header.start(2)] + b"%02d" % (minor + 3) + data[header.end() :]
    (shot / "scene.blend").write_bytes(newer)
    failure = render("plain").failure
    assert f"{major}.{minor + 3}" in failure
    assert f"{major}.{minor}" in failure


@slow
def test_frames_from_a_file_that_was_saved_over_say_which_file(render, blender, scenes, shot):
    submitted = read_scene(blender, scenes / "plain/scene.blend", {}).fingerprint
    assert_clean(render("plain", SceneFingerprint=submitted), shot)
    shutil.copy(scenes / "dead_references/scene.blend", shot)
    text, frames = only_warning(render("plain", Frames="2-3", SceneFingerprint=submitted))
    assert re.match(rf"\[scene-changed\].* saved at 20\d\d-.*{submitted}", text)
    assert frames == [2, 3]


@slow
@pytest.mark.parametrize(
    ("pattern", "name", "magic"),
    [("f.####.exr", "f.12345.exr", b"v/1"), ("{x}/f.%06d.png", "{x}/f.012345.png", b"\x89PNG")],
    ids=["extension", "printf and braces"],
)
def test_the_output_gets_the_name_that_was_asked_for(render, shot, pattern, name, magic):
    assert_clean(render("plain", Frames="12345", OutputPath=f"{shot}/{pattern}"), shot)
    assert files_in(shot) == [f"{shot}/{name}"]
    assert (shot / name).read_bytes().startswith(magic)


@slow
def test_a_crash_costs_only_its_frame_and_a_retry_keeps_the_others(render):
    values = {"Frames": "1001-1004", "AllowScripts": "true"}
    result = render("crashing", **values)
    assert list(result.outputs) == [1001, 1002, 1004]
    assert result.failure == "frame 1003 failed: blender was killed by signal 9."
    retry = render("crashing", env={"SQI_WRITTEN_FRAMES": "1001-1002,1004"}, **values)
    assert (retry.outputs, retry.failure) == ({}, result.failure)


@slow
def test_a_blank_frame_warns_and_the_named_camera_overrides_markers(render, shot):
    text, frames = only_warning(render("camera_markers", Frames="1-2"))
    assert text == "[blank-frame] the picture is blank: every pixel has the same colour."
    assert frames == [2]
    assert_clean(render("camera_markers", Frames="1-2", Camera="Camera"), shot)


@slow
def test_a_movie_scene_renders_images_with_the_overrides(render, shot):
    result = render("movie", Format="jpg", Resolution="48x20", Samples=3)
    assert_clean(result, shot)
    image = Image.open(shot / "out/shot_0001.jpg")
    assert (image.format, image.size) == ("JPEG", (48, 20))


@slow
def test_a_view_transform_that_blender_replaces_gets_a_warning(render):
    text, frames = only_warning(render("lost_view_transform", Frames="1-2"))
    assert re.match(r'\[substitution\].*"Studio LUT" not found', text)
    assert frames == [1, 2]


@slow
def test_stale_cut_and_blank_files_are_told_from_good_ones_in_each_format(blender, tmp_path):
    script = Path(__file__).with_name("judge_images.py")
    command = [blender, "-b", "--factory-startup", "--python", script, "--", INSIDE, tmp_path]
    log = subprocess.run(command, capture_output=True, text=True).stdout
    verdicts = json.loads(re.search(r"^verdicts: (.*)", log, re.MULTILINE)[1])
    is_old = re.search(r"^Blender 3\.", log, re.MULTILINE)
    assert len(verdicts) == 12
    for name, verdict in verdicts.items():
        assert (verdict["cube"], verdict["speck"]) == ("", ""), name
        assert verdict["stale"] == "is left from an earlier render", name
        assert verdict["cut"] == ["is cut short"] * 3, name
        if not (is_old and name in ("DPX", "OPEN_EXR_MULTILAYER")):
            assert "colour" in verdict["sky"], name
            assert verdict["nothing"], name


class CyclesPreferences:
    """Stands in for a machine with GPUs, in a build without OptiX."""

    def __init__(self, **types):
        self.devices = [SimpleNamespace(name=n, type=t, use=t == "CPU") for n, t in types.items()]
        self.compute_device_type = "NONE"

    def __setattr__(self, name, value):
        if value == "OPTIX":
            raise TypeError(value)
        super().__setattr__(name, value)

    def get_devices_for_type(self, backend):
        return [device for device in self.devices if device.type in (backend, "CPU")]


def test_every_gpu_that_the_task_can_see_is_enabled_and_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "bpy", SimpleNamespace())
    enable_gpus = runpy.run_path(INSIDE / "devices.py")["enable_gpus"]
    preferences = CyclesPreferences(Xeon="CPU", W7800="HIP", W7900="HIP")
    assert enable_gpus(preferences) == "W7800, W7900 (HIP)"
    assert preferences.compute_device_type == "HIP"
    assert [device.use for device in preferences.devices] == [False, True, True]
