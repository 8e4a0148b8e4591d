"""Previews, from a task's announcement to the REST API."""

import io
import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image

from sqi.protocol import link as wire
from tests.support.blender_scenes import SIZE, make_scene
from tests.support.builders import profile
from tests.support.exr import write_exr
from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.gates import GatedTask
from tests.support.raw_link import enroll, hello, open_link
from tests.support.supervisor_bench import shell_step
from tests.support.task_user import start_worker_for_nobody


def previews_of(farm, job_id):
    return {it["name"]: it for it in farm.get(f"/jobs/{job_id}/previews", limit=1000)["items"]}


def fetch(farm, job_id, preview):
    response = farm.api.get(f"/jobs/{job_id}/previews/{preview['id']}")
    assert response.headers["content-type"] == "image/jpeg"
    return Image.open(io.BytesIO(response.content), formats=["JPEG"])


def test_the_blender_preset_announces_each_frame(farm, tmp_path):
    scene = make_scene(tmp_path / "shot.blend")
    farm.start_worker()
    values = [f"SceneFile={scene}", "Frames=1-3", "OutputPath=out/f_##", "ChunkSize=2"]
    options = [part for value in values for part in ("-p", value)]
    answer = farm.sqi("submit", "--preset", "blender-batch-render", "--json", *options)
    job_id = json.loads(answer.stdout)["id"]

    farm.wait_for_job(job_id)

    previews = previews_of(farm, job_id)
    assert list(previews) == ["f_01.png", "f_02.png", "f_03.png"]
    images = [fetch(farm, job_id, preview) for preview in previews.values()]
    assert {image.size for image in images} == {SIZE}
    assert len({image.tobytes() for image in images}) == 3


def announcing(*paths):
    lines = "".join(f"sqi_preview: {path}\n" for path in paths)
    return job_template(python_step(f"print({lines!r}, end='')"))


def notes_of(farm, job_id):
    lines = farm.log(farm.tasks(job_id)[0]["id"]).splitlines()
    return [line for line in lines if line.startswith("sqi: ")]


def save(path, colour="red"):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (960, 540), colour).save(path)
    return path


@pytest.mark.own_server
def test_previews_arrive_early_follow_their_job_and_never_fail_it(farm, tmp_path):
    farm.start_worker()
    image = save(tmp_path / "beauty" / "é 1.png")
    task = GatedTask(farm, first=f"print('sqi_preview: {image}')")
    first = wait_until(lambda: previews_of(farm, task.job_id), "a preview")["é 1.png"]
    assert farm.get(f"/tasks/{first['task_id']}")["status"] == "running"
    assert fetch(farm, task.job_id, first).size == (480, 270)
    (task.folder / "open").touch()
    farm.wait_for_job(task.job_id)
    assert notes_of(farm, task.job_id) == []

    save(image, "blue")
    assert farm.api.post(f"/jobs/{task.job_id}/requeue", json={"task_ids": [task.id]}).is_success
    wait_until(lambda: len(farm.attempts(task.id)) == 2, "a second attempt")
    farm.wait_for_job(task.job_id)
    (second,) = previews_of(farm, task.job_id).values()
    assert fetch(farm, task.job_id, second).getpixel((9, 9))[2] > 250
    assert [path.stem for path in farm.server_dir.rglob("*.jpg")] == [second["id"]]

    if not farm.database_url:  # PostgreSQL has its own tool for that
        copy = tmp_path / "copy"
        backup = farm.spawn("backup", "sqi-server", "backup", "--data-dir", farm.server_dir, copy)
        assert backup.wait(TIMEOUT_S) == 0, farm.output("backup")
        assert [path.stem for path in copy.rglob("*.jpg")] == [second["id"]]

    identity = json.loads((tmp_path / "worker" / "identity.json").read_text())
    old, new = (f"/worker/attempts/{it['id']}/previews" for it in farm.attempts(task.id))
    jpeg = save(tmp_path / "a.jpg").read_bytes()
    joined = farm.api.post("/worker/enroll").json()
    with farm.client(identity["credential"]) as owner, farm.client(joined["credential"]) as other:
        for client, path, content, status in [
            (other, f"{new}/1", jpeg, 404),
            (owner, f"{old}/1", jpeg, 409),
            (owner, f"{new}/1000", jpeg, 400),
            (owner, f"{new}/1", image.read_bytes(), 400),
            (owner, f"{new}/1", jpeg[:-9], 400),
            (owner, f"{new}/1", jpeg * 100, 413),
            (owner, f"{new}/1", jpeg, 204),
            (owner, f"{new}/1", jpeg, 204),
        ]:
            assert client.put(path, params={"name": "a"}, content=content).status_code == status
    assert list(previews_of(farm, task.job_id)) == ["a", "é 1.png"]
    assert farm.api.delete(f"/jobs/{task.job_id}").is_success
    assert list(farm.server_dir.rglob("*.jpg")) == []
    assert farm.api.get(f"/jobs/{task.job_id}/previews").status_code == 404

    os.mkfifo(pipe := tmp_path / "pipe.png")
    twin = save(tmp_path / "diffuse" / image.name)
    missing = (tmp_path / f"{number}.png" for number in range(3000))
    job_id = farm.submit(announcing(pipe, "/dev/zero", "relative.png", image, twin, *missing))
    farm.wait_for_job(job_id)
    assert list(previews_of(farm, job_id)) == ["diffuse/é 1.png", "é 1.png"]
    assert notes_of(farm, job_id) == [
        f"sqi: no preview of {pipe}: it is not a regular file (and none of 3,002 more)"
    ]


