import subprocess
import sys
from pathlib import Path

import pytest

from sqi.errors import InputError
from sqi.templates.parameters import (
    ParameterSummary,
    TemplateSummary,
    absolute_path_values,
    describe_template,
)

TEMPLATE = """\
specificationVersion: jobtemplate-2023-09
name: Render
description: Renders a scene.
parameterDefinitions:
  - {name: Scene, type: PATH, description: The file.}
  - {name: Output, type: PATH, default: ../out/}
  - {name: Cache, type: PATH, default: ""}
  - {name: Tool, type: PATH, default: a, allowedValues: [a, b]}
  - {name: Textures, type: "LIST[PATH]", default: [/wood]}
  - {name: Release, type: FLOAT, default: 22.10, allowedValues: [22.10, 24.04]}
  - {name: Note, type: STRING, default: a/b}
"""


def absolute(**values):
    return absolute_path_values(
        [(describe_template(TEMPLATE), Path("/jobs/a"))], [(values, Path("/here"))]
    )


def test_arguments_follow_the_current_folder_and_defaults_the_templates():
    assert absolute(Scene="./a b.blend", Note="c", Unknown="d", Textures='["t", "/u"]') == {
        "Scene": "/here/a b.blend",
        "Output": "/jobs/out/",
        "Textures": '["/here/t", "/u"]',
        "Note": "c",
        "Unknown": "d",
    }


@pytest.mark.parametrize(
    "path", ["", "/a/../b", "//frame_##", "Z:\\proj", "z:/proj", "\\\\host\\share", "s3://b/k"]
)
def test_what_is_not_relative_is_left_alone(path):
    assert absolute(Output=path) == {"Output": path}


def test_a_summary_shows_values_as_typed():
    summary = describe_template(TEMPLATE, "job.yaml")
    assert (summary.name, summary.description) == ("Render", "Renders a scene.")
    assert summary.parameters[0] == ParameterSummary("Scene", "PATH", "The file.", None)
    assert summary.parameters[2].default == ""
    assert summary.parameters[4].default == '["/wood"]'
    assert summary.parameters[5] == ParameterSummary(
        "Release", "FLOAT", "", "22.10", ("22.10", "24.04")
    )


def test_a_malformed_definition_is_refused_with_its_place():
    with pytest.raises(InputError, match=r"^job.yaml:5: parameterDefinitions\[0\]: 'type' is"):
        describe_template(TEMPLATE.replace("Scene, type: PATH", "Scene"), "job.yaml")


@pytest.mark.process
def test_clients_do_not_pay_for_importing_openjd():
    code = (
        "import sys, sqi.templates.parameters, sqi.model.task_space; print('openjd' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_tilde_is_the_home_folder(tmp_path, private_home):
    text = "parameterDefinitions: [{name: Out, type: PATH}]"
    values = absolute_path_values(
        [(describe_template(text), tmp_path)], [({"Out": "~/out"}, tmp_path)]
    )
    assert values == {"Out": str(private_home / "out")}


@pytest.mark.parametrize("path", [r"renders\shot\a.exr", r"Z:rel\a", "Z:rel"])
def test_a_relative_windows_path_is_refused_unless_the_file_exists(tmp_path, path):
    templates = [(TemplateSummary("t", "", (ParameterSummary("P", "PATH"),)), tmp_path)]
    with pytest.raises(InputError, match=r"^parameter P: .*use forward slashes"):
        absolute_path_values(templates, [({"P": path}, tmp_path)])
    (tmp_path / path).touch()
    assert absolute_path_values(templates, [({"P": path}, tmp_path)]) == {"P": f"{tmp_path}/{path}"}
