"""The built-in detectors, on synthetic images except where a test says otherwise."""

import plistlib
import subprocess

import pytest

from sqi.capabilities import snapshot
from sqi.capabilities.real_host import RealHost
from tests.support.hosts.images import scan, software_tags
from tests.support.hosts.layouts import LAYOUTS, ON_PATH
from tests.support.programs import PROJECT_DIR, require_program

ENV = {"HOME": "/home/me", "PATH": "/usr/local/bin:/usr/bin:/snap/bin"}


def installs(image, system="linux", **env):
    found = image.scan(system, ENV | env)
    return [install for result in found.software for install in result.installs]


def summary(found):
    return [(install.version, install.full_version, install.program) for install in found]


@pytest.mark.parametrize(("system", "tag", "version", "match", "program"), LAYOUTS)
def test_standard_install_gives_its_tags_and_program(image, system, tag, version, match, program):
    image.install(match, program)
    # On macOS, these lie inside the framework that stands for Houdini.
    disable = ["houdini"] if system == "darwin" and tag in ("husk", "mantra") else []
    found = image.scan(system, ENV | {"USERPROFILE": r"C:\Users\me"}, disable=disable)
    assert software_tags(found) == ({tag, f"{tag}-{version}"} if version else {tag})
    assert found.tags[tag] == ("true", f"builtin:{tag}")
    (install,) = (install for result in found.software for install in result.installs)
    paths = (install.program, install.program_dir)
    assert [path.replace("\\", "/").removeprefix("C:") for path in paths] == [
        program,
        program.rpartition("/")[0],
    ]


@pytest.mark.parametrize(("tag", "name"), ON_PATH.items())
def test_program_on_path_gives_the_tag(image, tag, name):
    image.install(f"/usr/bin/{name}")
    assert software_tags(image.scan(env=ENV)) == {tag}


def test_every_builtin_has_a_file_fixtures_and_documentation():
    tags = [detector.tag for detector in snapshot.builtin_detectors()]
    assert len(tags) == 26
    assert sorted(tags) == sorted(path.stem for path in snapshot.BUILTINS_DIR.iterdir())
    assert set(tags) == {row[1] for row in LAYOUTS} | set(ON_PATH)
    page = (PROJECT_DIR / "docs/reference/applications.md").read_text(encoding="utf-8")
    for detector in snapshot.builtin_detectors():
        for check in detector.checks:
            place = check.target.removeprefix("C:\\Program Files\\").removeprefix("/Applications/")
            assert place.removeprefix("HKLM\\SOFTWARE\\") in page


def test_snapshot_is_what_the_yaml_files_say():
    advice = "run: python -m sqi.capabilities.snapshot"
    assert snapshot.read_snapshot() == snapshot.parse_builtins(), advice


def test_snapshot_of_other_files_is_ignored(tmp_path, monkeypatch):
    (tmp_path / "tool.yaml").write_text("{tag: tool, checks: [exe: tool]}")
    monkeypatch.setattr(snapshot, "BUILTINS_DIR", tmp_path)
    assert [detector.tag for detector in snapshot.builtin_detectors.__wrapped__()] == ["tool"]


@pytest.mark.parametrize(
    ("system", "path"),
    [
        ("linux", "/usr/local/Nuke/15.1/plugins/menu.py"),
        ("linux", "/usr/local/Nuke15.1v3/NukeScripts/menu.py"),
        ("linux", "/home/me/blender-git/blender/README.md"),
        ("linux", "/usr/bin/Render"),
        ("linux", "/usr/bin/vr"),
        ("linux", "/Applications/Blender.app/Contents/MacOS/Blender"),
        ("darwin", "/usr/autodesk/maya2025/bin/maya"),
        ("windows", "/Program Files/Side Effects Software/shfs/houdini/otls/a.hda"),
        ("windows", "/Program Files/Nuke15.1v3/NukeCrashFeedback.exe"),
    ],
)
def test_lookalike_is_no_install(image, system, path):
    image.install(path)
    assert installs(image, system) == []


