import ast
import os
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest
import re2
import yaml
from hypothesis import given
from hypothesis import strategies as st
from openjd.model import v0 as openjd

from sqi.errors import InputError
from sqi.integrations import launch
from sqi.integrations.blender import launch_blender
from sqi.integrations.maya import launch_maya
from sqi.integrations.nuke import launch_nuke
from sqi.integrations.presets import preset_names, read_preset
from sqi.model.matching.requirements import TAG_PREFIX
from sqi.templates.prepare import prepare_job
from tests.support.stand_ins import write_program

RENDER = {"SceneFile", "Frames", "ChunkSize", "Version"}
SELECTION = {"Scene", "ViewLayer", "Camera", "Resolution", "Format", "OutputPath", "AllowScripts"}
PARAMETERS = {
    "blender-batch-render": {
        *RENDER,
        *SELECTION,
        *("Samples", "Device", "Allow", "SceneFingerprint", "KeepLoaded"),
    },
    "blender-read-scene": {"SceneFile", "Frames", "Version", *SELECTION},
    "ffmpeg-encode": {"Images", "Frames", "FrameRate", "MovieFile"},
    "houdini-rop-render": RENDER | {"RopPath", "KeepLoaded"},
    "maya-layer-render": RENDER | {"OutputDir", "Renderer", "RenderLayer"},
    "maya-scene-render": RENDER | {"OutputDir", "Renderer"},
    "nuke-script-render": RENDER,
    "nuke-write-render": RENDER | {"WriteNode"},
}
INTEGRATIONS = Path(launch.__file__).parent
each_preset = pytest.mark.parametrize("name", preset_names())


def definitions(name):
    return yaml.safe_load(read_preset(name))["parameterDefinitions"]


def embedded_files(name):
    (step,) = yaml.safe_load(read_preset(name))["steps"]
    scripts = [it["script"] for it in (step, *step.get("stepEnvironments", ()))]
    return [file for script in scripts for file in script.get("embeddedFiles", ())]


def prepared_step(name, **values):
    required = {each["name"]: "1" for each in definitions(name) if "default" not in each}
    (step,) = prepare_job(read_preset(name), required | {"Frames": "1"} | values).steps
    return step


def test_the_catalog_lists_the_presets_in_order():
    assert preset_names() == list(PARAMETERS)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("blender", "Did you mean blender-batch-render or blender-read-scene?"),
        ("Maya", "Did you mean maya-layer-render or maya-scene-render?"),
        ("nuke-wirte-render", "Did you mean nuke-write-render?"),
        ("../x", "The presets are blender-batch-render, blender-read-scene,"),
        ("", "The presets are blender-batch-render, blender-read-scene,"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(typed, advice):
    with pytest.raises(InputError) as caught:
        read_preset(typed)
    assert advice in str(caught.value)


@pytest.mark.process
def test_reading_a_preset_does_not_import_the_openjd_library():
    code = (
        "import sys; from sqi.integrations.presets import read_preset; "
        "read_preset('nuke-script-render'); sys.exit('openjd' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@each_preset
def test_a_preset_has_its_parameters_each_described_for_a_form(name):
    names = {each["name"] for each in definitions(name)}
    assert names == PARAMETERS[name]
    for each in definitions(name):
        assert each["description"]
        assert each["userInterface"]["label"]


@each_preset
def test_a_preset_is_standard_openjd_apart_from_the_first_spelling_of_its_tag(name):
    portable = yaml.safe_load(read_preset(name))
    (step,) = portable["steps"]
    first = step["hostRequirements"]["attributes"].pop(0)
    if not step["hostRequirements"]["attributes"]:
        del step["hostRequirements"]
    assert first == {"name": TAG_PREFIX + name.split("-")[0], "anyOf": ["true"]}
    extensions = ["TASK_CHUNKING", "EXPR"] if "ChunkSize" in PARAMETERS[name] else ["EXPR"]
    template = openjd.decode_job_template(template=portable, supported_extensions=extensions)
    assert template.extensions == extensions


@pytest.mark.parametrize("name", [name for name in PARAMETERS if "Version" in PARAMETERS[name]])
def test_a_version_becomes_a_range_on_the_presets_tag(name):
    for version, expected in [
        (" ", []),
        ("2024", ["==2024"]),
        (" 15.1v3 ", ["==15.1v3"]),
        (" >=20,<21", [">=20,<21"]),
        ("!=20.5", ["!=20.5"]),
    ]:
        needs = prepared_step(name, Version=version).requirements.attributes
        assert [value for need in needs for value in need.any_of] == ["true", *expected]
        assert {need.name for need in needs} == {TAG_PREFIX + name.split("-")[0]}


@pytest.mark.parametrize("version", ["latest", "true", "~=20", "!20", "2024,2025", ">=21,<20", ">"])
def test_a_bad_version_is_refused_by_the_parameters_name(version):
    with pytest.raises(InputError) as caught:
        prepared_step("maya-scene-render", Version=version)
    assert f"with Version={version!r}, " in str(caught.value)
    assert '">=20' in str(caught.value)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("houdini-rop-render", "No licenses could be found to run this application."),
        ("nuke-script-render", "FOUNDRY LICENSE ERROR REPORT"),
        ("nuke-write-render", "FOUNDRY LICENSE ERROR REPORT"),
        ("maya-scene-render", "aborting render because the abort_on_license_fail option was on"),
        ("maya-layer-render", "License was not obtained"),
    ],
)
def test_a_preset_knows_its_applications_licence_message(name, line):
    patterns = prepared_step(name).plan.retry_patterns
    assert any(re2.search(pattern, line) for pattern in patterns)
    assert not any(re2.search(pattern, "Error: no camera") for pattern in patterns)


