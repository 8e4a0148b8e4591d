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
        ("blender", "blender", "ViewLayer", "", ""),
    ],
)
@pytest.mark.process
def test_quotes_dashes_and_substitutions_stay_in_one_argument(
    tmp_path, application, program, parameter, before, prefix
):
    (tmp_path / AWKWARD).touch()
    write_program(tmp_path / program, "import json, sys; json.dump(sys.argv, open('argv', 'w'))")
    values = dict.fromkeys(("Renderer", "Scene", "OutputDir", "OutputPath"), "")
    values |= {"Script": os.devnull, "Frames": "1", "SceneFile": AWKWARD, parameter: AWKWARD}
    script = Path(launch.__file__).parent / application / f"launch_{application}.py"
    subprocess.run(
        [sys.executable, "-I", launch.__file__, script, *map("=".join, values.items())],
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.defpath}"},
        check=True,
    )
    arguments = json.loads((tmp_path / "argv").read_text())
    scene = str(tmp_path / AWKWARD)
    assert scene in arguments
    assert arguments[arguments.index(prefix + AWKWARD) - 1] == (scene if before is None else before)
    assert not (tmp_path / "made").exists()
