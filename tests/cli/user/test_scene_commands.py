"""`sqi submit`, `check` and `run` with a scene, read by the real Blender."""

import json
import shutil
import subprocess

import pytest
from PIL import Image

from sqi.client import Client, InputError, SqiError, StorageLocationRequest, template_from_scene
from tests.support.blender_scenes import MOVING_CUBE
from tests.support.programs import require_program

SCENES = """
def save(name):
    path = f"{sys.argv[-1]}/{name}.blend"
    bpy.ops.wm.save_as_mainfile(filepath=path, copy=True, relative_remap=False)

scene.frame_end, scene.frame_step, scene.render.filepath = 6, 2, "//out/s_"
save("shot")
scene.cycles.device = "GPU"
save("gpu")
scene.cycles.device = "CPU"
scene.render.fps, scene.render.image_settings.file_format = 30, "FFMPEG"
scene.render.filepath, scene.render.ffmpeg.format = "//cut.mp4", "MPEG4"
save("movie")
scene.render.filepath, scene.render.image_settings.file_format = "//out/s_", "PNG"
tree = cube.active_material.node_tree
texture = tree.nodes.new("ShaderNodeTexImage")
texture.image = image = bpy.data.images.new("wood", 1, 1)
image.source, image.filepath = "FILE", "//wood.png"
tree.links.new(texture.outputs[0], tree.nodes["Principled BSDF"].inputs[0])
save("bare")
image.filepath = "Z:/textures/wood.png"
save("mapped")
"""


@pytest.fixture(scope="module")
def saved_scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    options = ["-b", "--factory-startup", "--python-exit-code", "1"]
    command = [require_program("blender"), *options, "--python-expr", MOVING_CUBE + SCENES]
    subprocess.run([*command, "--", folder], check=True)
    return folder


@pytest.fixture
def scenes(saved_scenes, tmp_path):
    shutil.copytree(saved_scenes, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def client(farm):
    with Client(farm.url, farm.admin_token) as client:
        yield client


@pytest.fixture
def no_local_blender(monkeypatch):
    monkeypatch.setattr("sqi.client.scenes.newest_program", lambda tag: None)


def test_check_lists_what_the_scene_says_and_what_is_wrong(idle_farm, scenes):
    result = idle_farm.sqi("check", "bare.blend", expect=2)

    assert "Frames  1-5:2" in result.stdout
    assert f"{scenes}/wood.png" in result.stderr
    assert "Allow=missing-file" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["typo.blend"], "typo.blend does not exist"),
        (["folder.blend"], "is a folder"),
        (["."], "For a scene, name its file: folder.blend"),
        (["shot.hip"], "neither a template nor a scene"),
        (["a.blend", "-p", "SceneFile=b.blend"], "named twice"),
        (["--preset", "ffmpeg-encode", "--movie", "a.mp4"], "--movie needs a scene"),
    ],
)
def test_what_is_no_scene_is_refused(idle_farm, arguments, message):
    (idle_farm.root / "folder.blend").mkdir()
    (idle_farm.root / "shot.hip").write_bytes(b"\xc7q" + bytes(99))

    assert message in idle_farm.sqi("check", *arguments, expect=2).stderr


@pytest.mark.slow
def test_file_that_only_has_a_scenes_name_is_refused(idle_farm):
    require_program("blender")
    (idle_farm.root / "notes.blend").write_text("to do")

    assert "not a Blender file" in idle_farm.sqi("run", "notes.blend", expect=2).stderr


@pytest.mark.slow
def test_quoted_upper_case_scene_is_submitted_once_for_one_key(farm, scenes):
    (scenes / "shot.blend").rename(scenes / "My Shot.BLEND")
    command = ["submit", '"My Shot.BLEND"', "--idempotency-key", "k", "--json"]

    first, second = (json.loads(farm.sqi(*command).stdout) for _ in range(2))

    assert (first["name"], first["task_counts"]["total"]) == ("My Shot", 3)
    assert second["id"] == first["id"]


@pytest.mark.slow
def test_failure_stops_a_submission_until_it_is_allowed(farm, scenes):
    command = ["submit", "--preset", "blender-batch-render", "-p", "SceneFile=bare.blend"]

    assert "wood.png" in farm.sqi(*command, expect=2).stderr
    assert farm.get("/jobs")["items"] == []
    assert "warning: [missing-file]" in farm.sqi(*command, "-p", "Allow=missing-file").stderr
    assert "wood.png" not in farm.sqi(*command, "-p", "Frames=1").stderr


