"""A wrangler's day: submit, watch, read a failure, retry, and find out why a job waits."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.blender_scenes import SIZE, make_scene
from tests.support.farm import job_template, python_step
from tests.support.gates import waiting_for
from tests.support.preset_rig import submit_preset

pytestmark = pytest.mark.xdist_group("browser")


@pytest.mark.slow
def test_a_blender_job_from_the_form_shows_its_frames_and_pictures_as_they_come(
    tab, page, farm, tmp_path
):
    scene = make_scene(tmp_path / "shot.blend")
    page.goto("/submit")
    page.get_by_role("link", name="Blender render").click()
    fit = page.locator("#fit")
    expect(fit).to_contain_text("1 of 1 worker could run")
    page.get_by_label("Blender version").press_sequentially("1.0")
    expect(fit).to_contain_text("0 of 1 worker could run")
    page.get_by_label("Blender version").clear()
    expect(fit).to_contain_text("1 of 1 worker could run")

    page.locator("[name='param.SceneFile']").fill(str(scene))
    page.get_by_label("Output pattern").fill(str(tmp_path / "frame_##"))
    page.locator("[name='param.Frames']").fill("1-x")
    tab.expected_errors = ["status of 4"]
    page.get_by_role("button", name="Submit the job").click()
    expect(page.locator("[name='param.Frames'] + .field-error")).to_be_visible()
    expect(page.locator("[name='param.SceneFile']")).to_have_value(str(scene))

    # The worker is held back until the page has been seen without pictures.
    worker_path = f"/workers/{farm.worker('worker')['id']}"
    farm.api.post(f"{worker_path}/disable").raise_for_status()
    try:
        page.locator("[name='param.Frames']").fill("1-2")
        page.get_by_role("button", name="Submit the job").click()
        expect(page.locator(".cell.ready")).to_have_count(2)
        expect(page.locator(".sheet img")).to_have_count(0)
    finally:
        farm.api.post(f"{worker_path}/enable").raise_for_status()
    page.wait_for_load_state()
    load_count = tab.load_count
    expect(page.locator(".cell.succeeded")).to_have_count(2)
    expect(page.locator(".sheet a")).to_have_text(["frame_01.png", "frame_02.png"])
    for image in page.locator(".sheet img").all():
        expect(image).to_have_js_property("naturalWidth", SIZE[0])
    for chart in ("times", "cpu-times", "peak-memory"):
        expect(page.locator(f"#{chart} rect")).to_have_count(2)
    assert tab.load_count == load_count

    page.get_by_role("link", name="frame_02.png").click()
    expect(page.locator(".sheet a")).to_have_text(["frame_02.png"])


@pytest.mark.slow
def test_a_failure_is_read_and_retried_and_a_frame_is_rendered_again(tab, page, farm, tmp_path):
    texture = tmp_path / "bark.tx"
    code = (
        "import os, sys\n"
        f"if {{{{Task.Param.Frame}}}} > 1 and not os.path.exists({str(texture)!r}):\n"
        "    print('looking for textures')\n"
        "    print('openjd_fail: bark.tx is missing')\n"
        "    sys.exit(1)"
    )
    job_id = farm.submit(job_template(python_step(code, frames="1-3"), name="Wood"), max_attempts=1)
    farm.wait_for_job(job_id, "failed")
    page.goto("/")
    page.locator("#failing-jobs").get_by_role("link", name="Wood").click()
    expect(page.locator("#failures tr")).to_have_text(
        [re.compile(r"bark.tx is missing\s*2 attempts, on worker")]
    )
    expect(page.locator(".cell")).to_have_text(["✓ 1", "✕ 2", "✕ 3"])
    page.get_by_role("link", name="Read the log").click()
    expect(page.locator("#log")).to_contain_text("looking for textures")
    page.get_by_role("link", name="Wood").click()

    texture.touch()
    tab.press("Retry", answer="1 job retried")
    expect(page.locator("h1 .state")).to_contain_text("completed")

    page.get_by_label("Tick 1").check()
    tab.press("Render again", question="Run 1 task again?", answer="1 task queued again")
    expect(page.get_by_label("Tick 1")).not_to_be_checked()
    farm.wait_for_job(job_id)
    page.get_by_label("Frames to render again").fill("3")
    tab.press("Render again", question="Run 1 task again?", answer="1 task queued again")
    farm.wait_for_job(job_id)
    assert [len(farm.attempts(task["id"])) for task in farm.tasks(job_id)] == [2, 2, 3]


def test_a_maya_job_says_why_it_waits_and_starts_when_a_worker_joins(tab, page, farm, tmp_path):
    (tmp_path / "shot.ma").touch()
    values = {"SceneFile": tmp_path / "shot.ma", "Frames": 1, "OutputDir": tmp_path / "maya"}
    submit_preset(farm, "maya-scene-render", **values)
    page.goto("/jobs")
    expect(page.locator("tbody tr")).to_contain_text("no worker has the tag maya")
    page.goto("/")
    expect(page.locator("#lacks")).to_contain_text("attr.worker.tag.maya")
    page.get_by_role("link", name="See why").click()
    expect(page.locator("#why")).to_contain_text("no worker has the tag maya")
    expect(page.locator(".funnel .num")).to_have_text(["1", "0", "0"])
    page.wait_for_load_state()
    load_count = tab.load_count

    stand_in = tmp_path / "Render"
    stand_in.write_text("#!/bin/sh\nexec sleep 120\n")
    stand_in.chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    farm.start_worker("has-maya", tags="maya=true", env={"PATH": path})
    expect(page.locator(".cell")).to_have_text(["▶ 1"])
    expect(page.locator("#why")).to_have_count(0)
    assert tab.load_count == load_count

    tab.press("Cancel", question="stop 1 running task", answer="1 job canceled")
    expect(page.locator("h1 .state")).to_contain_text("canceled")


def test_a_log_grows_and_can_be_searched_and_downloaded(page, farm, tmp_path):
    gate = tmp_path / "gate"
    code = f"for n in range(9000): print('sample', n)\n{waiting_for(gate)}print('Saved é')"
    job_id = farm.submit(job_template(python_step(code)))
    task_id = farm.tasks(job_id)[0]["id"]
    farm.wait_for_log(task_id, "sample 8999")
    page.goto(f"/tasks/{task_id}")
    log = page.locator("#log")
    page.wait_for_function("() => document.getElementById('log').scrollTop > 0")
    log.evaluate("log => log.scrollTop = 300")
    gate.touch()
    expect(log).to_contain_text("Saved é")
    assert log.evaluate("log => log.scrollTop") == 300
    assert log.text_content().endswith("sample 8998\nsample 8999\nSaved é\n")
    assert "sample 900\n" not in log.text_content()

    page.get_by_label("Search the log").fill("SAMPLE 900")
    page.keyboard.press("Enter")
    expect(page.locator(".matches a")).to_have_text(["sample 900"])
    page.locator(".matches a").click()
    expect(log).to_have_text(re.compile(r"^sample 895\s+sample 896"))
    expect(log.locator("mark").first).to_have_text("sample 900")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text(encoding="utf-8") == farm.log(task_id)