@pytest.mark.parametrize("name", ["maya-layer-render", "maya-scene-render"])
def test_maya_defers_for_a_renderers_licence_even_if_render_exits_0(name):
    plan = prepared_step(name).plan
    for line in [
        "[2024/Jul/8|06:41:39] V-Ray error: Could not obtain a license (-98)",
        "[Redshift] Maxon licensing error: Please update your Maxon App",
        "[Redshift] Maxon license error",
        "R50004 {SEVERE}  License check failed",
    ]:
        for patterns in (plan.fail_patterns, plan.retry_patterns):
            assert any(re2.search(pattern, line) for pattern in patterns)


@each_preset
def test_a_preset_needs_only_a_tag_that_a_built_in_detector_emits(name):
    builtins = (resources.files("sqi.capabilities") / "builtins").iterdir()
    emitted = {yaml.safe_load(file.read_text(encoding="utf-8"))["tag"] for file in builtins}
    (need,) = prepared_step(name).requirements.attributes
    assert need.name in {TAG_PREFIX + tag for tag in emitted}
    assert (need.name, need.any_of) == (TAG_PREFIX + name.split("-")[0], ("true",))


@each_preset
def test_scripts_are_embedded_whole_and_no_parameter_is_spliced_into_them(name):
    for file in embedded_files(name):
        (source,) = INTEGRATIONS.rglob(file["filename"])
        assert file["data"] == source.read_text(encoding="utf-8")
        assert "{{" not in file["data"]
        assert file["data"].isascii()  # so the worker's own encoding cannot matter
        ast.parse(file["data"], feature_version=(3, 6))


