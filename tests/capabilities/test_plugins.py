import errno
import json
import shutil
import subprocess
import threading

import pytest

from sqi.capabilities import deadlines
from sqi.capabilities.detectors import PLUGIN_FORMATS
from sqi.capabilities.image_host import ImageHost
from sqi.capabilities.plugins import scanning, search
from sqi.capabilities.real_host import RealHost
from sqi.cli.worker.evidence import explain
from sqi.cli.worker.report import as_json
from sqi.documents import DocumentError
from sqi.integrations.blender.engines import engine_tag
from tests.support.hosts.images import scan, software_tags

HOME = {"HOME": "/home/a", "USERPROFILE": "C:\\Users\\a"}
ADDONS = "/home/a/.config/blender/4.2/scripts/addons"
EXTENSIONS = "/home/a/.config/blender/4.2/extensions/user_default"
MODULES = "/usr/autodesk/modules/maya"
PACKAGES = "/home/a/houdini20.5/packages"
BL_INFO = 'bl_info = {"name": "Tool", "version": (1, 2, 3)}\n'
MANIFEST = 'id = "kit"\nversion = "2.0.1"\ntype = "add-on"\n'
MTOA_HEADER = """#define MTOA_ARCH_VERSION_NUM 5
#define MTOA_MAJOR_VERSION_NUM 4
#define MTOA_MINOR_VERSION_NUM 2
#define MTOA_FIX_VERSION "1"
"""


def by_install(found):
    return {
        f"{it.application} {it.install.version}": {p.name: p.full_version for p in it.plugins}
        for it in found.plugins
        if it.plugins
    }


def warnings(found):
    """Without those on the hardware, which these images lack."""
    return [it for it in found.warnings if "plug-ins" in it]


def explained(found, topic):
    return "\n".join(explain(found, topic))


@pytest.fixture
def host(image):
    image.install(*(f"/usr/autodesk/maya{year}/bin/maya" for year in (2024, 2025)))
    image.install("/opt/blender-4.2/blender", "/opt/blender-3.6/blender")
    image.install("/opt/hfs20.5.445/bin/houdini", "/opt/hfs20.0.688/bin/houdini")
    return image


@pytest.mark.parametrize(
    ("system", "program", "own", "users"),
    [
        ("linux", "/opt/blender-4.2/blender", "/opt/blender-4.2", "/home/a/.config/blender"),
        (
            "darwin",
            "/Applications/Blender.app/Contents/MacOS/Blender",
            "/Applications/Blender.app/Contents/Resources",
            "/home/a/Library/Application Support/Blender",
        ),
        (
            "windows",
            "/Program Files/Blender Foundation/Blender 4.2/blender.exe",
            "/Program Files/Blender Foundation/Blender 4.2",
            "/Users/a/AppData/Roaming/Blender Foundation/Blender",
        ),
    ],
)
def test_blender_has_what_is_in_its_own_and_the_users_folders(image, system, program, own, users):
    image.install(program)
    image.write(
        {
            f"{own}/4.2/scripts/addons/studio.py": BL_INFO,
            f"{own}/4.2/scripts/addons/rigify/__init__.py": BL_INFO,
            f"{own}/4.2/scripts/addons_core/cycles/__init__.py": BL_INFO,
            f"{own}/4.2/extensions/system/site/blender_manifest.toml": 'id = "site"',
            f"{users}/4.2/scripts/addons/BlendLuxCore/__init__.py": BL_INFO,
            f"{users}/4.2/scripts/addons/library.py": "x = 1",
            f"{users}/4.2/extensions/blender_org/kit/blender_manifest.toml": MANIFEST,
            f"{users}/4.1/scripts/addons/of_another_version.py": BL_INFO,
        }
    )
    found = image.scan(system, HOME)
    plugins = {"studio": "1.2.3", "site": "", "luxcore": "1.2.3", "kit": "2.0.1"}
    assert by_install(found) == {"blender 4.2": plugins}
    assert found.tags["blender-luxcore-1.2"] == ("true", "builtin:blender")
    assert engine_tag("LUXCORE") in found.tags
    assert not warnings(found)


