"""Sharing a worker and running out of its memory, through the commands."""

import json

import pytest

from tests.support.farm import job_template, python_step, wait_until
from tests.support.memory_groups import hog, memory_group


def test_tasks_run_side_by_side_and_are_told_their_share(farm, tmp_path):
    code = f"""
import os, time
open(os.path.join({str(tmp_path)!r}, "started{{{{Task.Param.Frame}}}}"), "w").close()
while sum(it.startswith("started") for it in os.listdir({str(tmp_path)!r})) < 2:
    time.sleep(0.02)
print("got", *map(os.environ.get, ["SQI_SHARES_WORKER", "SQI_CPU_COUNT", "SQI_RAM_MB"]))
"""
    farm.start_worker(config="hardware: {cpu_count: 6, ram_mb: 3000}")
    job_id = farm.submit(job_template(python_step(code, frames="1-2")), tasks_per_worker=2)
    farm.wait_for_job(job_id)
    assert all("got 1 3 1500" in farm.log(it["id"]) for it in farm.tasks(job_id))

    for given, kept in ((3, "3"), (" Auto", "auto")):
        answer = farm.api.patch(f"/jobs/{job_id}", json={"tasks_per_worker": given})
        assert answer.json()["tasks_per_worker"] == kept
    for bad in (0, 257, "two", "", "1.5", "9" * 5000):
        answer = farm.api.patch(f"/jobs/{job_id}", json={"tasks_per_worker": bad})
        assert answer.is_client_error
        assert "from 1 to 256, or auto" in answer.text
    refusal = farm.sqi("edit", job_id, "--tasks-per-worker", "many", expect=2)
    assert "from 1 to 256, or auto" in refusal.stderr


@pytest.mark.slow
def test_task_that_is_killed_for_memory_waits_for_a_larger_worker_and_runs_there(farm):
    code = f"if {{{{Task.Param.Frame}}}} == 1: {hog(600)}"
    with memory_group(400) as group:
        group.start_worker(farm, "small")
        job_id = farm.submit(job_template(python_step(code, frames="1-3")), retry_delay_seconds=0)
        wait_until(
            lambda: farm.get(f"/jobs/{job_id}")["task_counts"]["succeeded"] == 2, "the light frames"
        )
        why = farm.sqi("why", job_id).stdout
        assert "1 task (frame 1) ran out of memory with 400 MiB" in " ".join(why.split())
        (lack,) = json.loads(farm.sqi("demand", "--json").stdout)["unmet"]
        assert lack["requirement"] == "amount.worker.memory min 448 MiB (measured)"
        assert "448 MiB (measured)" in farm.tasks(job_id)[0]["unschedulable_reason"]

        assert "Retrying 1 task" in farm.sqi("retry", "--status", "running", "--yes").stdout
        wait_until(lambda: farm.get(f"/jobs/{job_id}")["lacking_memory_count"], "the second kill")

        farm.start_worker("large")
        farm.wait_for_job(job_id)
        attempts = farm.attempts(farm.tasks(job_id)[0]["id"])
        ends = [(it["worker_name"], it["is_out_of_memory"]) for it in attempts]
        assert ends == [("small", True), ("small", True), ("large", False)]
