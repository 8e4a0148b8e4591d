"""Blender scenes on a worker that can see nothing of the artist's, and reaches the farm by TLS."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from sqi.client.files.gathering import Gathering
from sqi.client.files.references import find_references
from sqi.client.template import Template
from sqi.integrations.presets import read_preset
from sqi.integrations.scenes import PRESET
from tests.support.blender_scenes import make_scene
from tests.support.far_worker import start_far_worker
from tests.support.locations import add_location
from tests.support.newer_blenders import NEWER_VERSIONS
from tests.support.programs import PROJECT_DIR, require_program
from tests.support.scattered import Scattered

pytestmark = pytest.mark.slow

CACHES = f"""
sys.dont_write_bytecode = True
sys.path.append({str(PROJECT_DIR / "tests/support")!r})
import scene_cases as cases, scene_kit as kit
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])
cases.cloth_baked_to_disk()
kit.picture("kept/eye_R.png")
kit.texture(picture=kit.image("kept/eye_L.png")).image.use_multiview = True
tree, result = kit.compositor()
clips = [kit.picture(f"kept/clip.{{number}}.png") for number in range(1, 5)]
kit.add(tree, "CompositorNodeMovieClip", result, clip=bpy.data.movieclips.load(clips[0]))
cases.baked_fluid() if cases.HAS_FLUIDS else cases.bake_nodes("DISK")
"""


@pytest.fixture
def farm(idle_farm):
    idle_farm.start_server("--tls")
    return idle_farm


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Each test takes its frames away."""
    return Scattered(require_program("blender"), tmp_path_factory.mktemp("artist"))


def submit(farm, desk, *flags, **more):
    result = farm.sqi(
        "submit", desk.scene, "--upload", "--json", "--max-attempts=1", *flags, **more
    )
    return json.loads(result.stdout)


def logs_of(farm, job_id):
    return [farm.log(it["id"]) for it in farm.tasks(job_id)]


def test_a_movie_is_made_and_made_again_from_other_images(farm, desk):
    def count_frames():
        options = "-v error -count_frames -show_entries stream=nb_read_frames -of csv=p=0"
        return int(subprocess.check_output([require_program("ffprobe"), *options.split(), movie]))

    movie = desk.root / "reviews/cut.mp4"
    start_far_worker(farm, [desk.root])
    job = submit(farm, desk, "--wait", f"--movie={movie}")
    assert (desk.take_frames(), count_frames()) == (desk.local_render, 3)

    farm.sqi("resubmit", job["id"], "-pFrames=2-3", "-pFormat=JPEG", "--wait")
    assert count_frames() == 2
    assert "film/renders/f_0003.jpg" in desk.take_frames()


def test_added_frames_render_only_if_their_files_were_uploaded(farm, desk):
    start_far_worker(farm, [desk.root])
    assert "shot.blend is valid" in farm.sqi("check", desk.scene).stdout
    job = submit(farm, desk, "--wait", "-pFrames=4")
    fourth = desk.take_frames()["film/renders/f_0004.png"]

    farm.sqi("edit", job["id"], "--add-frames", "1,5")  # the sequence holds its last picture
    result = farm.sqi("download", job["id"], "--wait", expect=1)
    frames = desk.take_frames()
    assert [it[-8:-4] for it in frames] == ["0004", "0005"] * 2
    assert frames["film/renders/f_0005.png"] == fourth
    assert f"Cause: {desk.root}/film/plates/s.0001.png is missing" in result.stderr
    assert "not uploaded" in result.stderr

    refused = farm.sqi("resubmit", job["id"], "-pFrames=", expect=2).stderr
    assert f": {desk.root}/film/plates/s.0001.png is missing" in refused
    assert "not uploaded" in refused


@pytest.mark.parametrize(("shared", "sent_count"), [("stock", 9), ("film", 7), ("", 0)])
def test_what_is_on_a_storage_location_is_read_from_there(farm, desk, shared, sent_count):

    mounted = shutil.copytree(desk.root / shared, farm.root / "mounted")
    add_location(farm, macos=str(desk.root / shared), linux=str(mounted))
    start_far_worker(farm, [desk.root])

    job = submit(farm, desk, "--wait", "--tasks-per-worker=1")
    assert job["upload"]["file_count"] == sent_count
    assert desk.take_frames(desk.root if shared else mounted) == desk.local_render
    assert job["warnings"] == []
    assert "already loaded" in logs_of(farm, job["id"])[-1]


# The tests that take `blender` stand last, since it changes the PATH until the module ends.
@pytest.mark.process
def test_files_whose_loss_no_check_would_notice_are_sent_too(blender, tmp_path, monkeypatch):
    scene = make_scene(tmp_path / "shot.blend", CACHES)
    monkeypatch.setattr("sqi.client.local_scenes.newest_program", lambda _: blender)
    values = {"SceneFile": str(scene), "Frames": "3"}
    sent = Gathering(find_references(Template(read_preset(PRESET)), values), [], False).sources

    other_frames_of_fluid = tmp_path.glob("kept/fluid/*/*_000[12].*")
    files = {it for it in tmp_path.rglob("*.*") if it.suffix != ".blend1"}
    assert set(map(Path, sent)) == files.difference(other_frames_of_fluid)
    assert len(sent) > 12


def test_the_frames_equal_a_local_render_of_the_scene_as_it_was_submitted(farm, blender, tmp_path):
    desk = Scattered(blender, tmp_path / "artist")
    job = submit(farm, desk, "--tasks-per-worker=1")
    assert job["upload"]["file_count"] == 13
    desk.scene.write_bytes(b"saved again")

    version = Path(blender).parent.name  # of a newer one, which detection cannot read
    tags = f"blender-{version}=true" if version in NEWER_VERSIONS else None
    start_far_worker(farm, [desk.root], tags=tags)
    farm.sqi("download", job["id"], "--wait")

    assert desk.take_frames() == desk.local_render
    assert farm.get(f"/jobs/{job['id']}")["warnings"] == []
    was_loaded = ["already loaded" in it for it in logs_of(farm, job["id"])]
    assert was_loaded == [False, True, True]