@each_preset
@pytest.mark.process
def test_the_launcher_and_its_application_script_need_no_installed_package(name, tmp_path):
    files = {file["name"]: file for file in embedded_files(name)}
    for file in files.values():
        (tmp_path / file["filename"]).write_text(file["data"])
    scripts = [files[key]["filename"] for key in ("Launcher", "Application")]
    command = [sys.executable, "-I", "-S", *scripts, "SceneFile=absent", "Frames=1"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert result.stderr == b""
    assert b"cannot see the scene" in result.stdout


@given(st.sets(st.integers(-40, 40), min_size=1, max_size=30))
def test_any_chunk_becomes_ranges_of_exactly_its_frames(frames):
    chunk = str(openjd.IntRangeExpr.from_list(sorted(frames)))
    ranges = launch.split_into_ranges(launch.parse_frames(chunk))
    assert [frame for each in ranges for frame in each.frames()] == sorted(frames)


def run_nuke(tmp_path, program=None, frames="1-4"):
    (tmp_path / "comp.nk").touch()
    if program:
        write_program(tmp_path / "nuke", program)
    values = ["SceneFile=comp.nk", f"Frames={frames}", f"Script={os.devnull}"]
    return subprocess.run(
        [sys.executable, "-I", launch.__file__, launch_nuke.__file__, *values],
        cwd=tmp_path,
        env={**os.environ, "PATH": str(tmp_path)},
        capture_output=True,
    )


@pytest.mark.process
def test_the_launcher_names_a_program_that_is_not_on_the_path(tmp_path):
    result = run_nuke(tmp_path)
    assert result.returncode == 1
    assert b"openjd_fail: nuke is not on this worker's PATH" in result.stdout


@pytest.mark.parametrize(
    ("files", "detected", "version", "expected"),
    [
        (["Render", "wrapper"], "wrapper", "", "install/wrapper"),
        (["Render", "maya"], "maya", "2024", "install/Render"),
        (["Render"], "", "2024", "install/Render"),
        (["maya"], "maya", "", "path/Render"),
        (["maya"], "maya", "2024", None),
    ],
)
def test_the_launcher_prefers_the_chosen_install_and_never_swaps_a_version(
    tmp_path, monkeypatch, capfd, files, detected, version, expected
):
    for file in ["path/Render", *(f"install/{name}" for name in files)]:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        write_program(tmp_path / file, "")
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("SQI_APP_MAYA_DIR", str(tmp_path / "install"))
    monkeypatch.setenv("SQI_APP_MAYA_PATH", str(tmp_path / "install" / detected))
    values = {"SceneFile": __file__, "Frames": "1", "OutputDir": "out", "Renderer": ""}
    task = launch.Task(values | {"Version": version})
    programs = []
    monkeypatch.setattr(task, "run", lambda command, *_: programs.append(command[0]))
    if expected:
        launch_maya.render(task)
        assert programs == [str(tmp_path / expected)]
    else:
        with pytest.raises(SystemExit):
            launch_maya.render(task)
        assert "install/maya has no Render" in capfd.readouterr().out


@pytest.mark.process
def test_the_launcher_passes_any_bytes_on_and_reports_each_finished_frame(tmp_path):
    output = b"\x97\nFrame 1 (1 of 4)\nFrame 2 (2 of 4)\nno line end"
    result = run_nuke(tmp_path, f"import os; os.write(2, {output!r})")
    assert result.stdout.splitlines()[2:] == [
        b"\x97",
        b"Frame 1 (1 of 4)",
        b"openjd_progress: 25",
        b"Frame 2 (2 of 4)",
        b"openjd_progress: 50",
        b"no line end",
        b"openjd_progress: 100",
        b"The application named no output files, so none were checked.",
    ]


def test_blenders_samples_and_frames_become_progress(capfd):
    task = launch.Task({"SceneFile": __file__, "Frames": "1-2"})
    run = launch_blender.Run(task.frames)
    for line in [
        b"Fra:1 Mem:9M | Scene, ViewLayer | Sample 32/64\n",
        b"Frame 1 (1 of 2)\n",
        b"Fra:2 Mem:9M | Rendering 64 / 64 samples\n",
    ]:
        assert run.parse_line(task, line)
    assert capfd.readouterr().out.split()[1::2] == ["24", "50", "99"]


@pytest.mark.process
def test_the_launcher_reports_a_crash(tmp_path):
    result = run_nuke(tmp_path, "import os; os.kill(os.getpid(), 9)")
    assert result.returncode == 137
    assert b"openjd_fail: nuke was killed by signal 9." in result.stdout


@pytest.mark.process
def test_the_launcher_ends_although_a_helper_still_holds_the_output(tmp_path):
    # The helper lives exactly as long as the launcher, so waiting for it would never end.
    program = (
        "import os, psutil\nlauncher = psutil.Process(os.getppid())\n"
        "if os.fork() == 0:\n    launcher.wait(300)"
    )
    result = run_nuke(tmp_path, program)
    assert (result.returncode, result.stderr) == (0, b"")
