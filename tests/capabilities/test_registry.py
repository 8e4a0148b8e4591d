"""The registry check, against a stand-in registry and a synthetic drive C:."""

import errno

import pytest

from sqi.capabilities.image_host import ImageHost
from tests.support.hosts.images import scan, software_tags

SOFTWARE = "HKLM\\SOFTWARE\\"
UNINSTALL = r"Microsoft\Windows\CurrentVersion\Uninstall"


class StandInRegistry(ImageHost):
    def __init__(self, image, keys):
        super().__init__(image.root, "windows", {})
        self.keys = {SOFTWARE + key: values for key, values in keys.items()}

    def below(self, key):
        start = f"{key}\\".lower()
        return [name[len(start) :] for name in self.keys if f"{name}\\".lower().startswith(start)]

    def registry_key_exists(self, key):
        return bool(self.below(key))

    def registry_subkeys(self, key):
        return sorted({rest.partition("\\")[0] for rest in self.below(key) if rest})

    def registry_values(self, key):
        if self.keys.get(key, {}) is None:
            raise OSError(errno.EACCES, "Access is denied")
        return self.keys.get(key, {})


@pytest.mark.parametrize(
    ("key", "values", "file", "tags"),
    [
        (
            r"Autodesk\Maya\2025\Setup\InstallPath",
            {"MAYA_INSTALL_LOCATION": "C:\\app\\"},
            "bin/maya.exe",
            "maya maya-2025",
        ),
        (
            UNINSTALL + r"\KeyShot Studio",
            {"DisplayName": "KeyShot Studio 2025", "InstallLocation": "C:\\app"},
            "bin/keyshot_headless.exe",
            "keyshot keyshot-2025",
        ),
        (
            r"Side Effects Software\Houdini 20.5.445",
            {"InstallPath": r"C:\app"},
            "bin/houdini.exe",
            "houdini houdini-20.5",
        ),
        (
            r"Side Effects Software\Houdini",
            {"20.0.0.751": r"C:\app", "LicenseServer": "a"},
            "bin/houdini.exe",
            "houdini houdini-20.0",
        ),
        (r"Foundry\Nuke 17.1v2", {"": r"C:\app"}, "Nuke17.1.exe", "nuke nuke-17.1"),
        (
            UNINSTALL + r"\{1}",
            {"DisplayName": "Blender 4.2", "InstallLocation": r'"C:\app"', "Size": 7},
            "blender.exe",
            "blender blender-4.2",
        ),
        ("BlenderFoundation", {"Install_Dir": "C:/app"}, "blender.exe", "blender"),
        (r"Autodesk\3dsMax\27.0", {"Installdir": r"C:\app"}, "3dsmaxcmd.exe", "3dsmax"),
        (
            r"EpicGames\Unreal Engine\5.4",
            {"InstalledDirectory": r"C:\app"},
            "Engine/Binaries/Win64/UnrealEditor-Cmd.exe",
            "unreal unreal-5.4",
        ),
    ],
)
def test_key_counts_only_while_its_files_are_there(image, key, values, file, tags):
    host = StandInRegistry(image, {key: values})
    assert not software_tags(scan(host))
    image.install(f"/app/{file}")
    assert software_tags(scan(host)) == set(tags.split())
    image.place(f"/app/{file}").unlink()
    found = scan(host)
    assert not software_tags(found)
    assert any("left over" in tried.reason for result in found.software for tried in result.checks)


@pytest.mark.parametrize(
    ("key", "tags"),
    [
        (r"Autodesk\Maya", "maya"),
        (r"Autodesk\Maya\2025", "maya maya-2025"),
        (r"Side Effects Software\Houdini", "houdini"),
        (r"The Foundry\Nuke", "nuke"),
        (r"BlenderFoundation\Blender", "blender"),
        (UNINSTALL + r"\Other", ""),
    ],
)
def test_key_that_records_no_files_counts_by_existing(image, key, tags):
    assert software_tags(scan(StandInRegistry(image, {key: {}}))) == set(tags.split())


def test_install_in_both_registry_and_program_files_is_one(image):
    folder = r"C:\Program Files\Autodesk\Maya2025"
    image.install(*(f"/Program Files/Autodesk/Maya2025/bin/{n}.exe" for n in ("maya", "Render")))
    keys = {r"Autodesk\Maya\2025\Setup\InstallPath": {"MAYA_INSTALL_LOCATION": folder.lower()}}
    (maya,) = (r for r in scan(StandInRegistry(image, keys)).software if r.tag == "maya")
    assert [install.program for install in maya.installs] == [folder + r"\bin\Render.exe"]


@pytest.mark.parametrize(
    ("key", "tags"),
    [("Tool", {"tool"}), (r"Tool\*", {"tool", "tool-1", "tool-2"}), (r"Tool\x*", set())],
)
def test_plain_custom_check_reads_no_value_and_a_star_lists_subkeys(image, key, tags):
    host = StandInRegistry(image, {"Tool": None, r"Tool\1": None, r"Tool\2": {"": r"C:\gone"}})
    detect = f"[{{tag: tool, checks: [registry: '{SOFTWARE}{key}'], version: {{from: '^(.)$'}}}}]"
    assert software_tags(scan(host, detect)) == tags


def test_unreadable_key_is_a_failure(image):
    found = scan(StandInRegistry(image, {r"Autodesk\Maya\2025\Setup\InstallPath": None}))
    assert not software_tags(found)
    assert any("'maya'" in warning and "Access is denied" in warning for warning in found.warnings)
