from contextlib import suppress

import psutil
import pytest

from sqi.connect.local import find_local_server
from tests.support.farm import job_template, python_step, wait_until

BAD_TEMPLATE = """\
specificationVersion: jobtemplate-2023-09
name: Bad
steps:
  - name: Work
    scirpt: {}
"""


def test_requests_need_a_token_and_failures_are_problems(farm):
    stranger = farm.client()
    assert stranger.get(f"{farm.url}/healthz").status_code == 200
    assert stranger.get(f"{farm.url}/readyz").status_code == 200
    refusal = stranger.get("/jobs")
    assert refusal.status_code == 401
    assert refusal.headers["content-type"] == "application/problem+json"
    assert refusal.json()["instance"] == refusal.headers["x-request-id"]
    assert farm.client("wrong").get("/jobs").status_code == 401
    assert (farm.server_dir / "admin-token").stat().st_mode & 0o077 == 0
    for path in ("/jobs/none", "/tasks/none", "/tasks/none.0.0/logs", "/workers/none", "/none"):
        assert farm.api.get(path).json()["status"] == 404, path
    assert "limit" in farm.api.get("/jobs?limit=0").json()["detail"]


def test_invalid_submission_names_the_place_and_stores_nothing(farm):
    refusal = farm.api.post("/jobs?source=shot.yaml", content=BAD_TEMPLATE)
    assert refusal.status_code == 422
    assert "shot.yaml:5" in refusal.json()["detail"]
    assert "scirpt" in refusal.json()["detail"]
    count = [{"name": "Count", "type": "INT"}]
    template = job_template(python_step("pass"), parameterDefinitions=count)
    for query in ({}, {"param.Count": "many"}, {"param.Count": "1", "param.Cuont": "1"}):
        refusal = farm.api.post("/jobs", json=template, params=query)
        assert refusal.status_code == 422
        assert "Count" in refusal.json()["detail"]
    assert farm.get("/jobs")["total"] == 0


@pytest.mark.own_server
def test_accepted_job_survives_a_kill_and_then_runs(farm):
    job_id = farm.submit(job_template(python_step("print('done')", frames="1-2")), priority=70)
    before = farm.get(f"/jobs/{job_id}")
    token = farm.admin_token
    farm.server.kill()
    farm.server.wait()
    farm.start_server()
    assert (farm.get(f"/jobs/{job_id}"), farm.admin_token) == (before, token)
    farm.start_worker()
    assert farm.wait_for_job(job_id)["task_counts"]["succeeded"] == 2


def test_tasks_without_rows_are_listed_canceled_and_retried(farm):
    steps = python_step("pass", frames="1-1000000"), python_step("pass", "Last")
    job_id = farm.submit(job_template(*steps))
    page = farm.get(f"/jobs/{job_id}/tasks", offset=999_999)
    assert page["total"] == 1_000_001
    assert [task["name"] for task in page["items"]] == ["Work Frame=1000000", "Last"]
    backwards = farm.get(f"/jobs/{job_id}/tasks", sort_dir="desc", limit=2)
    assert backwards["items"] == page["items"][::-1]
    task_id = f"{job_id}.0.41"
    assert farm.api.post(f"/tasks/{task_id}/retry").status_code == 409
    assert farm.api.post(f"/tasks/{task_id}/cancel").status_code == 202
    [canceled] = farm.get(f"/jobs/{job_id}/tasks", status="canceled")["items"]
    assert (canceled["id"], canceled["parameters"]) == (task_id, {"Frame": "42"})
    assert farm.api.post(f"/tasks/{task_id}/retry").json()["status"] == "ready"
    assert farm.api.post(f"/jobs/{job_id}/cancel").status_code == 204
    assert farm.get(f"/jobs/{job_id}")["task_counts"]["canceled"] == 1_000_001
    assert farm.api.post(f"/jobs/{job_id}/retry").json()["retried"] == 1_000_001
    assert farm.api.delete(f"/jobs/{job_id}").status_code == 204
    assert farm.api.get(f"/tasks/{task_id}").status_code == 404


@pytest.mark.parametrize(
    ("listen", "cause"),
    [("nonsense", "is not HOST:PORT"), ("taken", "another program already listens there")],
)
def test_bad_address_is_a_message(farm, listen, cause):
    address = farm.url.split("//")[1] if listen == "taken" else listen
    second = farm.spawn("second", "sqi-server", "serve", "--listen", address)
    assert second.wait() == 2
    assert cause in farm.output("second")
    assert "Traceback" not in farm.output("second")


def test_tasks_sort_by_name(farm):
    job_id = farm.submit(job_template(python_step("pass", frames=[3, 1, 2])))
    page = farm.get(f"/jobs/{job_id}/tasks", sort_by="name", offset=1)
    assert [task["name"] for task in page["items"]] == ["Work Frame=2", "Work Frame=3"]


@pytest.mark.own_server
def test_server_that_fails_to_start_leaves_the_running_one_local(farm):
    arguments = ("serve", "--with-worker", "--listen", "127.0.0.1:0")
    second = farm.spawn("second", "sqi-server", *arguments, env={"SQI_WORKER_LOG_LEVEL": "loud"})
    assert second.wait() == 2
    assert find_local_server().url == farm.url


def test_with_worker_is_a_whole_farm_that_outlives_its_worker_and_stops_cleanly(idle_farm):
    idle_farm.start_server("--with-worker")
    children = psutil.Process(idle_farm.server.pid).children

    def is_worker(process):
        with suppress(psutil.NoSuchProcess):  # the server first tries whether it can hide its data
            return "start" in process.cmdline()

    [worker] = wait_until(lambda: list(filter(is_worker, children())), "the worker")
    worker.kill()
    idle_farm.wait_for_job(idle_farm.submit(job_template(python_step("pass"))))
    idle_farm.server.terminate()
    assert idle_farm.server.wait() == 0
    assert "has stopped" in idle_farm.output("server")
    assert "Traceback" not in idle_farm.output("server")
