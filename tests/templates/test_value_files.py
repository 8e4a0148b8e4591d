import json

import pytest
from click.testing import CliRunner

from sqi.cli.user.commands.check import check
from sqi.client import Template
from sqi.errors import InputError
from tests.support.template_samples import job_document


def paths(*names):
    return [{"name": name, "type": "PATH", "default": "default"} for name in names]


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "bundle/template.json", job_document(parameterDefinitions=paths(*"ABCD")))
    given = dict.fromkeys("BCD", "bundled") | {"deadline:priority": 50}
    listed = [{"name": name, "value": value} for name, value in given.items()]
    write(tmp_path / "bundle/parameter_values.yaml", {"parameterValues": listed})
    return tmp_path / "bundle"


def test_each_path_starts_where_it_was_written(bundle, tmp_path):
    environment = {
        "specificationVersion": "environment-2023-09",
        "parameterDefinitions": paths("A", "E", "F"),
        "environment": {"name": "Studio", "variables": {"X": "y"}},
    }
    write(tmp_path / "studio/env.yaml", environment)
    write(tmp_path / "shot/values.yaml", "C: filed\nD: filed\nF: Z:\\proj\n")
    template = Template.from_file("bundle").with_environments(["studio/env.yaml"])
    body = template.with_parameter_files(["shot/values.yaml"]).submission_body({"D": "typed"})
    assert body.parameters == {
        "A": str(bundle / "default"),
        "B": str(bundle / "bundled"),
        "C": str(tmp_path / "shot/filed"),
        "D": str(tmp_path / "typed"),
        "E": str(tmp_path / "studio/default"),
        "F": "Z:\\proj",
    }
    assert [one.source for one in body.environments] == ["studio/env.yaml"]


def test_values_stay_as_typed(tmp_path):
    file = write(tmp_path / "v.yaml", 'A: 22.10\nB: 0010\nC: no\nD: ""\nE: [fg, bg]\nF: 1:10\n')
    values = Template("name: x").with_parameter_files([file]).values_to_send({})
    assert list(values.values()) == ["22.10", "0010", "no", "", '["fg", "bg"]', "1:10"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A: 1\nB:\n", r"v.yaml:2: .*B has no value"),
        ("A=1\n", r"v.yaml:1: .*'key: value'"),
        ("Render:\n  A: 1\n", r"v.yaml:1: .*not a value"),
        ("parameterValues:\n- {name: A}\n", r"v.yaml:2: .*'value' is missing"),
        ("parameterValues:\n- {name: A, value: 1}\n- {name: A, value: 2}", r"v.yaml:3: .*line 2"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        Template("name: x").with_parameter_files([write(tmp_path / "v.yaml", text)])


def test_a_folder_must_hold_one_template(bundle, tmp_path):
    with pytest.raises(InputError, match="not a job bundle"):
        Template.from_file(tmp_path)
    write(bundle / "template.yaml", "name: x")
    with pytest.raises(InputError, match=r"both template\.yaml and template\.json"):
        Template.from_file(bundle)


@pytest.mark.parametrize("option", [["--parameters", "v.yaml"], ["-p", "file://v.yaml"]])
def test_the_command_reads_files_and_notes_what_it_skips(bundle, tmp_path, option):
    write(tmp_path / "v.yaml", "Unknown: 1")
    result = CliRunner().invoke(check, ["bundle", *option])
    assert "skipped deadline:priority" in result.output
    assert "no parameter 'Unknown'" in str(result.exception)


def test_a_bundles_queue_parameter_is_skipped_unless_an_environment_has_it(bundle, tmp_path):
    listed = [{"name": "CondaPackages", "value": "blender=4.2"}, {"name": "Rez", "value": None}]
    write(bundle / "parameter_values.yaml", {"parameterValues": listed})
    result = CliRunner().invoke(check, ["bundle"])
    assert result.exception is None
    assert "has no parameter CondaPackages, so it is skipped" in result.output
    environment = {
        "specificationVersion": "environment-2023-09",
        "parameterDefinitions": [{"name": "CondaPackages", "type": "STRING"}],
        "environment": {"name": "Conda", "variables": {"X": "y"}},
    }
    template = Template.from_file("bundle")
    sent = template.with_environments([write(tmp_path / "e.yaml", environment)]).values_to_send({})
    assert (sent["CondaPackages"], type(sent["CondaPackages"])) == ("blender=4.2", str)
    assert "Rez" not in sent
    assert template.values_to_send({"CondaPackages": "typed"})["CondaPackages"] == "typed"