@pytest.mark.parametrize(
    ("system", "program", "shared", "users"),
    [
        ("linux", "/usr/autodesk/maya{}/bin/maya", MODULES, "/home/a/maya"),
        (
            "darwin",
            "/Applications/Autodesk/maya{}/Maya.app/Contents/bin/Render",
            "/Users/Shared/Autodesk/modules/maya",
            "/home/a/Library/Preferences/Autodesk/maya",
        ),
        (
            "windows",
            "/Program Files/Autodesk/Maya{}/bin/maya.exe",
            "/Program Files/Common Files/Autodesk Shared/Modules/Maya",
            "/Users/a/Documents/maya",
        ),
    ],
)
def test_maya_has_the_modules_for_its_version_and_system(image, system, program, shared, users):
    image.install(program.format(2024), program.format(2025))
    redshift = "".join(
        f"+ MAYAVERSION:2025 PLATFORM:{platform} redshift4maya {version} .\nscripts: common\n\n"
        for platform, version in (("linux", "3.1"), ("mac", "3.2"), ("win64", "3.3"))
    )
    own = program.format(2025).partition("/bin/")[0]
    image.write(
        {
            f"{shared}/2024/mtoa.mod": "+ mtoa any /Arnold files\nPATH +:= bin\n",
            "/Arnold files/include/mtoa/utils/Version.h": MTOA_HEADER,
            f"{own}/modules/VRayForMaya.module": "+ VRayForMaya2025rhel8 0.9 ..",
            f"{own}/modules/xgen.mod": "+ xgen 1.0 ..",
            f"{users}/modules/redshift4maya.mod": redshift,
            f"{users}/2025/modules/rfm.module": "+ RenderMan_for_Maya 26.3 .",
        }
    )
    version = {"linux": "3.1", "darwin": "3.2", "windows": "3.3"}[system]
    assert by_install(image.scan(system, HOME)) == {
        "maya 2024": {"mtoa": "5.4.2.1"},
        "maya 2025": {"vray": "", "redshift": version, "renderman": "26.3"},
    }


@pytest.mark.parametrize(
    ("system", "program", "users"),
    [
        ("linux", "/opt/hfs20.5.445/bin/houdini", PACKAGES),
        (
            "darwin",
            "/Applications/Houdini/Houdini20.5.445/Frameworks/Houdini.framework"
            "/Versions/Current/Resources/bin/hython",
            "/home/a/Library/Preferences/houdini/20.5/packages",
        ),
        (
            "windows",
            "/Program Files/Side Effects Software/Houdini 20.5.445/bin/houdini.exe",
            "/Users/a/Documents/houdini20.5/packages",
        ),
    ],
)
def test_houdini_has_its_packages_and_those_they_point_at(image, system, program, users):
    image.install(program)
    own = program.partition("/bin/")[0] + "/packages"
    image.write(
        {
            f"{own}/kinefx.json": "{}",
            f"{own}/qlib-0.2.204.json": "{}",
            f"{users}/htoa.json": '{"hpath": "/htoa/htoa-6.3.4.1_r1a_houdini-20.5.445"}',
            f"{users}/site.json": '{"package_path": "/site"}',
            f"{users}/notes.txt": "{}",
            "/site/SideFXLabs20.5.json": '{"version": "20.5.10"}',
            "/site/loop.json": '{"package_path": ["/site/.", "$UNSET"]}',
        }
    )
    found = image.scan(system, {"USERPROFILE": "C:\\Users\\a"} if system == "windows" else HOME)
    plugins = {"qlib": "0.2.204", "htoa": "6.3.4.1", "sidefxlabs": "20.5.10"}
    assert by_install(found) == {"houdini 20.5": plugins}


