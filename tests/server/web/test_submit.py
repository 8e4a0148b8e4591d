"""What the Submit pages say about who could run a job, and about its values."""

import re

import pytest

from tests.support.farm import python_step
from tests.support.web.form_products import created, product_with
from tests.support.web.web_users import text_of, web_client


@pytest.fixture
def browser(farm):
    with web_client(farm, farm.admin_token) as client:
        yield client


def fit(browser, product="form", **form):
    return " ".join(text_of(browser.post("/submit/fit", data={"product": product, **form})).split())


def test_only_workers_that_would_take_the_job_are_counted(farm, browser):
    farm.start_worker()
    worker_path = f"/workers/{farm.worker('worker')['id']}"
    steps = [python_step("pass", f"Part{number}") for number in range(22)]
    steps[1] = python_step("pass", "Seat", amounts={"amount.worker.usagepool.absent": 1})
    with product_with(farm, steps=steps), created(farm, "/queues", name="night", paused=True) as q:
        text = fit(browser)
        assert "1 of 1 worker could run the step Part0" in text
        assert "0 of 1 worker could run the step Seat" in text
        assert "and 2 more steps" in text
        assert re.search("queue night is paused.* 0 of 1 worker", fit(browser, queue=q["id"]))
        assert "1 of 1" not in fit(browser, queue=q["id"])

        maya = fit(browser, "maya-scene-render", **{"param.Version": "2025"})
        assert maya.count("has no tag maya") == 1

        farm.api.post(f"{worker_path}/disable").raise_for_status()
        assert re.search("0 of 1 worker could run the step Part0 now. disabled", fit(browser))


def test_queues_of_different_farms_can_be_told_apart(farm, browser):
    with created(farm, "/farms", name="Berlin") as berlin:
        farm.api.post("/queues", json={"name": "default", "farm_id": berlin["id"]})
        page = text_of(browser.get("/submit", params={"product": "ffmpeg-encode"}))
    assert "default" in page.split()
    assert "Berlin/default" in page.split()


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("param.Frames", "abc", "'abc' is no frame or range"),
        ("param.Resolution", "large", "Write Resolution like 1920x1080"),
        ("param.SceneFile", "", "This needs a value"),
        ("param.SceneFile", "shot.blend", "give its full path"),
        ("movie", "shot.mp4", "is not a full path"),
        ("priority", "", "Write a whole number"),
        ("queue", "gone", "no longer exists"),
    ],
)
def test_a_bad_value_for_a_scene_is_refused_at_its_field(browser, name, value, advice):
    form = {"product": "blender-batch-render", "values": "changed", "priority": "50"}
    refusal = browser.post("/submit", data=form | {"param.SceneFile": "/a.blend", name: value})
    assert refusal.is_client_error
    assert re.findall('data-field="(.*?)"', refusal.text) == [name]
    assert advice in text_of(refusal)
    assert "blender-batch-render" not in refusal.text


def test_a_value_that_is_being_typed_is_named_by_its_label(browser):
    text = fit(browser, "blender-batch-render", **{"param.ChunkSize": "0"})
    assert text.startswith("Frames per task: give a whole number of at least 1.")
