"""A preset's parameters reach the application as text."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sqi.integrations import launch
from tests.support.stand_ins import write_program

AWKWARD = "-x 'a' \"b\" $(touch made) `touch made`;c"


@pytest.mark.parametrize(
    ("application", "program", "parameter", "before", "prefix"),
    [
        ("maya", "Render", "RenderLayer", "-rl", ""),
        ("nuke", "nuke", "WriteNode", "-X", ""),
        ("houdini", "hython", "RopPath", None, "/out/"),
    ],
)
@pytest.mark.process
def test_quotes_dashes_and_substitutions_stay_in_one_argument(
    tmp_path, application, program, parameter, before, prefix
):
    arguments = arguments_of(tmp_path, application, program, parameter)
    scene = str(tmp_path / AWKWARD)
    assert arguments[arguments.index(prefix + AWKWARD) - 1] == (scene if before is None else before)


@pytest.mark.process
def test_blenders_values_travel_as_json_behind_its_own_options(tmp_path):
    log = "Checked the scene\nFrame 1 (1 of 1)"
    *_, end_of_options, values = arguments_of(tmp_path, "blender", "blender", "ViewLayer", log)
    assert (end_of_options, json.loads(values)["ViewLayer"]) == ("--", AWKWARD)


@pytest.mark.parametrize(
    ("application", "program", "option"),
    [("blender", "blender", "-t"), ("nuke", "nuke", "-m"), ("maya", "Render", "-ai:threads")],
)
@pytest.mark.process
def test_only_a_task_that_shares_its_worker_limits_the_threads(
    tmp_path, monkeypatch, application, program, option
):
    call = (tmp_path, application, program, "Camera", "Checked the scene\nFrame 1 (1 of 1)")
    monkeypatch.setenv("SQI_CPU_COUNT", "3")
    assert option not in arguments_of(*call)
    monkeypatch.setenv("SQI_SHARES_WORKER", "1")
    arguments = arguments_of(*call)
    assert arguments[arguments.index(option) + 1] == "3"


def arguments_of(tmp_path, application, program, parameter, log=""):
    (tmp_path / AWKWARD).touch()
    code = f"import json, sys; json.dump(sys.argv, open('argv', 'w')); print({log!r})"
    write_program(tmp_path / program, code)
    values = dict.fromkeys(("Scene", "OutputDir", "OutputPath", "AllowScripts"), "")
    values |= {"Renderer": "arnold"}
    values |= {"Script": os.devnull, "Frames": "1", "SceneFile": AWKWARD, parameter: AWKWARD}
    script = Path(launch.__file__).parent / application / f"launch_{application}.py"
    subprocess.run(
        [sys.executable, "-I", launch.__file__, script, *map("=".join, values.items())],
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.defpath}"},
        check=True,
    )
    arguments = json.loads((tmp_path / "argv").read_text())
    assert str(tmp_path / AWKWARD) in arguments
    assert not (tmp_path / "made").exists()
    return arguments
