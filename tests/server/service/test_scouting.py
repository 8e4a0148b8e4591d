"""Scouts and a choice of workers, on a real farm."""

import pytest
from PIL import Image

from tests.support.farm import job_template, python_step, wait_until


@pytest.mark.own_server
def test_a_held_job_shows_its_scouts_and_predicts_the_rest_across_a_restart(farm):
    picture = farm.root / "frame.png"
    Image.new("RGB", (8, 8)).save(picture)
    code = f"print('sqi_preview: {picture}'); print('sqi_output: {picture}')"
    render = python_step(code, "Render", frames="1-5", amounts={"amount.worker.vcpu": 0.5})
    movie = python_step("pass", "Movie", dependencies=[{"dependsOn": "Render"}])
    job_id = farm.submit(job_template(render, movie), scout=3, hold=True, max_workers=1)
    path = f"/jobs/{job_id}"
    assert farm.get(path)["scouting"]["predicted_seconds"] is None
    farm.start_worker()

    def awaits_approval():
        job = farm.get(path)
        return job["awaits_approval"] and all(it["preview_ids"] for it in job["scouting"]["tasks"])

    wait_until(awaits_approval, "the pause for approval")
    farm.server.kill()
    farm.server.wait()
    farm.start_server()
    job = farm.get(path)
    scouting, tasks = job["scouting"], job["scouting"]["tasks"]
    assert (job["status"], job["awaits_approval"]) == ("paused", True)
    assert "approval" in job["waiting_reason"]
    assert [(it["frames"], it["output_paths"]) for it in tasks] == [
        (frame, [str(picture)]) for frame in "135"
    ]
    assert (scouting["remaining_task_count"], scouting["unmeasured_steps"]) == (2, ["Movie"])
    mean_s = sum(it["seconds"] for it in tasks) / 3
    assert scouting["predicted_seconds"] == pytest.approx(mean_s)  # both fit on the worker at once
    assert scouting["predicted_core_hours"] == pytest.approx(2 * 0.5 * mean_s / 3600)
    assert farm.api.patch(path, json={"action": "resume"}).status_code == 200
    assert farm.wait_for_job(job_id)["scouting"]["remaining_task_count"] == 0


def test_a_job_that_allows_no_worker_is_unschedulable_beside_its_like(farm):
    farm.start_worker("render01")
    template = job_template(python_step("pass", frames="1-2"))
    typo, paused = farm.submit(template, only="rendr01"), farm.submit(template, paused=True)
    counts = {it["id"]: it["task_counts"]["unschedulable"] for it in farm.get("/jobs")["items"]}
    assert counts == {typo: 2, paused: 0}
    (step,) = farm.get(f"/jobs/{typo}/why")["steps"]
    assert (step["verdict"], step["fitting_worker_count"]) == ("unmatched", 0)
    assert [it["kind"] for it in step["reasons"]] == ["none_allowed", "unknown_worker"]
    last = step["funnel"][-1]
    assert (last["requirement"], last["ruled_out"], last["remaining"]) == ("--only rendr01", 1, 0)
    assert "--only rendr01" in farm.tasks(typo)[0]["unschedulable_reason"]
