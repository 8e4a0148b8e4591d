"""What the API stores about farms, queues and jobs changes what real workers do."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import SMALL, waiting_for

QUICK = job_template(python_step("pass"))
FAILING = job_template(python_step("raise SystemExit(1)"))


def create(farm, path, **fields):
    response = farm.api.post(path, json=fields)
    assert response.status_code == 201, response.text
    return response.json()


def change(farm, path, record, **fields):
    response = farm.api.put(f"{path}/{record['id']}", json=record | fields)
    assert response.status_code == 200, response.text


def attempts_of(farm, job_id):
    return farm.get(f"/jobs/{job_id}/attempts")["items"]


def restart(farm):
    farm.server.kill()
    farm.server.wait()
    farm.start_server()


def test_queue_priority_pause_and_caps(farm):
    studio = create(farm, "/farms", name="studio", max_concurrent_tasks=1)
    low, high, held = (
        create(farm, "/queues", farm_id=studio["id"], name=f"q{rank}", priority=rank, paused=paused)
        for rank, paused in ((0, False), (1, False), (2, True))
    )
    gate = farm.root / "open"
    code = waiting_for(gate)
    gated = job_template(python_step(code, frames="1-3", amounts=SMALL))
    small = job_template(python_step("pass", amounts=SMALL))
    outbidding = farm.submit(small, queue_id=low["id"], priority=100)
    urgent = farm.submit(small, queue_id=high["id"], priority=1)
    waiting = farm.submit(gated, queue_id=held["id"])
    farm.start_worker()
    farm.wait_for_job(outbidding)
    (first,), (second,) = attempts_of(farm, urgent), attempts_of(farm, outbidding)
    assert first["ended_at"] <= second["started_at"]
    assert attempts_of(farm, waiting) == []

    # A change is answered only once the scheduler has placed all that it can.
    change(farm, "/queues", held, paused=False, max_concurrent_tasks=2)
    assert len(attempts_of(farm, waiting)) == 1
    change(farm, "/farms", studio, max_concurrent_tasks=0)
    assert len(attempts_of(farm, waiting)) == 2
    assert farm.get(f"/queues/{held['id']}")["running_task_count"] == 2
    assert farm.api.delete(f"/farms/{studio['id']}").status_code == 409
    gate.touch()
    farm.wait_for_job(waiting)


def test_a_bound_worker_its_location_and_inherited_retries(farm):
    studio = create(farm, "/farms", name="studio", max_attempts=5, retry_delay_seconds=0)
    queue = create(farm, "/queues", farm_id=studio["id"], name="lighting", max_attempts=2)
    here = {"queue_id": queue["id"]}

    def located(place):
        return job_template(
            python_step("pass", attributes={"attr.worker.computelocation": [place]})
        )

    passed_over = [farm.submit(QUICK, priority=99), farm.submit(located("paris"), **here)]
    worker = farm.start_worker(config="worker: {farm_id: studio, compute_location: london}")
    farm.wait_for_job(farm.submit(located("london"), **here))
    assert [attempts_of(farm, job_id) for job_id in passed_over] == [[], []]
    assert worker["farm_id"] == studio["id"]
    assert farm.get("/workers", farm_id=studio["id"])["total"] == 1

    job = farm.wait_for_job(farm.submit(FAILING, **here), "failed")
    assert job["max_attempts"] is None
    inherited = {"max_attempts": 2, "retry_delay_seconds": 0, "failure_limit": 0}
    assert job["effective_retry"] == inherited
    assert len(attempts_of(farm, job["id"])) == 2

    change(farm, "/farms", studio, failure_limit=1)
    path = f"/jobs/{farm.submit(FAILING, **here)}"
    wait_until(lambda: farm.get(path)["status"] == "paused", "the job to pause itself")
    assert farm.get(path)["failed_attempts"] == 1
    assert "fail" in farm.get(path)["park_reason"]
    resumed = farm.api.patch(path, json={"action": "resume", "failure_limit": 0}).json()
    assert (resumed["park_reason"], resumed["failed_attempts"]) == (None, 0)
    farm.wait_for_job(resumed["id"], "failed")


@pytest.mark.own_server
def test_dependencies_hold_across_a_restart_and_on_ended_jobs(farm):
    good, bad = farm.submit(QUICK), farm.submit(FAILING, max_attempts=1)
    after_good = farm.submit(QUICK, depends_on=good, priority=99)
    after_both = farm.submit(QUICK, depends_on=[good, bad])
    restart(farm)
    assert {it["id"] for it in farm.get("/jobs", status="blocked")["items"]} == {
        after_good,
        after_both,
    }
    farm.start_worker()
    started_at = farm.wait_for_job(after_good)["started_at"]
    assert farm.wait_for_job(good)["completed_at"] <= started_at
    farm.wait_for_job(after_both, "canceled")
    assert attempts_of(farm, after_both) == []

    farm.wait_for_job(farm.submit(QUICK, depends_on=good))
    for other, cause in ((bad, "ended as failed"), ("absent", "no job")):
        refused = farm.api.post("/jobs", json=QUICK, params={"depends_on": other})
        assert refused.status_code == 422
        assert cause in refused.json()["detail"]

    task_id = farm.tasks(good)[0]["id"]
    requeued = farm.api.post(f"/jobs/{good}/requeue", json={"task_ids": [task_id]})
    assert requeued.json()["retried"] == 1
    farm.wait_for_job(good)
    assert [it["status"] for it in farm.attempts(task_id)] == ["succeeded"] * 2


@pytest.mark.own_server
def test_one_idempotency_key_gives_one_job(farm):
    def submit(client, template=QUICK):
        return client.post("/jobs", json=template, headers={"Idempotency-Key": "shot-7"})

    with ThreadPoolExecutor(8) as threads:
        (job_id,) = set(threads.map(lambda _: submit(farm.api).json()["id"], range(8)))
    farm.api.post(f"/jobs/{job_id}/cancel")
    restart(farm)
    repeat = submit(farm.api).json()
    assert (repeat["id"], repeat["status"]) == (job_id, "canceled")
    assert submit(farm.api, FAILING).status_code == 422
    assert farm.get("/jobs")["total"] == 1
    with farm.client(create(farm, "/tokens", role="submitter", name="ann")["token"]) as other:
        assert submit(other).json()["id"] != job_id
