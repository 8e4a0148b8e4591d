"""Previews, from a task's announcement to the REST API."""

import io
import json

from PIL import Image

from tests.end_to_end.blender_scenes import SIZE, make_scene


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