@pytest.mark.parametrize(
    ("enable", "versions"),
    [
        (False, []),
        ("false", []),
        ("houdini_version >= '20.5'", ["20.5"]),
        ("houdini_version > '20.0.600' and houdini_version < '20.5.445'", ["20.0"]),
        ("(houdini_os == 'windows' or $SHOW == 'a') and houdini_version == '20.0'", ["20.0"]),
        ("houdini_os != 'linux'", []),
        ({"houdini_version < '20.5'": False}, ["20.5"]),
        ("houdini_python == 'python3.11' and ((", ["20.0", "20.5"]),
    ],
)
def test_package_counts_where_it_is_enabled(host, enable, versions):
    host.write({"/site/tool.json": json.dumps({"enable": enable})})
    found = host.scan(env={"HOUDINI_PACKAGE_DIR": "/site", "SHOW": "a"})
    assert sorted(by_install(found)) == [f"houdini {version}" for version in versions]


def test_variables_move_and_add_folders(host):
    host.write(
        {
            f"{ADDONS}/unseen.py": BL_INFO,
            "/scripts/addons/tool.py": BL_INFO,
            "/first/yeti.mod": "+ yeti 4.0 ${TOOLS}\n+ yeti 4.10 $SET_BY_MAYA_ENV",
            "/second/yeti.mod": "+ yeti 5.0 .\n+ mtoa 5.3.5 /usr/autodesk/arnold/maya2024",
            "/usr/autodesk/arnold/maya2024/bin/kick": "",
            "/prefs/20.0/packages/tool.json": "{}",
        }
    )
    variables = {
        "BLENDER_USER_SCRIPTS": "/scripts",
        "MAYA_MODULE_PATH": "/first:relative:/second",
        "TOOLS": "/first",
        "HOUDINI_USER_PREF_DIR": "/prefs/__HVER__",
    }
    assert by_install(host.scan(env=HOME | variables)) == {
        "blender 3.6": {"tool": "1.2.3"},
        "blender 4.2": {"tool": "1.2.3"},
        "houdini 20.0": {"tool": ""},
        "maya 2024": {"yeti": "4.10", "mtoa": "5.3.5"},
        "maya 2025": {"yeti": "4.10"},
    }


@pytest.mark.parametrize(
    ("path", "text", "reason"),
    [
        (f"{MODULES}/a.mod", "+ MAYAVERSION:2023 a 1 .", "it is for version 2023"),
        (f"{MODULES}/a.mod", "+ PLATFORM:win64 a 1 .", "it is for win64"),
        (f"{MODULES}/a.mod", "- a 1 .", "it is turned off"),
        (f"{MODULES}/a.mod", "+ a 1 /removed", "it is left over: /removed is gone"),
        (f"{MODULES}/a.mod", "+ MAYAVERSION:2025 a", "no line such as"),
        (f"{MODULES}/a.mod", "+ 工具 1 .", "no letter or digit"),
        (f"{ADDONS}/a.py", "bl_info = {'version': (1,", "never closed"),
        (f"{PACKAGES}/a.json", "{,", "not valid JSON"),
        (f"{PACKAGES}/a.json", "[]", "not a JSON object"),
        (f"{EXTENSIONS}/a/blender_manifest.toml", "id = ", "not valid TOML"),
        (
            f"{EXTENSIONS}/a/blender_manifest.toml",
            'blender_version_min = "4.3.0"',
            "4.3.0 or later",
        ),
        (f"{EXTENSIONS}/a/blender_manifest.toml", 'blender_version_max = "4.2.0"', "before 4.2.0"),
        (f"{EXTENSIONS}/a/blender_manifest.toml", 'platforms = ["windows-x64"]', "other systems"),
    ],
)
def test_what_would_not_load_gets_no_tag_and_explain_says_why(host, path, text, reason):
    host.place(path).write_bytes(text.encode())
    found = host.scan(env=HOME)
    assert (by_install(found), warnings(found)) == ({}, [])
    assert any(path in line and reason in line for line in explain(found, ""))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks_and_windows_line_ends_are_read(host, encoding):
    files = {
        f"{ADDONS}/tool.py": BL_INFO,
        f"{EXTENSIONS}/kit/blender_manifest.toml": MANIFEST,
        f"{MODULES}/2025/a.mod": "+ a 1.0 .\n",
        f"{PACKAGES}/b.json": '{\n"version": 1.10}\n',
    }
    for path, text in files.items():
        host.place(path).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert by_install(host.scan(env=HOME)) == {
        "blender 4.2": {"tool": "1.2.3", "kit": "2.0.1"},
        "houdini 20.5": {"b": "1.10"},
        "maya 2025": {"a": "1.0"},
    }