def test_a_preview_on_the_link_is_kept_only_if_it_is_a_jpeg_of_the_workers_own_attempt(
    farm, tmp_path
):
    jpeg = save(tmp_path / "a.jpg").read_bytes()
    with open_link(farm, enroll(farm)["credential"], hello()) as link:
        assert link.receive().takes_previews
        job_id = farm.submit(announcing())
        attempt_id = link.receive().attempt_id

        def is_stored(link, name, content):
            link.send(wire.PreviewPiece(attempt_id, 0, name, content))
            return link.receive().is_stored

        with open_link(farm, enroll(farm)["credential"], hello(profile(name="other"))) as other:
            other.receive()
            assert not is_stored(other, "foreign", jpeg)
        assert not is_stored(link, "cut", jpeg[:-9])
        assert is_stored(link, "a", jpeg)
        [preview] = previews_of(farm, job_id).values()
        assert (preview["name"], fetch(farm, job_id, preview).size) == ("a", (960, 540))
        link.send(wire.PreviewPiece(attempt_id, 1, "b", jpeg * 10))
        assert link.receive().kind is wire.RefusalKind.BAD_MESSAGE


def test_a_preview_too_large_for_the_link_arrives_too(farm, tmp_path):
    farm.start_worker()
    Image.effect_noise((480, 480), 60).save(path := tmp_path / "noise.png")
    job_id = farm.submit(announcing(path))
    farm.wait_for_job(job_id)
    [preview] = previews_of(farm, job_id).values()
    content = farm.api.get(f"/jobs/{job_id}/previews/{preview['id']}").content
    assert len(content) > wire.MAX_LINKED_PREVIEW_BYTES


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")
def test_images_are_read_as_the_tasks_user(farm):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        start_worker_for_nobody(farm, folder / "data")
        save(folder / "private.png").chmod(0o600)
        save(folder / "open.png").chmod(0o644)
        write_exr(folder / "open.exr", {"R": 1, "G": 1, "B": 1}).chmod(0o644)
        names = "private.png open.png open.exr"
        step = shell_step(f"for name in {names}; do echo sqi_preview: {folder}/$name; done")
        job_id = farm.submit(job_template(step))
        farm.wait_for_job(job_id)
        assert list(previews_of(farm, job_id)) == ["open.exr", "open.png"]
        assert notes_of(farm, job_id) == [
            f"sqi: no preview of {folder}/private.png: Permission denied"
        ]
