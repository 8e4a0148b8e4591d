"""Reading a scene with the real Blender: here, on a worker, and through path mapping rules."""

import gzip
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import zstandard

from sqi.errors import InputError
from sqi.integrations.blender import inside
from sqi.integrations.blender.reading import NewerFileError, read_scene
from sqi.integrations.blender.report import FileUse, parse_report
from tests.support.newer_blenders import newer_blender
from tests.support.preset_rig import AWKWARD, run_preset
from tests.support.programs import PROJECT_DIR, require_program

pytestmark = pytest.mark.process

INSIDE = Path(inside.__file__).parent

SHOT = """
scene.frame_start, scene.frame_end, scene.frame_step = 3, 9, 2
scene.render.fps, scene.render.fps_base = 24, 1.001
scene.render.resolution_percentage, scene.render.filepath = 50, "//out/f_##"
scene.cycles.device = "GPU"
kit.sequence([1, 2, 3], lost=3)
os.remove(kit.full("kept/s.0003.png"))
scene.view_layers.new("Off").use = False
other = scene.copy()
other.name, other.use_fake_user = "Other", True
kit.script(f"open({kit.full('ran')!r}, 'w')")
kit.drive(f"open({kit.full('ran')!r}, 'w').fileno()")
"""


def run_in(blender, code, *before):
    start = f"import bpy, os, sys\nsys.dont_write_bytecode = True\nsys.path += [{str(INSIDE)!r}]\n"
    options = ["-b", "-Y", *before, "--python-exit-code", "1", "--python-expr", start + code]
    return subprocess.run([blender, *options], check=True, stdout=subprocess.PIPE, text=True).stdout


def make(blender, path, code=""):
    run_in(
        blender,
        f"sys.path.append({str(PROJECT_DIR / 'tests' / 'support')!r}); import scene_kit as kit\n"
        "scene = bpy.context.scene; scene.render.engine = 'CYCLES'\n"
        f"bpy.ops.wm.save_as_mainfile(filepath={str(path)!r})\n{code}\nbpy.ops.wm.save_mainfile()",
        "--factory-startup",
    )
    return path


@pytest.fixture(scope="module")
def shot(blender, tmp_path_factory):
    return make(blender, tmp_path_factory.mktemp("shot") / f"{AWKWARD}.blend", SHOT)


def kinds(report):
    return [problem.kind for problem in report.problems]


def test_a_report_has_what_the_scene_says_and_none_of_its_scripts_ran(blender, shot):
    report = read_scene(blender, shot, {})
    assert (report.path, report.scene, report.scenes) == (str(shot), "Scene", ["Other", "Scene"])
    assert (report.frame_start, report.frame_end, report.frame_step) == (3, 9, 2)
    assert report.fps == pytest.approx(23.976, abs=0.001)
    assert (report.output_path, report.file_format, report.is_movie) == ("//out/f_##", "PNG", False)
    assert (report.camera, report.cameras) == ("Camera", ["Camera"])
    assert report.view_layers == ["ViewLayer"]
    assert (report.engine, report.engine_addon, report.device) == ("CYCLES", "", "GPU")
    assert (report.resolution_x, report.resolution_y) == (960, 540)
    assert report.saved_version == report.read_by_version
    assert report.fingerprint.startswith(f"{shot.stat().st_size}-")
    user = "the image 's.0001.png' in the material 'Material' in the object 'Cube'"
    assert report.reads == [FileUse(str(shot.parent / "kept/s.0003.png"), user, False)]
    assert [it.path for it in report.writes] == [str(shot.parent / "out/f_03.png")]
    assert kinds(report) == ["missing-file", "script-skipped"]
    assert not (shot.parent / "ran").exists()
    assert not (shot.parent / "out").exists()


@pytest.mark.slow
def test_the_parameters_change_what_is_checked(blender, shot):
    values = {"Scene": "Other", "ViewLayer": "Off", "Frames": "1 2", "AllowScripts": "true"}
    report = read_scene(blender, shot, values | {"OutputPath": shot / "f_#"})
    assert (report.scene, report.view_layers) == ("Other", ["Off"])
    assert kinds(report) == ["unwritable-output"]
    assert report.output_path == "//out/f_##"
    assert not (shot.parent / "ran").exists()
    with pytest.raises(InputError, match=r"no camera named '--help'\. Choose from 'Camera'"):
        read_scene(blender, shot, {"Camera": "--help"})