@pytest.mark.parametrize(
    "junk",
    [b"", bytes(range(256)) * 9, b"[" * 10**5, b"a = " + b"[" * 10**5, b" " * 10**6, b"+ " * 10**6],
    ids=["empty", "binary", "deep-json", "deep-toml", "spaces", "huge"],
)
def test_junk_hides_no_other_plugin(host, junk):
    manifest = f"{EXTENSIONS}/a/blender_manifest.toml"
    for path in (f"{ADDONS}/a.py", manifest, f"{MODULES}/a.mod", f"{PACKAGES}/a.json"):
        host.place(path).write_bytes(junk)
    host.place(f"{ADDONS}/b.py").write_bytes(BL_INFO.encode() + junk)
    host.place(f"{MODULES}/folder.mod").mkdir()
    host.link(f"{MODULES}/loop.mod", "loop.mod")
    host.write({f"{MODULES}/b.mod": "+ b 1 .", f"{PACKAGES}/b.json": "{}"})
    found = host.scan(env=HOME)
    assert {"blender-b-1.2", "maya-b-1", "houdini-b"} <= software_tags(found)
    assert not warnings(found)


def test_addon_is_read_and_not_run(host, tmp_path):
    source = f"""open({str(tmp_path / "ran")!r}, "w")
bl_info = {{
    "description": "a }} and a # inside",  # "version": (9, 9), isn't it
    "more": {{"version": (8, 8)}},
    'version' : [3, 10,
                 2],
    "name": translate("x"),
}}
this is not Python
"""
    host.write({f"{ADDONS}/My Tool-2.py": source, f"{ADDONS}/3d.py": "bl_info = {}"})
    tags = software_tags(host.scan(env=HOME))
    assert {"blender-my_tool_2-3.10", "blender-3d_plugin"} <= tags
    assert not (tmp_path / "ran").exists()


def test_engine_in_an_addons_source_has_the_tag_that_a_scene_asks_for(host):
    engine = """
class Base(bpy.types.RenderEngine):
    pass
class Panel(bpy.types.Panel):
    bl_idname = "NOT_AN_ENGINE"
class Engine(Mixin, bpy.types.RenderEngine):
    bl_idname = '{}'
"""
    host.write(
        {
            f"{ADDONS}/toy.py": BL_INFO + engine.format("TOY"),
            f"{EXTENSIONS}/kit/blender_manifest.toml": MANIFEST,
            f"{EXTENSIONS}/kit/render/core.py": engine.format("Studio.Path"),
        }
    )
    engines = {tag for tag in software_tags(host.scan(env=HOME)) if "engine" in tag}
    assert engines == {engine_tag("TOY"), engine_tag("Studio.Path")}
    assert engine_tag("LUXCORE") == "blender-luxcore"
    assert engine_tag("CYCLES") is engine_tag("BLENDER_EEVEE_NEXT") is None


