"""Files that travel between Windows and Linux, in both directions."""

import json

import msgspec
import pytest
from msgspec.structs import replace

from sqi.integrations.scenes import read_scene
from tests.support.far_worker import start_far_worker
from tests.support.farm import job_template
from tests.support.programs import require_program
from tests.support.scattered import Scattered
from tests.support.uploads import (
    COPY,
    IN_AND_OUT,
    PRELUDE,
    Desk,
    file_step,
    noise,
    read_files,
    write_files,
)
from tests.support.wine import PYTHON, portable_step, windows_path

pytestmark = pytest.mark.slow

FILES = {"a.txt": b"a\r\n\x1a\n", "empty": b"", "é ü/deep/b.bin": noise(3_000_000)}

# `sqi`, with the report of a Linux Blender in place of one from a Windows Blender.
SQI = """
import os, sys
from sqi.cli.user.main import main
from sqi.client import local_scenes
from sqi.integrations.blender.report import parse_report

for name in ("SQI_SERVER_URL", "SQI_SERVER_PIN", "SQI_TOKEN"):
    os.environ[name] = sys.argv.pop(1)
local_scenes.newest_program = lambda application: application
local_scenes.scenes.read_scene = lambda *_: parse_report(open("C:/report", "rb").read().decode())
main()
"""


@pytest.fixture
def farm(idle_farm):
    idle_farm.start_server("--tls")
    return idle_farm


def windows_sqi(wine, farm, *arguments):
    pin = (farm.server_dir / "local-pin").read_text().strip()
    wine.add_file("C:\\tools\\run_sqi.py", SQI)
    login = (farm.url, pin, farm.admin_token)
    result = wine.run(PYTHON, "C:\\tools\\run_sqi.py", *login, *arguments, "--json")
    assert "cannot map" not in result.stderr
    return json.loads(result.stdout)


def test_a_windows_client_uploads_to_a_linux_worker_and_downloads(farm, wine):
    write_files(wine.drive_c / "Shot 1/in", FILES)
    start_far_worker(farm, [wine.prefix])
    file = farm.write_template(job_template(file_step(COPY), parameterDefinitions=IN_AND_OUT))
    values = ["-pIn=Shot 1/in", "-pOut=c:\\shot 1\\out"]
    job = windows_sqi(wine, farm, "submit", windows_path(file), "--upload", "--wait", *values)
    out = wine.drive_c / "Shot 1/out"
    assert read_files(out) == FILES

    (out / "empty").unlink()
    (out / "a.txt").write_bytes(b"retouched")
    again = windows_sqi(wine, farm, "download", job["id"])
    assert sorted(it["path"][-5:] for it in again if it["is_new"]) == ["a.txt", "empty"]
    assert read_files(out) == FILES | {"a.txt.changed": b"retouched"}


def test_a_scene_with_windows_paths_renders_on_linux_as_it_does_at_home(farm, wine):
    desk = Scattered(require_program("blender"), wine.drive_c / "Artist")
    (server := wine.prefix / "dosdevices/unc/nas").mkdir(parents=True)
    (server / "stock").symlink_to(desk.root / "stock")
    places = {"/stock": "\\\\nas\\stock", "/sets": "c:\\artist\\SETS", "": "C:\\Artist"}
    report = replace(read_scene(desk.blender, desk.scene, {}), fingerprint="")
    text = msgspec.json.encode(report).decode()
    for folder, path in places.items():
        text = text.replace(f"{desk.root}{folder}", path.replace("\\", "/"))
    wine.add_file("C:\\report", "sqi_scene: " + text.replace("/", "\\\\"))
    desk.move_to_windows(places)
    assert rb"c:\artist\SETS\set.blend" in desk.scene.read_bytes()
    assert rb"\\nas\stock\wood@2x.png" in desk.scene.read_bytes()

    start_far_worker(farm, [wine.prefix])
    scene = "C:\\Artist\\film\\shots\\shot.blend"
    job = windows_sqi(wine, farm, "submit", scene, "--upload", "--wait", "--max-attempts=1")
    assert desk.take_frames() == desk.local_render
    assert job["warnings"] == []


def test_a_windows_worker_runs_a_job_from_linux(idle_farm, wine):
    idle_farm.start_server()
    wine.start_worker(idle_farm)
    desk = Desk(idle_farm, FILES)
    code = f"""{PRELUDE}
assert source.drive == 'C:', source
shutil.copytree(source, out / '{{{{Task.Param.Frame}}}}')
(source / 'a.txt').write_text('spoiled')
"""
    desk.render(portable_step(code, frames="1-2"), flags=["--tasks-per-worker=1"])
    assert read_files(desk.out / "1") == read_files(desk.out / "2") == FILES
