import errno
import os

import pytest

from sqi.capabilities.image_host import ImageHost
from sqi.capabilities.real_host import RealHost
from sqi.documents import DocumentError
from tests.support.hosts.images import scan, software_tags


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


def only_result(found):
    (result,) = (result for result in found.software if result.tag == "tool")
    return result


@pytest.mark.parametrize(
    ("check", "program", "program_dir"),
    [
        ("path_glob: /t/bin/gui", "/t/bin/gui", "/t/bin"),
        ("path_glob: /t/bin/notes", "", "/t/bin"),
        ("path_glob: /t", "", "/t"),
        ("path_glob: /t, program: 'batch/run*'", "/t/batch/run2", "/t/batch"),
        ("path_glob: /t/bin/gui, program_dir: ../batch", "/t/bin/gui", "/t/batch"),
        ("path_glob: /t/bin/gui, program: gone", "", "/t/bin"),
        ("exe: gui", "/links/gui", "/links"),
        ("exe: gui, program: ../batch/run2", "/t/batch/run2", "/t/batch"),
        ("env: TOOL", "", ""),
        ("env: TOOL, program_dir: bin", "", "/t/bin"),
        ("env: TOOL, program_dir: gone", "", ""),
    ],
)
def test_program_and_its_folder(image, check, program, program_dir):
    image.install("/t/bin/gui", "/t/batch/run2")
    image.write({"/t/bin/notes": "", "/t/batch/run1": ""})
    image.link("/links/gui", "/t/bin/gui")
    env = {"TOOL": "/t", "PATH": "/links"}
    found = image.scan(env=env, detect=f"[{{tag: tool, checks: [{{{check}}}]}}]")
    (install,) = only_result(found).installs
    assert (install.program, install.program_dir) == (program, program_dir)


def test_detector_wide_program_folder_yields_to_a_checks_own(image):
    image.install("/a/bin/x", "/b/bin/x", "/b/own/x")
    checks = "[path_glob: /a, {path_glob: /b, program_dir: own}]"
    result = only_result(image.scan(detect=f"[{{tag: tool, program_dir: bin, checks: {checks}}}]"))
    assert [install.program_dir for install in result.installs] == ["/a/bin", "/b/own"]


def test_links_to_one_launcher_keep_the_versions_in_their_names(image):
    image.install("/launcher")
    image.link("/bin/tool1", "/launcher")
    image.link("/bin/tool2", "/launcher")
    detect = "[{tag: tool, checks: [path_glob: /bin/*], version: {from: 'tool(.)'}}]"
    programs = [install.program for install in only_result(image.scan(detect=detect)).installs]
    assert programs == ["/bin/tool1", "/bin/tool2"]


@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES, errno.ESTALE])
@pytest.mark.parametrize(
    "unreadable", ["/usr/bin/blender", "/var/lib/dpkg/status", "/usr/share/blender"]
)
def test_fault_on_path_or_in_a_version_source_is_a_failure(image, unreadable, code):
    class FailingDisk(ImageHost):
        def local_path(self, path):
            if os.path.normpath(path) == unreadable:
                raise OSError(code, os.strerror(code))
            return super().local_path(path)

    image.install("/usr/bin/blender")
    found = scan(FailingDisk(image.root, "linux", {"PATH": "/usr/bin"}))
    (blender,) = (result for result in found.software if result.tag == "blender")
    assert blender.checks[0].status == "failed"
    assert os.strerror(code) in blender.checks[0].reason


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("checks: [{exe: a, type: file}]", "type goes with path_glob only"),
        ("checks: [{path_glob: a, under: epic}]", "write one of: steam"),
        ("checks: [{exe: a, program: '[a'}]", "program '.a' is malformed"),
        ("checks: [registry: {folder: a}]", "registry names nothing"),
        ("checks: [registry: {key: a, file: b}]", "add 'folder'"),
        ("checks: [registry: {key: a, where: {b: '('}}]", "not a valid regex"),
        ("checks: [registry: 'a[*']", "malformed"),
        ("checks: [exe: a], version: {package: a}", "add 'from'"),
        ("checks: [exe: a], version: {from: (a), folders: a}", "must be a list"),
    ],
)
def test_malformed_option_is_refused_with_its_place(image, rest, message):
    with pytest.raises(DocumentError, match=f"test:1: detector 'tool'.*{message}"):
        image.scan(detect=f"[{{tag: tool, {rest}}}]")