def test_engine_is_found_by_a_constant_and_in_any_module_of_a_render_addon(host):
    engine = "ID_2 = 'OTHER'\nID = '{}'\nclass Engine(RenderEngine):\n    bl_idname = ID\n"
    host.write(
        {
            f"{ADDONS}/toy.py": BL_INFO + engine.format("TOY"),
            f"{ADDONS}/imported.py": BL_INFO + "class Engine(RenderEngine):\n    bl_idname = ID\n",
            f"{ADDONS}/toon/__init__.py": 'bl_info = {"name": "Toon", "category": "Render"}',
            f"{ADDONS}/toon/core.py": engine.format("TOON"),
            f"{ADDONS}/tool/__init__.py": BL_INFO,
            f"{ADDONS}/tool/core.py": engine.format("UNREAD"),
            f"{EXTENSIONS}/kit/blender_manifest.toml": MANIFEST + 'tags = ["Render"]',
            f"{EXTENSIONS}/kit/core.py": engine.format("KIT"),
        }
    )
    engines = {tag for tag in software_tags(host.scan(env=HOME)) if "engine" in tag}
    assert engines == {engine_tag(it) for it in ("TOY", "TOON", "KIT")}


@pytest.mark.skipif(not shutil.which("blender"), reason="needs Blender")
@pytest.mark.process
@pytest.mark.slow
def test_real_blender_finds_the_same_addon_and_its_own_give_no_tags(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.delenv("BLENDER_USER_SCRIPTS", raising=False)
    script = (
        "import bpy, pathlib; folder = bpy.utils.user_resource('SCRIPTS', path='addons', "
        f"create=True); pathlib.Path(folder, 'tool.py').write_text({BL_INFO!r})"
    )
    subprocess.run(["blender", "-b", "--python-expr", script], check=True, capture_output=True)
    found = scan(RealHost())
    names = {it.name for held in found.plugins for it in held.plugins if "blender" in it.location}
    assert names == {"tool"}


def test_json_and_explain_give_the_install_and_the_file(host):
    host.write({f"{MODULES}/2024/mtoa.mod": "+ mtoa 5.4.2 ."})
    found = host.scan()
    installs = json.loads(as_json(found, explain=None))["installs"]["maya"]
    file = f"{MODULES}/2024/mtoa.mod"
    mtoa = {"name": "mtoa", "version": "5.4", "full_version": "5.4.2", "location": file}
    assert {it["version"]: it["plugins"] for it in installs} == {"2024": [mtoa], "2025": []}
    text = explained(found, "maya-mtoa")
    assert "maya 2024 (/usr/autodesk/maya2024/bin/maya): maya-mtoa, maya-mtoa-5.4" in text
    assert f"mtoa in {file} (version 5.4.2)" in text
    assert f"{MODULES}/2025: no such folder" in text


def test_custom_detectors_add_installs_folders_and_applications(image):
    image.install("/studio/maya2026/bin/maya", "/studio/comp-3/comp", "/studio/comp-4/comp")
    image.write(
        {
            f"{MODULES}/2026/mtoa.mod": "+ mtoa 5.5 .",
            "/studio/modules/2026/y.mod": "+ pgYetiMaya 5.1.1 .",
            "/studio/comp-4/plugins/Neat-5.6.ofx.bundle/x": "",
            "/studio/comp-4/plugins/readme.txt": "",
        }
    )
    detect = """
- {tag: maya, checks: [path_glob: /studio/maya*/bin/maya], version: {from: 'maya([0-9]+)'}}
- tag: Maya
  plugins:
    search: [{format: maya-module, folders: ['/studio/modules/{version}']}]
    known: [{name: yeti, matches: '^pgYeti'}]
- tag: comp
  checks: [path_glob: /studio/comp-*/comp]
  version: {from: 'comp-([0-9]+)'}
  plugins: {search: [{format: file-name, folders: [plugins], files: '*.ofx*'}]}
"""
    found = image.scan(detect=detect)
    assert by_install(found) == {
        "maya 2026": {"mtoa": "5.5", "yeti": "5.1.1"},
        "comp 4": {"neat": "5.6"},
    }
    assert found.tags["maya-yeti"].source == "custom"
    assert "mtoa" not in by_install(image.scan(detect=detect, disable=["maya"]))["maya 2026"]
    (warning,) = warnings(image.scan(detect="[{tag: mya, plugins: {known: [name: a]}}]"))
    assert "no install for its plug-ins" in warning
    assert set(search.READERS) == set(PLUGIN_FORMATS)


@pytest.mark.parametrize(
    ("plugins", "words"),
    [
        ("search: [folders: [/a]]", "has no format; write one of blender-addon"),
        ("search: [{format: maya-modules, folders: [/a]}]", "maya-module"),
        ("search: [format: file-name]", "has no folders"),
        ("search: [{format: file-name, folders: ['/a/{ver}']}]", "{ver} is not known"),
        ("search: [{format: file-name, folders: ['/a/[']}]", "is malformed"),
        ("search: [{format: file-name, folders: [[]]}]", "names nothing"),
        ("known: [name: a-b]", "letters, digits or underscores"),
        ("known: [{name: a, version_file: v.h}]", "add 'version_from'"),
        ("known: [{name: a, built_for: maya}]", "has no group"),
    ],
)
def test_malformed_plugins_section_is_refused_with_the_fix(image, plugins, words):
    with pytest.raises(DocumentError, match="detector 'a', plugins") as raised:
        image.scan(detect=f"[{{tag: a, checks: [exe: a], plugins: {{{plugins}}}}}]")
    assert words in str(raised.value)


def test_limits_warn_and_keep_the_known_plugins(host, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_PLUGINS", 3)
    monkeypatch.setattr(search, "MAX_FOLDER_ENTRIES", 5)
    host.write({f"{ADDONS}/a{n}.py": BL_INFO for n in range(6)})
    host.write({f"{MODULES}/2025/m.mod": "+ mtoa 5.4 ."})
    found = host.scan(env=HOME)
    assert by_install(found) == {
        "blender 4.2": {"a0": "1.2.3", "a1": "1.2.3"},
        "maya 2025": {"mtoa": "5.4"},
    }
    assert "first 5 of the 6 entries" in warnings(found)[0]
    assert "6 plug-ins in all, and only 3 get tags" in warnings(found)[1]


@pytest.mark.parametrize("locked", [f"{MODULES}/2025", f"{MODULES}/2025/mtoa.mod", "/arnold"])
def test_unreadable_place_keeps_its_plugin_and_hides_no_other_change(host, locked):
    class Locked(ImageHost):
        def local_path(self, path):
            if path.startswith(locked):
                raise OSError(errno.EACCES, "Permission denied")
            return super().local_path(path)

    host.write({f"{MODULES}/2025/mtoa.mod": "+ mtoa any /arnold"})
    host.write({"/arnold/include/mtoa/utils/Version.h": MTOA_HEADER})
    host.write({f"{MODULES}/{name}.mod": f"+ {name} 1 ." for name in ("removed", "off")})
    before = host.scan()
    host.place(f"{MODULES}/removed.mod").unlink()
    host.write({f"{MODULES}/off.mod": "- off 1 ."})
    found = scan(Locked(host.root, "linux", {}), earlier=before)
    assert by_install(found) == {"maya 2025": {"mtoa": "5.4.2.1"}}
    assert "Permission denied" in warnings(found)[0]


def test_hung_share_costs_only_its_own_plugins(host, monkeypatch):
    back = threading.Event()

    class Hanging(ImageHost):
        def local_path(self, path):
            if path.startswith("/share"):
                back.wait()
            return super().local_path(path)

    monkeypatch.setattr(deadlines, "CHECK_DEADLINE_S", 0.5)
    host.write({f"{MODULES}/2025/mtoa.mod": "+ mtoa 5.4 ."})
    try:
        found = scan(Hanging(host.root, "linux", {"MAYA_MODULE_PATH": "/share/modules"}))
    finally:
        back.set()
    assert "maya-mtoa-5.4" in found.tags
    assert any("plug-ins" in it and "/share/modules" in it for it in warnings(found))