@pytest.mark.slow
def test_reading_applies_the_overrides_as_a_task_will(blender, shot):
    report = read_scene(blender, shot, {"OutputPath": "//f.%03d.exr", "Resolution": "64x48"})
    assert [it.path for it in report.writes] == [str(shot.parent / "f.003.exr")]
    assert (report.file_format, report.resolution_x) == ("OPEN_EXR", 64)
    read_scene(blender, shot, {"OutputPath": "//f.mp4", "Format": "ffmpeg"})
    with pytest.raises(InputError, match="sides go from 4"):
        read_scene(blender, shot, {"Resolution": "2x2"})


@pytest.mark.slow
@pytest.mark.own_server
def test_a_worker_reads_the_same_report(farm, tmp_path):
    blender = require_program("blender")
    path = make(blender, tmp_path / f"{AWKWARD}.blend", SHOT)
    farm.start_worker()
    (task,) = run_preset(farm, "blender-read-scene", SceneFile=path, Scene="Other", Frames="1-2")
    report = parse_report(farm.log(task["id"]))
    assert report == read_scene(blender, path, {"Scene": "Other", "Frames": "1-2"})
    assert (report.scene, kinds(report)) == ("Other", ["script-skipped"])


@pytest.mark.slow
def test_a_report_of_many_files_is_bounded_and_fits_a_log_line(tmp_path):
    blender = require_program("blender")
    code = """
for index in range(600):
    picture = bpy.data.images.new(str(index), 1, 1)
    picture.source, picture.filepath = "FILE", f"//{index}.png"
    look = kit.material()
    kit.texture(look, picture)
    kit.box(scene.collection, look=look)
"""
    path = make(blender, tmp_path / "many.blend", code)
    report = read_scene(blender, path, {})
    assert (len(report.reads), len(report.problems)) == (600, 51)
    assert report.problems[-1].message.startswith("550 more")
    command = [blender, "-b", path, "--python", INSIDE / "read_scene.py", "--"]
    log = subprocess.check_output([*command, '{"PathMapping": ""}'], text=True)
    assert max(map(len, log.splitlines())) <= 60000
    assert parse_report(log).problems == report.problems


@pytest.mark.slow
def test_a_newer_file_names_both_versions(tmp_path):
    path = make(newer_blender("5.0"), tmp_path / "new.blend")
    report = read_scene(newer_blender("4.5"), path, {})
    assert kinds(report) == ["newer-file"]
    assert "saved by Blender 5.0, and Blender 4.5" in report.problems[0].message


@pytest.mark.parametrize(
    "pack",
    [
        zstandard.compress,
        *(pytest.param(it, marks=pytest.mark.slow) for it in (gzip.compress, bytes)),
    ],
)
def test_a_file_too_new_to_open_gives_its_version(tmp_path, pack):
    path = tmp_path / "future.blend"
    path.write_bytes(pack(b"BLENDER17-01v1203" + bytes(99)))
    with pytest.raises(NewerFileError, match=r"saved by Blender 12\.3") as caught:
        read_scene(require_program("blender"), path, {})
    assert caught.value.saved_version == "12.3"


@pytest.mark.slow
def test_a_truncated_file_is_refused(blender, shot, tmp_path):
    path = tmp_path / "cut.blend"
    path.write_bytes(shot.read_bytes()[:20000])
    with pytest.raises(InputError, match="open") as caught:
        read_scene(blender, path, {})
    assert not isinstance(caught.value, NewerFileError)


@pytest.mark.parametrize("content", [b"", b"text", b"\x1f\x8bcut", b"\x28\xb5\x2f\xfd" + b"x" * 30])
def test_what_is_no_scene_is_refused_without_starting_blender(tmp_path, content):
    (tmp_path / "a.blend").write_bytes(content)
    with pytest.raises(InputError, match="is not a Blender file"):
        read_scene("no-such-program", tmp_path / "a.blend", {})


