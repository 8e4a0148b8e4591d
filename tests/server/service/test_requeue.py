"""A preview tells what a requeue then does, and both take what the limits state."""

from sqi.protocol.api import MAX_TASK_IDS
from tests.support.farm import job_template, python_step


def canceled_job(farm, *steps, **more):
    job_id = farm.submit(job_template(*steps, **more))
    farm.api.post(f"/jobs/{job_id}/cancel").raise_for_status()
    return job_id


def test_a_preview_names_whole_chunks_and_dependent_steps_and_changes_nothing(farm):
    chunks = {"defaultTaskCount": 10, "rangeConstraint": "CONTIGUOUS"}
    frames = {"name": "Frame", "type": "CHUNK[INT]", "range": "1-100", "chunks": chunks}
    job_id = canceled_job(
        farm,
        python_step("0", "Render", parameterSpace={"taskParameterDefinitions": [frames]}),
        python_step("0", "Movie", dependencies=[{"dependsOn": "Render"}]),
        python_step("0", "Apart"),
        extensions=["TASK_CHUNKING"],
    )
    said = farm.sqi("requeue", job_id, "--frames", "12,45", "--dry-run").stdout.splitlines()
    assert said[0].startswith("Would queue 3 tasks")
    assert said[1:] == [
        "  Render: 2 tasks, frames 11-20,41-50",
        "  Movie: 1 task; it depends on a step that runs again",
    ]
    assert farm.get(f"/jobs/{job_id}")["status"] == "canceled"
    assert farm.api.post(f"/jobs/{job_id}/requeue", json={"frames": "12,45"}).json()["retried"] == 3


def test_a_requeue_takes_as_many_task_ids_as_stated_and_asks_first_whose_job_it_is(farm):
    job_id = canceled_job(farm, python_step("0", frames="1-1000000"))
    path, ids = f"/jobs/{job_id}/requeue", [f"{job_id}.0.{n}" for n in range(MAX_TASK_IDS + 1)]
    refusal = farm.api.post(path, json={"task_ids": ids})
    assert refusal.status_code == 400
    assert "more than 100,000 tasks" in refusal.json()["detail"]
    assert farm.api.post(path, json={"task_ids": ids[1:]}).json()["retried"] == MAX_TASK_IDS
    token = farm.api.post("/tokens", json={"role": "submitter"}).json()["token"]
    with farm.client(token) as other:
        assert other.post(path, content="not even JSON").status_code == 403