@pytest.mark.parametrize(
    ("system", "path", "tag"),
    [
        ("darwin", "/Applications/Autodesk/maya2024/Maya.app/Contents/Info.plist", "maya-2024"),
        ("darwin", "/Applications/Nuke15.1v3/Nuke15.1v3.app/Contents/Info.plist", "nuke-15.1"),
        ("linux", "/opt/hfs20.5.445/bin/houdini", "houdini-20.5"),
    ],
)
def test_install_without_its_batch_program_still_counts(image, system, path, tag):
    image.install(path)
    assert tag in image.scan(system).tags
    assert [install.program for install in installs(image, system)] == [""]


def test_windows_paths_match_in_any_case(image):
    image.install("/PROGRAM FILES/blender foundation/blender 4.2/Blender.EXE")
    assert software_tags(image.scan("windows")) == {"blender", "blender-4.2"}


def test_install_found_by_path_link_and_glob_is_one(image):
    for version in ("20.5.445", "20.5.522"):
        image.install(f"/opt/hfs{version}/bin/houdini", f"/opt/hfs{version}/bin/hython")
    image.link("/opt/hfs20.5", "hfs20.5.445")
    image.link("/usr/local/bin/hython", "/opt/hfs20.5/bin/hython")
    assert summary(installs(image)) == [
        ("20.5", "20.5.445", "/opt/hfs20.5.445/bin/hython"),
        ("20.5", "20.5.522", "/opt/hfs20.5.522/bin/hython"),
    ]


def test_nukes_other_programs_and_editions_are_one_install(image):
    linux = "/usr/local/Nuke15.1v3/Nuke15.1"
    image.install(linux, "/usr/local/Nuke15.1v3/NukeCrashFeedback")
    image.link("/usr/bin/nuke", linux)
    assert summary(installs(image)) == [("15.1", "15.1v3", linux)]
    macos = "/Applications/Nuke14.0v5/Nuke14.0v5.app/Contents/MacOS/Nuke14.0"
    editions = ("NukeX14.0v5", "Nuke14.0v5 Non-commercial", "Nuke14.0v5 Indie")
    image.install(
        macos, *(f"/Applications/Nuke14.0v5/{it}.app/Contents/MacOS/{it}" for it in editions)
    )
    assert summary(installs(image, "darwin", PATH="")) == [("14.0", "14.0v5", macos)]


def test_variable_leads_to_the_program_under_it(image):
    image.install("/studio/RenderManProServer-26.3/bin/prman")
    (install,) = installs(image, RMANTREE="/studio/RenderManProServer-26.3")
    assert (install.location, install.version) == ("$RMANTREE", "26.3")
    assert install.program_dir == "/studio/RenderManProServer-26.3/bin"


@pytest.mark.parametrize("value", ["", "/gone/RenderManProServer-26.3"])
def test_variable_that_outlived_its_install_is_none(image, value):
    assert installs(image, RMANTREE=value, DELIGHT=value) == []


@pytest.mark.parametrize("link", ["/usr/bin/ffmpeg", "/usr/autodesk/maya2025/bin/maya"])
def test_dangling_link_is_no_install_and_is_named_as_the_reason(image, link):
    image.link(link, "/gone")
    found = image.scan(env=ENV)
    assert software_tags(found) == set()
    reasons = [tried.reason for result in found.software for tried in result.checks]
    assert f"{link} is a dangling link" in reasons


@pytest.mark.parametrize(
    ("system", "program", "version_folder"),
    [
        ("linux", "/opt/blender/blender", "/opt/blender"),
        ("linux", "/usr/bin/blender", "/usr/share/blender"),
        (
            "linux",
            "/var/lib/flatpak/exports/bin/org.blender.Blender",
            "/var/lib/flatpak/app/org.blender.Blender/current/active/files/blender",
        ),
        (
            "darwin",
            "/Applications/Blender.app/Contents/MacOS/Blender",
            "/Applications/Blender.app/Contents/Resources",
        ),
    ],
)
def test_blender_has_the_version_of_its_newest_folder(image, system, program, version_folder):
    image.install(program, *(f"{version_folder}/{name}" for name in ("4.9/a", "4.10/a", "5.0")))
    assert summary(installs(image, system)) == [("4.10", "4.10", program)]


