"""The server has a worker read a scene, and makes the job of what it says."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from sqi.client import Client, Template
from sqi.client.remote_scenes import read_on_worker
from sqi.errors import ConflictError, ForbiddenError, InputError
from sqi.integrations.blender.worker_reading import for_newer_blender
from sqi.protocol.scenes import LONGEST_WAIT_S
from tests.support.blender_scenes import make_scene, read_images
from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import waiting_for
from tests.support.newer_blenders import newer_blender
from tests.support.programs import require_program
from tests.support.web.web_users import new_token, text_of, web_client

PRESET = "blender-batch-render"
SHOT = "scene.frame_start, scene.frame_end, scene.frame_step = 2, 6, 2\n"
SHOT += "scene.render.filepath = '//out/f_##'\n"
MISSING_TEXTURE = """
image = bpy.data.images.new("bark", 1, 1)
image.source, image.filepath = "FILE", "//<b>bark.png"
tree = cube.active_material.node_tree
texture = tree.nodes.new("ShaderNodeTexImage")
texture.image = image
tree.links.new(texture.outputs["Color"], tree.nodes["Principled BSDF"].inputs["Base Color"])
"""


@pytest.fixture
def client(farm):
    with Client(farm.url, farm.admin_token) as client:
        yield client


def job_names(farm):
    return sorted(job["name"] for job in farm.get("/jobs")["items"])


def submit_product(farm, key=None, movie=None, **values):
    body = {"parameters": {name: str(it) for name, it in values.items()}, "movie": movie}
    headers = {"Idempotency-Key": key} if key else {}
    return farm.api.post(f"/products/{PRESET}/jobs", json=body, headers=headers)


def occupy_a_worker(farm, tmp_path, env=None, frames="1-2", **query):
    """Start a worker with one core. The first of two tasks holds it until the gate exists."""
    farm.start_worker(config="hardware: {cpu_count: 1}", env=env)
    code = waiting_for(tmp_path / "gate") + waiting_for(tmp_path / "gate{{Task.Param.Frame}}")
    (tmp_path / "gate1").touch()
    job_id = farm.submit(job_template(python_step(code, frames=frames), name="Busy"), **query)
    wait_until(lambda: farm.get(f"/jobs/{job_id}")["task_counts"]["running"], "the first task")


def test_a_scene_is_enough_and_a_repeat_needs_no_worker(farm, tmp_path):
    scene = make_scene(tmp_path / "shot.blend", SHOT)
    worker = farm.start_worker()
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: submit_product(farm, "once", SceneFile=scene), "12")
    assert (first.status_code, second.status_code) == (201, 201), first.text + second.text
    job = farm.wait_for_job(first.json()["id"])
    assert job_names(farm) == ["shot"]
    assert (job["parameters"]["Frames"], job["warnings"]) == ("2-6:2", [])
    assert list(read_images(tmp_path / "out")) == ["f_02.png", "f_04.png", "f_06.png"]

    farm.api.post(f"/workers/{worker['id']}/disable").raise_for_status()
    assert submit_product(farm, "once", SceneFile=scene).json()["id"] == job["id"]
    assert "another submission" in submit_product(farm, "once", SceneFile="/b.blend").text


def test_what_cannot_be_read_is_refused_at_once_and_leaves_no_job(farm, client):
    farm.start_worker(config="capabilities: {disable: [blender]}")
    with pytest.raises(ConflictError, match=r"no worker can read the scene: .*blender"):
        read_on_worker(client, "/shots/a.blend")
    with pytest.raises(ConflictError, match="give the frames"):
        client.submit(Template.from_preset(PRESET), {"SceneFile": "/shots/a.blend"})
    with pytest.raises(InputError, match="give its full path"):
        read_on_worker(client, "a.blend")
    viewer = Client(farm.url, new_token(farm, "viewer")["token"])
    with viewer, pytest.raises(ForbiddenError):
        read_on_worker(viewer, "/shots/a.blend")
    assert "ChunkSize" in submit_product(farm, SceneFile="/a.blend", ChunkSize=0).json()["detail"]
    other = farm.api.post("/jobs", json=job_template(python_step("")), params={"movie": "/a.mp4"})
    assert (other.status_code, other.json()["detail"][:6]) == (422, "movie:")
    assert job_names(farm) == []

    assert submit_product(farm, SceneFile="/shots/a.blend", Frames="1-3").status_code == 201


def test_the_reading_goes_when_its_caller_does_or_its_queue_is_paused(farm, tmp_path):
    require_program("blender")
    occupy_a_worker(farm, tmp_path)
    headers = {"Authorization": f"Bearer {farm.admin_token}", "Content-Type": "application/json"}
    with closing(HTTPConnection(farm.url.removeprefix("http://"))) as connection:
        connection.request("POST", "/api/v1/scenes/read", '{"path": "/shots/a.blend"}', headers)
        wait_until(lambda: len(job_names(farm)) == 2, "the reading to wait")
    # Sooner than the server would give up by itself.
    wait_until(lambda: job_names(farm) == ["Busy"], "the reading to go", LONGEST_WAIT_S - 5)

    held = {"name": "held", "farm_id": "default", "paused": True}
    farm.api.post("/queues", json=held).raise_for_status()
    refusal = farm.api.post("/scenes/read", json={"path": "/shots/a.blend", "queue_id": "held"})
    assert (refusal.status_code, job_names(farm)) == (409, ["Busy"])
    assert "paused" in refusal.json()["detail"]


@pytest.mark.slow
def test_a_busy_farm_says_so_and_otherwise_reads_ahead_of_the_callers_work(farm, client, tmp_path):
    scene = make_scene(tmp_path / "shot.blend", SHOT)
    occupy_a_worker(farm, tmp_path, priority=90)
    with pytest.raises(ConflictError, match="no worker is free to read the scene"):
        read_on_worker(client, scene)
    assert job_names(farm) == ["Busy"]

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_on_worker, client, scene)
        wait_until(lambda: len(job_names(farm)) == 2, "the reading to wait")
        (tmp_path / "gate").touch()  # the second task would hold the worker for good
        assert (reading.result().frame_start, reading.result().frame_end) == (2, 6)


@pytest.mark.slow
def test_what_is_wrong_is_listed_and_the_form_keeps_what_was_typed(farm, client, tmp_path):
    code = f"{SHOT}{MISSING_TEXTURE}scene.render.filepath = '//shot.blend/below_a_file_'"
    scene, output = make_scene(tmp_path / "shot.blend", code), tmp_path / "out" / "f_"
    farm.start_worker()
    with pytest.raises(InputError, match=r"worker could not read the scene: .*absent\.blend"):
        read_on_worker(client, tmp_path / "absent.blend")
    refusal = submit_product(farm, SceneFile=scene)
    assert refusal.status_code == 422
    assert "bark.png" in refusal.text
    assert "unwritable-output" in refusal.text

    form = {"product": PRESET, "name": "Oak", "param.SceneFile": scene, "param.OutputPath": output}
    with web_client(farm, farm.admin_token) as browser:
        page = browser.post("/submit", data=form)
    assert page.status_code == 422
    assert "<b>bark.png" in text_of(page)
    assert "unwritable-output" not in page.text
    assert all(f'value="{typed}"' in page.text for typed in form.values())
    assert job_names(farm) == []


@pytest.mark.slow
def test_a_movie_is_made_of_the_scenes_frames(farm, tmp_path):
    ffprobe = require_program("ffprobe")
    scene = make_scene(tmp_path / "shot.blend", f"{SHOT}scene.render.fps = 12")
    farm.start_worker()
    answer = submit_product(farm, movie="//shot.mp4", SceneFile=scene, Frames="1 2")
    assert answer.status_code == 201, answer.text
    farm.wait_for_job(answer.json()["id"])
    options = ["-show_entries", "stream=r_frame_rate,nb_frames", "-of", "csv=p=0"]
    assert subprocess.check_output([ffprobe, *options, tmp_path / "shot.mp4"]).strip() == b"12/1,2"


@pytest.mark.slow
def test_a_file_that_one_worker_cannot_open_is_read_by_a_newer_blender(farm, client, tmp_path):
    newer, scene = newer_blender("5.0"), tmp_path / "new.blend"
    save = f"import bpy; bpy.ops.wm.save_as_mainfile(filepath={str(scene)!r})"
    subprocess.run([newer, "-b", "--python-expr", save], check=True)
    path = os.pathsep.join([os.path.dirname(newer), os.environ["PATH"]])
    occupy_a_worker(
        farm,
        tmp_path,
        env={"PATH": path, "SQI_WORKER_CAPABILITY_TAGS": "blender-5.0=true"},
        frames="1",
    )
    farm.start_worker("older")

    def asks_for_a_version():
        jobs = [farm.api.get(f"/jobs/{it['id']}").json() for it in farm.get("/jobs")["items"]]
        return reading.done() or any(it.get("parameters", {}).get("Version") for it in jobs)

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_on_worker, client, scene)
        wait_until(asks_for_a_version, "the older worker to fail")
        (tmp_path / "gate").touch()
        assert reading.result().saved_version == "5.0"


@pytest.mark.parametrize(
    ("asked", "again"), [("", ">=3.5"), (">=3,<5", ">=3,<5,>=3.5"), ("3.4", None)]
)
def test_a_failed_reading_is_tried_on_a_newer_blender_unless_one_was_chosen(asked, again):
    values = for_newer_blender({"Version": asked}, "Blender 3.4.1\nError: not a blend file\n")
    assert (values and values["Version"]) == again
