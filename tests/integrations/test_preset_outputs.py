"""What the launchers make of the stand-ins' logs and files: progress, outputs and failures."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sqi.integrations import launch
from tests.support import stand_ins
from tests.support.stand_ins import write_program

pytestmark = pytest.mark.process

INTEGRATIONS = Path(launch.__file__).parent
STAND_INS = Path(stand_ins.__file__).parent
ARNOLD = "00:00:09   514MB         |  [driver_exr] writing file `{}'"


class Run:
    def __init__(self, folder, application, scene, frames, env=None, **values):
        (folder / "scene").write_text(scene)
        scripts = INTEGRATIONS / application
        values |= {"SceneFile": "scene", "Frames": frames}
        for script in (*scripts.glob("inside_*.py"), INTEGRATIONS / "keeping/stay_loaded.py"):
            shutil.copy(script, folder)
        values["Script"] = str(folder / f"inside_{application}.py")
        command = [sys.executable, "-I", launch.__file__, scripts / f"launch_{application}.py"]
        result = subprocess.run(
            [*command, *map("=".join, values.items())],
            cwd=folder,
            env={**os.environ, "PATH": str(folder), **(env or {})},
            capture_output=True,
        )
        assert result.stderr == b""
        self.status, self.log = result.returncode, os.fsdecode(result.stdout)
        self.outputs, frame = {}, None
        for line in self.log.splitlines():
            key, _, value = line.partition(":")
            if key == "sqi_frame":
                frame = int(value) if value else None
            elif key == "sqi_output":
                self.outputs[os.path.relpath(value.strip(), folder)] = frame

    def said(self, key):
        lines = self.log.splitlines()
        return [line.removeprefix(f"{key}: ") for line in lines if line.startswith(f"{key}: ")]


def houdini(folder, scene, frames="3"):
    shutil.copy(STAND_INS / "hou.py", folder)
    write_program(folder / "hython", (STAND_INS / "program.py").read_text())
    text = scene if isinstance(scene, str) else json.dumps(scene)
    return Run(folder, "houdini", text, frames, RopPath="rop")


def nuke(folder, file_knob, frames="1-2", env=None):
    write_program(folder / "nuke", (STAND_INS / "nuke.py").read_text())
    return Run(folder, "nuke", str(folder / file_knob), frames, env)


def maya(folder, lines, files, frames="1-2"):
    log = os.fsencode("\n".join(lines))
    writes = f"for name, text in {files!r}.items(): open(name, 'w').write(text)"
    write_program(folder / "Render", f"import os\nos.write(1, {log!r})\n{writes}")
    return Run(folder, "maya", "", frames, OutputDir=".", Renderer="")


@pytest.mark.parametrize(
    "saved",
    [
        {"picture": "$HIP/a.$F.exr", "trange": 0},
        {"picture": "$HIP/a.$F.exr", "trange": 2},
        {"picture": "$HIP/a.$F.exr", "soho_skip_frame": "on"},
        {"outputimage": "$HIP/a.$F.exr"},
        {"picture": "ip", "soho_outputmode": 1, "soho_diskfile": "$HIP/a.$F.exr"},
    ],
)
def test_houdini_writes_the_tasks_frames_however_the_node_was_saved(tmp_path, saved):
    run = houdini(tmp_path, saved, "3-4,9")
    assert (run.status, run.outputs) == (0, {"a.3.exr": 3, "a.4.exr": 4, "a.9.exr": 9})
    assert run.said("sqi_preview") == [str(tmp_path / name) for name in run.outputs]
    assert run.said("openjd_progress") == ["16", "33", "50", "66", "83", "99", "100"]


@pytest.mark.parametrize(
    ("left_over", "cause"), [(False, "does not exist"), (True, "is left from an earlier render")]
)
def test_houdini_fails_when_a_node_succeeds_without_writing(tmp_path, left_over, cause):
    picture = tmp_path / "picture.3.png"
    if left_over:
        picture.write_text("yesterday's")
        os.utime(picture, (time.time() - 86400,) * 2)
    run = houdini(tmp_path, "writes nothing")
    assert (run.status, run.outputs, run.said("sqi_preview")) == (1, {}, [])
    assert f"{picture} {cause}" in run.said("openjd_fail")[0]


def test_houdini_refuses_to_render_to_a_viewer(tmp_path):
    assert "renders to MPlay" in houdini(tmp_path, {"picture": "ip"}).said("openjd_fail")[0]


def test_houdini_says_when_the_stage_names_the_outputs(tmp_path):
    run = houdini(tmp_path, {"outputimage": ""})
    assert (run.status, run.outputs) == (0, {})
    assert "none were checked" in run.log


def test_nuke_gets_a_folder_for_each_view_and_keeps_the_studios_init(tmp_path):
    (tmp_path / "studio").mkdir()
    (tmp_path / "studio/init.py").write_text("print('studio ran')")
    run = nuke(tmp_path, "new/%V/a.%04d.dpx", env={"NUKE_PATH": str(tmp_path / "studio")})
    expected = {f"new/{view}/a.000{it}.dpx": it for view in ("left", "right") for it in (1, 2)}
    assert (run.status, run.outputs) == (0, expected)
    assert sorted(os.listdir(tmp_path / "new")) == ["left", "right"]
    assert "studio ran" in run.log


def test_nuke_gets_a_folder_for_each_frame(tmp_path):
    run = nuke(tmp_path, "new/%04d/a b.exr")
    assert run.outputs == {"new/0001/a b.exr": 1, "new/0002/a b.exr": 2}
    assert run.said("sqi_preview") == [str(tmp_path / name) for name in run.outputs]
    assert sorted(os.listdir(tmp_path / "new")) == ["0001", "0002"]


def test_a_movie_belongs_to_no_frame(tmp_path):
    run = nuke(tmp_path, "a.mov", "1-3")
    assert (run.outputs, run.said("sqi_preview")) == ({"a.mov": None}, [])


def test_nuke_names_the_node_whose_folder_cannot_be_made(tmp_path):
    (cause,) = nuke(tmp_path, "scene/new/a.exr").said("openjd_fail")
    assert cause == f"Write1 cannot make the folder {tmp_path}/scene/new: Not a directory."


@pytest.mark.parametrize(
    "line",
    [
        ARNOLD,
        "Finished Rendering {}.",
        '[2021/Jul/8|06:41:39] [2117 MB] Successfully written image file "{}"',
        "[Redshift] Saved file '{}' in 0.2s",
    ],
)
def test_maya_announces_the_images_that_each_renderer_names(tmp_path, line):
    expected = {"v2_error.0001.exr": 1, "v2-0002.exr": 2, "still.exr": None}
    run = maya(tmp_path, map(line.format, expected), dict.fromkeys(expected, "pixels"))
    assert (run.status, run.outputs) == (0, expected)
    assert sorted(run.said("sqi_preview")) == sorted(str(tmp_path / name) for name in expected)


def test_a_frame_with_one_empty_file_fails_and_none_of_its_files_is_announced(tmp_path):
    files = {"a.1.exr": "pixels", "a.2.exr": "pixels", "depth.2.exr": ""}
    run = maya(tmp_path, map(ARNOLD.format, files), files)
    assert (run.status, run.outputs) == (1, {"a.1.exr": 1})
    assert f"{tmp_path}/depth.2.exr is empty" in run.said("openjd_fail")[0]


def test_arnolds_percentages_become_progress(tmp_path):
    lines = [f"00:00:07   512MB  |   {it:3}% done - 36 rays/pixel" for it in (0, 50, 100) * 3]
    assert maya(tmp_path, lines, {}).said("openjd_progress") == ["25", "50", "75", "99", "100"]


def test_a_path_that_is_not_utf_8_is_announced_byte_for_byte(tmp_path):
    name = os.fsdecode(b"Jos\xe9.1.exr")
    assert maya(tmp_path, [ARNOLD.format(name)], {name: "pixels"}).outputs == {name: 1}


def test_a_path_that_windows_cannot_decode_is_read_in_the_code_page(monkeypatch):
    monkeypatch.setattr(os, "fsdecode", lambda path: path.decode("utf-8", "surrogatepass"))
    monkeypatch.setattr(launch.locale, "getpreferredencoding", lambda _: "cp1252")
    assert launch.full_path(b"/Jos\xe9/a.png") == "/José/a.png"


def test_a_line_that_breaks_the_parser_does_not_stop_the_log(capfd):
    code = "print('x'); print('y' * 200_000); print('Error: the end'); raise SystemExit(3)"
    cause = launch.Task({}).try_run(
        [sys.executable, "-c", code], lambda _, line: line == b"x\n" and 1 / 0
    )
    assert cause.endswith("exited with status 3. Error: the end")
    assert "cannot read the line above: ZeroDivisionError" in capfd.readouterr().out


@pytest.mark.parametrize(("lead_s", "age_s", "is_old"), [(-3600, 0, False), (3600, 600, True)])
def test_a_files_age_goes_by_the_file_servers_clock(tmp_path, monkeypatch, lead_s, age_s, is_old):
    task, image = launch.Task({}), tmp_path / "a.png"
    image.write_text("pixels")
    now = time.time()
    os.utime(image, (now - age_s,) * 2)
    monkeypatch.setattr(time, "time", lambda: now - lead_s)
    assert bool(task.output_problem(str(image))) == is_old


def test_a_retry_knows_which_of_its_frames_are_written(monkeypatch):
    monkeypatch.setenv("SQI_WRITTEN_FRAMES", "-2--1,4,9")
    assert launch.Task({"Frames": "-2-5"}).written_frames == [-2, -1, 4]