@pytest.mark.parametrize(
    ("plist", "full_version"),
    [
        (plistlib.dumps({"CFBundleShortVersionString": "4.2.3"}), "4.2.3"),
        (plistlib.dumps({"CFBundleShortVersionString": "4.2.3"}, fmt=plistlib.FMT_BINARY), "4.2.3"),
        (b"<plist><dict>", "4.2"),
    ],
    ids=["xml", "binary", "damaged"],
)
def test_blender_bundle_gives_the_exact_version(image, plist, full_version):
    contents = "/Applications/Blender.app/Contents"
    image.install(f"{contents}/MacOS/Blender", f"{contents}/Resources/4.2/a")
    image.place(f"{contents}/Info.plist").write_bytes(plist)
    assert summary(installs(image, "darwin")) == [
        ("4.2", full_version, f"{contents}/MacOS/Blender")
    ]


def package(name, version, status="install ok installed"):
    return f"Package: {name}\nStatus: {status}\nVersion: {version}\nDescription: a\n b\n\n"


def test_package_database_speaks_only_for_installed_packages_in_usr_bin(image):
    image.install("/usr/bin/blender", "/usr/bin/ffmpeg", "/own/blender")
    packages = [
        package("blender-data", "9.9"),
        package("blender", "2.83.5", "deinstall ok config-files"),
        package("blender", "3.4.1+dfsg-2+b1"),
        package("ffmpeg", "7:5.1.9-0+deb12u1"),
    ]
    image.write({"/var/lib/dpkg/status": "".join(packages)})
    assert summary(installs(image)) == [
        ("3.4", "3.4.1", "/usr/bin/blender"),
        ("5.1", "5.1.9", "/usr/bin/ffmpeg"),
    ]
    assert summary(installs(image, PATH="/own")) == [("", "", "/own/blender")]


def test_snap_is_one_install_with_its_own_version(image):
    image.install("/usr/bin/snap", "/snap/blender/5000/blender", "/snap/blender/5000/4.2/a")
    image.link("/snap/blender/current", "5000")
    image.link("/snap/bin/blender", "/usr/bin/snap")
    image.write({"/var/lib/dpkg/status": package("blender", "3.4.1")})
    assert summary(installs(image)) == [("4.2", "4.2", "/snap/bin/blender")]


@pytest.mark.parametrize(
    ("system", "steam", "library", "program"),
    [
        ("linux", "/home/me/.local/share/Steam", "/games/a b", "blender"),
        ("windows", "/Program Files (x86)/Steam", r"C:\\games\\a b", "blender.exe"),
    ],
)
def test_blender_is_found_in_a_second_steam_library(image, system, steam, library, program):
    index = f'"libraryfolders"\n{{\n\t"1"\n\t{{\n\t\t"path"\t\t"{library}"\n\t\t"7"\t"8"\n}}}}'
    image.write({f"{steam}/steamapps/libraryfolders.vdf": index})
    folder = "/games/a b/steamapps/common/Blender"
    image.install(f"{folder}/{program}", f"{folder}/4.3/a")
    assert software_tags(image.scan(system, ENV)) == {"blender", "blender-4.3"}


@pytest.mark.process
def test_real_blender_has_the_version_that_it_prints():
    path = require_program("blender")
    printed = subprocess.run([path, "--version"], capture_output=True, text=True, check=True).stdout
    (blender,) = (result for result in scan(RealHost()).software if result.tag == "blender")
    on_path = blender.checks[0].installs[0]
    assert on_path.program == path
    assert on_path.version
    assert f"Blender {on_path.full_version}" in printed
