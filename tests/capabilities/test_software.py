import errno
import os

import pytest

from sqi.capabilities.detectors import BUILTINS_DIR, builtin_detectors
from sqi.capabilities.image_host import ImageHost
from sqi.capabilities.real_host import RealHost
from tests.capabilities.images import scan, software_tags
from tests.programs import require_program

LAYOUTS = [
    ("linux", "/usr/autodesk/maya2025/bin/maya", "maya maya-2025"),
    ("linux", "/usr/autodesk/maya2015-x64/bin/maya", "maya maya-2015"),
    ("linux", "/opt/hfs20.5.445/bin/houdini", "houdini houdini-20.5"),
    ("linux", "/usr/local/Nuke15.1v3/Nuke15.1", "nuke nuke-15.1"),
    ("linux", "/usr/local/Nuke/15.1/plugins/menu.py", ""),
    ("linux", "/usr/bin/blender", "blender"),
    ("linux", "/usr/bin/hython", "houdini"),
    ("linux", "/Applications/Blender.app/Contents/MacOS/Blender", ""),
    ("darwin", "/Applications/Autodesk/maya2024/Maya.app/Contents/Info.plist", "maya maya-2024"),
    (
        "darwin",
        "/Applications/Houdini/Houdini20.0.751/Frameworks/Houdini.framework/Houdini",
        "houdini houdini-20.0",
    ),
    ("darwin", "/Applications/Nuke15.1v3/Nuke15.1v3.app/Contents/Info.plist", "nuke nuke-15.1"),
    ("darwin", "/Applications/Blender.app/Contents/MacOS/Blender", "blender"),
    ("darwin", "/usr/autodesk/maya2025/bin/maya", ""),
    ("windows", "/Program Files/Autodesk/Maya2026/bin/maya.exe", "maya maya-2026"),
    (
        "windows",
        "/Program Files/Side Effects Software/Houdini 20.5.445/bin/houdini.exe",
        "houdini houdini-20.5",
    ),
    ("windows", "/Program Files/Nuke15.1v3/Nuke15.1.exe", "nuke nuke-15.1"),
    ("windows", "/PROGRAM FILES/blender foundation/blender 4.2/Blender.EXE", "blender"),
]


@pytest.mark.parametrize(("system", "path", "tags"), LAYOUTS)
def test_builtins_find_standard_installs(image, system, path, tags):
    image.install(path)
    found = image.scan(system, {"PATH": "/usr/bin"})
    assert software_tags(found) == set(tags.split())
    for tag in tags.split():
        assert found.tags[tag] == ("true", f"builtin:{tags.split()[0]}")


def test_each_builtin_file_is_valid_and_named_for_its_tag():
    names = sorted(path.stem for path in BUILTINS_DIR.iterdir())
    assert sorted(detector.tag for detector in builtin_detectors()) == names
    assert {"blender", "houdini", "maya", "nuke"} <= set(names)


def test_real_blender_is_found():
    path = require_program("blender")
    (blender,) = (result for result in scan(RealHost()).software if result.tag == "blender")
    assert path in [install.location for install in blender.installs]


def test_every_version_gets_a_tag_and_every_install_a_record(image):
    image.install(*(f"/opt/hfs{v}/bin/houdini" for v in ("20.0.1", "20.5.1", "20.5.2")))
    found = image.scan()
    assert software_tags(found) == {"houdini", "houdini-20.0", "houdini-20.5"}
    installs = [install for result in found.software for install in result.installs]
    assert [install.version for install in installs] == ["20.0", "20.5", "20.5"]
    assert installs[0].location == "/opt/hfs20.0.1/bin/houdini"


def test_only_an_executable_file_on_path_counts(image):
    image.write({"/a/blender": "", "/b/blender/file": ""})
    image.link("/c/blender", "/gone")
    image.install("/relative/blender")
    assert not software_tags(image.scan(env={"PATH": "/a:/b:/c:relative"}))


def test_program_on_path_takes_its_version_from_its_link_target(image):
    image.install("/studio/hfs19.5.1/bin/hython")
    image.link("/bin/hython", "/studio/hfs19.5.1/bin/hython")
    assert software_tags(image.scan(env={"PATH": "/bin"})) == {"houdini", "houdini-19.5"}