def test_a_missing_scene_a_folder_and_a_missing_program_are_named(tmp_path):
    path = tmp_path / "a.blend"
    with pytest.raises(InputError, match="cannot read the scene"):
        read_scene("no-such-program", path, {})
    with pytest.raises(InputError, match="is not a file"):
        read_scene("no-such-program", tmp_path, {})
    path.write_bytes(b"BLENDER-v304")
    with pytest.raises(InputError, match="cannot start no-such-program"):
        read_scene("no-such-program", path, {})


@pytest.mark.parametrize("log", ["Blender quit", "sqi_scene: {", 'sqi_scene: {"path": 1}'])
def test_a_log_without_a_whole_report_is_refused(log):
    with pytest.raises(InputError, match="report of the scene"):
        parse_report(log)


MAPPED = r"""
def foreign(path):
    return "Z:\\Proj\\" + path.replace("/", "\\")

look = kit.material()
kit.texture(look, kit.image("proj/inner.png")).image.filepath = foreign("inner.png")
it = kit.box(look=kit.library(look, "proj/inner.blend"))
bpy.data.libraries["inner.blend"].filepath = foreign("inner.blend")
scene.collection.objects.link(kit.library(it, "proj/outer.blend"))
bpy.data.libraries["outer.blend"].filepath = foreign("outer.blend")
kit.texture(picture=kit.image("proj/tex/a.png")).image.filepath = foreign("tex/a.png")
kit.displace().texture.image.filepath = "/mnt/old/tex/a.png"
kit.mesh_cache().filepath = "\\\\nas\\show\\m.mdd"
os.rename(kit.full("gone/m.mdd"), kit.full("proj/m.mdd"))
kit.volume("/mnt/older/v.vdb")
scene.render.filepath = foreign("out/f_#")
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="the paths are foreign only outside Windows")
def test_path_mapping_reaches_textures_caches_outputs_and_libraries_of_libraries(blender, tmp_path):
    path = make(blender, tmp_path / "shot.blend", MAPPED)
    project = shutil.move(tmp_path / "proj", tmp_path / "mounted")
    sources = [("WINDOWS", "z:\\proj"), ("WINDOWS", "\\\\nas\\show\\"), ("POSIX", "/mnt/old")]
    rules = [
        {"source_path_format": form, "source_path": source, "destination_path": str(project)}
        for form, source in sources
    ]
    (tmp_path / "rules.json").write_text(json.dumps({"path_mapping_rules": rules}))
    report = read_scene(blender, path, {"PathMapping": tmp_path / "rules.json"})
    found = {os.path.relpath(it.path, project) for it in report.reads if it.exists}
    assert found == {"outer.blend", "inner.blend", "inner.png", "tex/a.png", "m.mdd"}
    # A rule matches whole parts of a path only.
    assert [it.message.split()[0] for it in report.problems] == ["/mnt/older/v.vdb"]
    assert [it.path for it in report.writes] == [f"{project}/out/f_1.png"]


IMPORTED = r"""
kit.write("mounted/m.obj", "v 0 0 0\nv 3 0 0\nv 0 3 3\nf 1 2 3\n")
modifier, tree, start, end = kit.geometry_nodes()
socket = tree.interface.new_socket("File", socket_type="NodeSocketString")
node = kit.add(tree, "GeometryNodeImportOBJ", end.inputs[0])
tree.links.new(start.outputs["File"], node.inputs[0])
modifier[socket.identifier] = "Z:\\proj\\m.obj"
"""


@pytest.mark.slow
def test_path_mapping_reaches_the_input_of_a_geometry_nodes_modifier(tmp_path):
    blender = newer_blender("5.0")
    path = make(blender, tmp_path / "shot.blend", IMPORTED)
    rule = {"source_path_format": "WINDOWS", "source_path": "Z:\\proj"}
    rules = [rule | {"destination_path": str(tmp_path / "mounted")}]
    (tmp_path / "rules.json").write_text(json.dumps({"path_mapping_rules": rules}))
    report = read_scene(blender, path, {"PathMapping": tmp_path / "rules.json"})
    assert [(it.path, it.exists) for it in report.reads] == [(f"{tmp_path}/mounted/m.obj", True)]
