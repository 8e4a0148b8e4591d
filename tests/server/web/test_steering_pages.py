"""Scouts, skipped and blocked frames, and the values of attempts, on the pages of live jobs."""

import re
from contextlib import closing

import pytest
from PIL import Image

from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import waiting_for
from tests.support.web.form_products import product_with
from tests.support.web.page_reader import PageReader, fields_of
from tests.support.web.tabs import submit_waiting


@pytest.fixture(scope="module")
def farm(module_farm):
    module_farm.start_server()
    module_farm.start_worker(config="{hardware: {cpu_count: 2}}")
    return module_farm


@pytest.fixture
def web(farm):
    with closing(PageReader(farm)) as reader:
        yield reader


def cells(web, job_id, step=0):
    return re.findall(r'class="cell (\w+)', web.part(f"/jobs/{job_id}?step={step}", "frames"))


def test_scouts_are_shown_and_approved_and_each_attempt_keeps_its_values(farm, web, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "frame.png")
    step = python_step(f"print('sqi_preview: {tmp_path}/frame.png')", frames="1-3")
    samples = {"name": "Samples", "type": "INT", "default": 4}
    job_id = farm.submit(job_template(step, parameterDefinitions=[samples]), scout=2, hold=True)
    path, approve = f"/jobs/{job_id}", {"do": "approve", "job": job_id}
    wait_until(lambda: farm.get(path)["awaits_approval"], "the scouts")
    wait_until(lambda: web.part(path, "scouts").count("<img") == 2, "their pictures")
    assert re.search(
        "for approval.* Work 3 .*1 task Predicted time .* on 1 worker Core-hours .* Approve",
        web.words(path, "scouts"),
    )
    assert "earlier values" not in web.words(path, "scouts")
    farm.api.patch(path, json={"parameters": {"Samples": "64"}}).raise_for_status()
    assert web.words(path, "scouts").count("earlier values") == 2
    assert "has changed Samples since" in web.words(path, "scouts")
    assert "then press Approve" in web.words("/jobs")
    assert web.answer("/jobs", **approve) == ("done", "1 job approved.")
    assert web.answer("/jobs", **approve)[0] == "neutral"
    farm.wait_for_job(job_id)

    scout, later = (web.words(f"/tasks/{job_id}.0.{index}", "attempts") for index in (0, 1))
    assert "Ran with Samples 4" in scout
    assert "Samples 4 ≠ now 64" in scout
    assert "Samples 64" in later
    assert "≠" not in later
    assert len(re.findall(r"succeeded [\d.]+ s", web.words(f"{path}/tasks", "tasks"))) == 3


@pytest.mark.parametrize("action", ["edit", "resubmit", "submit"])
def test_a_misspelt_worker_is_asked_about_before_anything_changes(farm, web, action):
    job_id = submit_waiting(farm, "Plain")
    path = "/submit" if action == "submit" else f"/jobs/{job_id}/{action}"
    with product_with(farm, steps=[python_step("pass")]):
        form = fields_of(web.part(f"{path}?product=form", "job-form"))
        count = farm.get("/jobs")["total"]
        asked = web.question(path, **form | {"exclude": "wroker"})
        assert "“Never these workers” wroker matches no known worker; did you mean worker?" in asked
        assert (farm.get("/jobs")["total"], farm.get(f"/jobs/{job_id}")["exclude"]) == (count, [])
        for name, confirmed in (("wroker", "yes"), ("WORK*", "no")):
            fields = form | {"exclude": name, "confirmed": confirmed, "key": action + confirmed}
            assert web.client.post(path, data=fields).status_code == 303


def test_pictures_stand_in_frame_order_after_an_edit(farm, web, tmp_path):
    for frame in range(1, 4):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{frame}.png")
    code = f"print('sqi_preview: {tmp_path}/{{{{Task.Param.Frame}}}}.png')"
    job_id = farm.submit(job_template(python_step(code, frames="1,3")))
    path = f"/jobs/{job_id}"
    farm.api.patch(path, json={"add_frames": "2"}).raise_for_status()
    wait_until(lambda: web.part(path, "pictures").count("<img") == 3, "the pictures")
    assert re.findall(r"(\d)\.png", web.words(path, "pictures")) == ["1", "2", "3"]


def test_skipping_asks_first_and_requeueing_names_other_jobs(farm, web, tmp_path):
    code = "if {{Task.Param.Frame}} > 1:\n  exec(" + repr(waiting_for(tmp_path / "never")) + ")"
    render = job_template(python_step(code, "Render", frames="1-4"))
    render = farm.submit(render, max_workers=1, paused=True)  # or frame 2 may take the only worker
    comp = job_template(python_step("pass", "Comp", frames="1-4"), name="Final")
    comp = farm.submit(comp, depends_on_frames=render, priority=90)
    farm.api.patch(f"/jobs/{render}", json={"action": "resume"}).raise_for_status()
    wait_until(lambda: cells(web, comp) == ["succeeded", *["blocked"] * 3], "the first frame")
    wait_until(lambda: cells(web, render)[1] == "running", "the second frame")
    assert "blocked waits for frames" in web.words(f"/jobs/{comp}", "legend")

    path, task_path = f"/jobs/{render}/requeue", f"/tasks/{render}.0.1"
    asked = web.question(path, frames="1")
    assert "Run 2 tasks again, in this job and 1 other?" in asked
    assert f"1 task of Comp (frame 1) in the job Final ({comp[:8]})" in asked
    assert "1 running task will be stopped first" in web.question(task_path, do="retry")
    assert web.question(task_path, do="skip").startswith("Skip frame 2?")

    skip = {"do": "skip", "step": "Render"}
    assert "renders 9" in web.errors(path, **skip, frames="9")["frames"]
    assert web.answer(path, **skip, frames="1")[0] == "neutral"
    skip |= {"frames": "1-2", "task": [f"{render}.0.2", f"{render}.0.3"]}
    assert re.search("will be stopped.* done already stays: 1 task", web.question(path, **skip))
    assert "skipped" not in cells(web, render)
    assert web.answer(path, **skip) == ("done", "3 frames skipped.")
    farm.wait_for_job(comp)
    assert cells(web, render) == ["succeeded", *["skipped"] * 3]
    assert "1 of 4 done · 3 skipped" in web.words(f"/jobs/{render}", "summary")