@pytest.mark.slow
def test_why_says_which_need_came_from_the_scene(farm, scenes):
    config = "hardware: {gpu_count: 1}\ncapabilities: {disable: [blender]}"
    farm.start_worker(config=config, tags="blender=true,blender-2.93=true")
    submitted = farm.sqi("submit", "gpu.blend")
    job_id = submitted.stdout.strip()

    (step,) = json.loads(farm.sqi("why", job_id, "--json").stdout)["steps"]
    (reason,) = (it["message"] for it in step["reasons"] if it["kind"] == "origin")
    assert "is required because the scene was saved by Blender" in reason
    assert reason in submitted.stderr
    text = farm.sqi("why", job_id).stdout
    assert text.count(reason) == 1
    assert "amount.worker.gpu min 1 is required because the scene is set to render on a" in text
    page = farm.api.get(f"{farm.url}/jobs/{job_id}").text
    assert "because the scene was saved by Blender" in page


@pytest.mark.slow
def test_run_encodes_a_movie_scene_at_its_rate(idle_farm, scenes):
    require_program("ffmpeg")
    idle_farm.sqi("run", "movie.blend", "-p", "ChunkSize=3", "-p", "Resolution=33x17")

    entries = ["-show_entries", "stream=r_frame_rate,nb_frames", "-of", "csv=p=0"]
    probe = [require_program("ffprobe"), "-v", "error", *entries, scenes / "cut.mp4"]
    assert subprocess.check_output(probe, text=True).strip() == "30/1,3"
    frames = sorted(it.name for it in (scenes / "cut_frames").iterdir())
    assert frames == ["0001.png", "0003.png", "0005.png"]


@pytest.mark.slow
def test_movie_that_cannot_be_saved_is_refused_before_rendering(idle_farm, scenes):
    result = idle_farm.sqi("run", "shot.blend", "--movie", "gpu.blend/cut.mp4", expect=2)

    assert "gpu.blend is not a folder" in result.stderr
    assert not (scenes / "out").exists()


@pytest.mark.slow
def test_worker_reads_the_scene_for_a_machine_without_blender(
    farm, scenes, client, no_local_blender
):
    with pytest.raises(
        SqiError, match=r"this machine has no blender to read .*; no worker can read"
    ):
        template_from_scene(client, scenes / "shot.blend")
    unread = template_from_scene(client, scenes / "shot.blend", {"Frames": 1})
    assert [it.kind for it in unread.problems] == ["unread-scene"]

    farm.start_worker()
    job = client.submit(template_from_scene(client, scenes / "shot.blend", {"ChunkSize": 3}))

    farm.wait_for_job(job.id)
    assert len(list((scenes / "out").iterdir())) == 3


@pytest.mark.slow
@pytest.mark.parametrize("header", [b"BLENDER-v909", b"BLENDER17-01v0909"])
def test_scene_that_is_too_new_for_every_blender_waits_for_one(farm, scenes, header):
    """With the short header, this Blender opens it. With the long one, it cannot."""
    (scenes / "new.blend").write_bytes(header + (scenes / "shot.blend").read_bytes()[12:])

    result = farm.sqi("submit", "new.blend", "-p", "Frames=1", "--json")

    (step,) = farm.get(f"/jobs/{json.loads(result.stdout)['id']}/why")["steps"]
    origins = [(it["need"]["any_of"], it["origin"]) for it in step["funnel"]]
    assert ([">=9.9"], "the scene was saved by Blender 9.9") in origins


@pytest.mark.slow
def test_file_that_only_workers_can_see_stops_nothing(farm, scenes, client):
    def problems():
        template = template_from_scene(client, scenes / "mapped.blend")
        return [(it.kind, it.is_failure) for it in template.problems]

    with pytest.raises(InputError, match=r"wood\.png"):
        problems()
    roots = {"windows": "Z:\\textures", "linux": str(scenes / "textures")}
    client.storage_locations.create(StorageLocationRequest(name="textures", roots=roots))
    assert problems() == [("missing-file", False)]  # no worker can be asked yet

    farm.start_worker()
    with pytest.raises(InputError, match=r"wood\.png"):
        problems()
    (scenes / "textures").mkdir()
    Image.new("RGB", (1, 1)).save(scenes / "textures" / "wood.png")
    assert problems() == []
