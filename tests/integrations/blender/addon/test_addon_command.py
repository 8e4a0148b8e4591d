"""`sqi addon`, with the real Blender."""

import json
import subprocess

import pytest
from click.testing import CliRunner

from sqi.cli.user.main import sqi as command
from sqi.client.local_programs import all_programs
from sqi.errors import SqiError
from tests.support.programs import require_program

pytestmark = pytest.mark.process

START = """
import bpy, json, os
saved = os.path.join(bpy.utils.user_resource("CONFIG"), "userpref.blend")
if bpy.app.factory_startup and os.path.exists(saved):
    bpy.ops.wm.read_userpref()
preferences = bpy.context.preferences
"""

PERSONALISE = """
preferences.edit.undo_steps = 77
preferences.filepaths.use_scripts_auto_execute = True
bpy.ops.preferences.addon_disable(module="io_scene_fbx")
bpy.ops.wm.save_userpref()
"""

DESCRIBE = """
def values(name):
    group = getattr(preferences, name)
    plain = ("BOOLEAN", "INT", "FLOAT", "STRING", "ENUM")
    names = [it.identifier for it in group.bl_rna.properties if it.type in plain]
    found = {it: getattr(group, it) for it in names}
    return {key: repr(sorted(it) if isinstance(it, set) else it) for key, it in found.items()}

groups = ("edit", "filepaths", "inputs", "keymap", "system", "view")
print("\\nfound:", json.dumps({
    **{f"{group}.{name}": it for group in groups for name, it in values(group).items()},
    "addons": sorted(preferences.addons.keys()),
    "has_panel": hasattr(bpy.types, "SQI_PT_render_on_farm"),
}))
"""


def addon(*arguments, expect=0):
    result = CliRunner().invoke(command, ["addon", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result


def in_blender(blender, code):
    options = ["-b", "--python-exit-code", "1", "--python-expr", START + code]
    result = subprocess.run([blender, *options], capture_output=True, text=True, check=True)
    assert "Traceback" not in result.stdout + result.stderr
    return json.loads(result.stdout.partition("\nfound:")[2].partition("\n")[0] or "null")


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.mark.slow
def test_a_wrapper_that_ignores_the_preferences_does_not_lose_them(tmp_path):
    blender = require_program("blender")
    in_blender(blender, PERSONALISE)
    wrapper = program(tmp_path / "wrapper", f'exec {blender} --factory-startup "$@"')

    addon("install", "--blender", wrapper)

    after = in_blender(blender, DESCRIBE)
    assert (after["edit.undo_steps"], after["has_panel"]) == ("77", True)


@pytest.mark.slow
def test_a_blender_that_never_started_can_still_import_older_preferences(private_home):
    older = private_home / ".config" / "blender" / "3.3" / "config" / "userpref.blend"
    older.parent.mkdir(parents=True)
    older.touch()

    result = addon("install", "--blender", require_program("blender"), expect=1)

    assert "Start it once" in result.stdout
    assert list(private_home.rglob("userpref.blend")) == [older]


def test_each_blender_that_is_found_gets_its_turn(private_home, monkeypatch):
    (private_home / "blender-9.0").mkdir()
    broken = program(private_home / "blender-9.0" / "blender", "echo 'libX11 is missing'; exit 1")
    # Of those that are found, only these two are the test's to change.
    ours = (str(broken), require_program("blender"))
    found = [it for it in all_programs("blender") if it in ours]
    monkeypatch.setattr("sqi.client.local_programs.all_programs", lambda tag: found)
    monkeypatch.setenv("SQI_TOKEN", "secret-token")

    result = addon("install", expect=1)

    assert f"Blender ({broken}): libX11 is missing. Check that it starts." in result.stderr
    assert "`sqi login URL`" in result.stderr
    (settings,) = private_home.rglob("sqi_command.json")
    assert f"installed in {settings.parent}" in result.stdout
    assert "secret-token" not in settings.read_text()


@pytest.mark.slow
def test_a_folder_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "addons").touch()
    monkeypatch.setenv("BLENDER_USER_SCRIPTS", str(tmp_path))

    result = addon("install", "--blender", require_program("blender"), expect=1)

    assert f"cannot change {tmp_path / 'addons'}" in result.stderr


def test_no_blender_is_told_with_a_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr("sqi.client.local_programs.all_programs", lambda tag: [])
    with pytest.raises(SqiError, match=r"no Blender was found.*--blender PROGRAM"):
        addon("install")
    with pytest.raises(SqiError, match="is not a program"):
        addon("remove", "--blender", tmp_path)


@pytest.mark.slow
def test_installing_twice_and_removing_keep_all_other_preferences(blender, private_home):
    in_blender(blender, PERSONALISE)
    before = in_blender(blender, DESCRIBE)
    assert before["edit.undo_steps"] == "77"

    addon("install", "--blender", blender)
    (folder,) = private_home.rglob("sqi_farm")
    (folder / "from_an_older_version.py").touch()
    assert f"installed in {folder}" in addon("install", "--blender", blender).stdout
    assert not (folder / "from_an_older_version.py").exists()
    addons = sorted([*before["addons"], "sqi_farm"])
    assert in_blender(blender, DESCRIBE) == {**before, "addons": addons, "has_panel": True}

    assert "removed from" in addon("remove", "--blender", blender).stdout
    assert in_blender(blender, DESCRIBE) == before
    assert not folder.exists()
