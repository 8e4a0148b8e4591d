import json
import socket

import pytest
import yaml
from click.testing import CliRunner

from sqi.cli.user.main import sqi
from sqi.errors import InputError, UnavailableError
from sqi.integrations.presets import preset_names


def invoke(*arguments):
    return CliRunner().invoke(sqi, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit"], "either a template file or --preset"),
        (["run", "job.yaml", "--preset", "nuke-script-render"], "either a template file"),
        (["submit", "job.yaml", "-p", "Frames"], "NAME=VALUE"),
        (["submit", "job.yaml", "-p", "A=1", "-p", "A=2"], "twice"),
        (["submit", "job.yaml", "--priority", "0"], "--priority"),
        (["skip", "3f9a", "--frames", "3,", "4"], "4 after --frames may be a frame or a job"),
        (["requeue", "--frames=1001", "1002", "3f9a"], "1002 after --frames may be a frame"),
        (["edit", "3f9a", "-p", "Frames=1", "2"], "2 after -p may be a frame"),
        (["edit", "3f9a", "--depends-on", "77c0", "b1"], "b1 after --depends-on may be a depend"),
        (["presets", "--template"], "name of a preset"),
        (["workers", "disable"], "sqi workers disable WORKER..."),
        (["workers", "disabel", "oak"], "one of disable, enable"),
        (["workers", "oak", "--matrix"], "for the list"),
        (["pools", "set", "arnold", "--seats", "0"], "--seats"),
    ],
)
def test_bad_usage_is_explained(arguments, message):
    result = invoke(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_duration_needs_a_unit():
    with pytest.raises(InputError, match=r"--expires-in.*30d"):
        invoke("tokens", "create", "--role", "viewer", "--expires-in", "30")


def test_errors_spell_out_control_characters():
    with pytest.raises(InputError, match=r"a\\x1bb\.yaml"):
        invoke("submit", "a\x1bb.yaml")


def test_a_server_that_is_down_is_named(monkeypatch):
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{never_listening.getsockname()[1]}"
        monkeypatch.setenv("SQI_SERVER_URL", url)
        with pytest.raises(UnavailableError, match=f"cannot reach the server at {url}"):
            invoke("jobs")


def test_presets_are_listed_described_and_exported():
    assert [row.split()[0] for row in invoke("presets").stdout.splitlines()[1:]] == preset_names()
    assert [each["name"] for each in json.loads(invoke("presets", "--json").stdout)] == (
        preset_names()
    )
    assert "RopPath (STRING; required)" in invoke("presets", "houdini-rop-render").stdout
    template = yaml.safe_load(invoke("presets", "houdini-rop-render", "--template").stdout)
    assert template["specificationVersion"] == "jobtemplate-2023-09"


@pytest.mark.parametrize("frames", [(), ("-p", "Frames=1-3")])
def test_check_gives_advice_without_values_or_a_server(frames):
    result = invoke("check", "--preset", "blender-batch-render", *frames)
    assert (result.exit_code, result.stdout) == (0, "preset blender-batch-render is valid.\n")
    assert "add -p SceneFile=...\n" in result.stderr
    assert "Workers were not counted: no server is known" in result.stderr


def test_check_refuses_a_bad_value():
    with pytest.raises(InputError, match="Frams"):
        invoke("check", "--preset", "blender-batch-render", "-p", "Frams=1")


@pytest.mark.timeout(20)
def test_check_does_not_wait_for_a_silent_server(monkeypatch):
    monkeypatch.setattr("sqi.cli.user.commands.check._SERVER_TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("SQI_SERVER_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        result = invoke("check", "--preset", "blender-batch-render")
    assert result.exit_code == 0
    assert "did not answer" in result.stderr