def test_windows_programs_are_found_by_their_extension(image):
    image.write({"/Tools/Blender.exe": "", "/Tools/hython": ""})
    found = image.scan("windows", {"Path": r'D:\Other;"C:\tools"'})
    assert software_tags(found) == {"blender"}


def test_a_found_program_is_not_run(tmp_path, monkeypatch):
    program = tmp_path / "tool"
    program.write_text(f"#!/bin/sh\n: > '{tmp_path}/ran'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "tool" in scan(RealHost(), "[{tag: tool, checks: [exe: tool]}]").tags
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("check", "env", "tags"),
    [
        ("env: TOOL", {"TOOL": ""}, {"tool"}),
        ("env: TOOL", {"tool": "x"}, set()),
        ("env: {name: TOOL}", {"TOOL": "/opt/t1.10"}, {"tool", "tool-1.10"}),
        ("env: {name: TOOL, matches: 't[0-9]'}", {"TOOL": "/opt/t2/\udcff"}, {"tool", "tool-2"}),
        ("env: {name: TOOL, matches: '^t'}", {"TOOL": "/opt/t2"}, set()),
        ("env: TOOL, os: darwin", {"TOOL": "x"}, set()),
        ("env: TOOL, os: linux", {"TOOL": "x"}, {"tool"}),
        (r"registry: 'HKLM\SOFTWARE\Tool'", {}, set()),
    ],
)
def test_variables_and_gates(image, check, env, tags):
    detect = f"[{{tag: tool, checks: [{{{check}}}], version: {{from: 't([0-9.]+)'}}}}]"
    assert software_tags(image.scan(env=env, detect=detect)) == tags


@pytest.mark.parametrize(
    ("regex", "tags"),
    [
        ("(pro|lite)-(?P<v>[[:digit:]]+)", {"tool", "tool-7"}),
        ("(pro|lite)-([0-9]+)", {"tool", "tool-pro"}),
        ("(pro)|(?P<v>x)", {"tool"}),
        ("other([0-9]+)", {"tool"}),
        ("pro-[0-9]+", {"tool"}),
    ],
)
def test_version_is_group_v_or_else_the_first_group(image, regex, tags):
    detect = f"[{{tag: tool, checks: [env: TOOL], version: {{from: '{regex}'}}}}]"
    assert software_tags(image.scan(env={"TOOL": "é pro-7"}, detect=detect)) == tags


def test_registry_key_gives_presence_on_windows(image):
    class StandInRegistry(ImageHost):
        def registry_key_exists(self, key):
            return key == r"HKLM\SOFTWARE\Autodesk\Maya"

    assert software_tags(scan(StandInRegistry(image.root, "windows", {}))) == {"maya"}


def test_builtin_is_credited_before_custom_unless_disabled(image):
    image.install("/usr/autodesk/maya2025/bin/maya")
    settings = {"env": {"MAYA": ""}, "detect": "[{tag: maya, checks: [env: MAYA]}]"}
    assert image.scan(**settings).tags["maya"] == ("true", "builtin:maya")
    replaced = image.scan(disable=["Maya"], **settings)
    assert replaced.tags["maya"] == ("true", "custom")
    assert "maya-2025" not in replaced.tags


def test_misspelt_disable_warns(image):
    assert any("did you mean 'blender'" in w for w in image.scan(disable=["blendr"]).warnings)


def test_unreadable_folder_is_a_failure_and_not_a_miss(image):
    class FailingDisk(ImageHost):
        def list_dir(self, path):
            if path == "/opt":
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return super().list_dir(path)

    image.install("/usr/autodesk/maya2025/bin/maya")
    found = scan(FailingDisk(image.root, "linux", {}))
    assert software_tags(found) == {"maya", "maya-2025"}
    assert any("'houdini'" in w and "cannot read /opt" in w for w in found.warnings)


def test_links_stay_inside_an_image(image, tmp_path):
    (tmp_path / "outside/bin").mkdir(parents=True)
    (tmp_path / "outside/bin/houdini").touch()
    image.link("/opt/hfs1.0", tmp_path / "outside")
    image.link("/opt/hfs2.0", "../../outside")
    image.link("/opt/hfs3.0", "hfs3.0")
    image.install("/mnt/apps/bin/houdini")
    image.link("/opt/hfs4.0", "/mnt/apps")
    assert software_tags(image.scan()) == {"houdini", "houdini-4.0"}
