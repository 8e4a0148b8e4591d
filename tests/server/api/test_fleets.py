"""What the server keeps for a fleet's controller."""

import time

import pytest

from tests.support.farm import job_template, python_step
from tests.support.scripted_workers import ScriptedWorkers

CLAIM = {
    "controller_id": "one",
    "controller_host": "login1",
    "provider": "Slurm",
    "digest": "first",
    "max_workers": 5,
}

pytestmark = pytest.mark.own_server


def report(farm, expect=200, **fields):
    answer = farm.api.post("/fleets/cpu/reports", json={"controller_id": "one", **fields})
    assert answer.status_code == expect, answer.text
    return answer.json()


def fleet_tokens(farm):
    return [it for it in farm.get("/tokens") if it["name"] == "fleet cpu"]


def test_launches_are_reserved_once_and_outlast_the_server_with_their_token(farm):
    assert farm.api.put("/fleets/no_good", json=CLAIM).status_code == 400
    report(farm, 404, start_count=1, next_number=1)
    prefix = farm.api.put("/fleets/cpu", json=CLAIM).json()["launch_prefix"]
    assert farm.api.put("/fleets/cpu", json={**CLAIM, "controller_id": "two"}).status_code == 409
    secret = report(farm, start_count=2, next_number=1)["join_token"]
    report(farm, 409, start_count=2, next_number=1)
    [token] = fleet_tokens(farm)
    assert token["role"] == "worker"
    with ScriptedWorkers(farm) as workers:
        workers.join(f"{prefix}1", "blender", cpu_count=6)

    farm.server.kill()
    farm.server.wait()
    farm.sql(f"UPDATE tokens SET expires_at = 1 WHERE id = '{token['id']}'")
    farm.start_server()
    fleet = farm.api.put("/fleets/cpu", json=CLAIM).json()
    assert (fleet["launch_prefix"], fleet["starting_count"]) == (prefix, 1)
    assert (fleet["offer"]["cpu_count"], fleet["offer"]["applications"]) == (6, {"blender": []})
    with farm.client(secret) as joining:
        assert joining.post("/worker/enroll").status_code == 401
        report(farm)
        assert joining.post("/worker/enroll").is_success
        [(expires_at,)] = farm.sql(f"SELECT expires_at FROM tokens WHERE id = '{token['id']}'")
        assert expires_at <= time.time() + 900
        report(farm, released=[2])
        assert joining.post("/worker/enroll").status_code == 401
    assert farm.sql("SELECT count(*) FROM tokens WHERE name = 'fleet cpu'") == [(0,)]


def test_a_providers_words_reach_why_the_page_and_the_list_as_text(farm):
    prefix = farm.api.put("/fleets/cpu", json=CLAIM).json()["launch_prefix"]
    report(farm, start_count=4, next_number=1, waiting_words="<b>Priority\x1b")
    with ScriptedWorkers(farm) as workers:
        workers.join(f"{prefix}1")
        job = farm.submit(job_template(python_step("pass", frames="1-9")))
        said = "3 workers are starting in fleet cpu; Slurm says <b>Priority"
        for output in (farm.sqi("why", job).stdout, farm.sqi("fleet", "list").stdout):
            assert said in output
            assert "\x1b" not in output
        page = farm.api.get(f"{farm.url}/").text
        assert said.replace("<b>", "&lt;b&gt;") in page
        metrics = farm.api.get(f"{farm.url}/metrics").text
        assert 'sqi_fleet_workers{fleet="cpu",state="starting"} 3.0' in metrics
        assert 'sqi_fleet_workers{fleet="cpu",state="busy"} 1.0' in metrics
    farm.sqi("fleet", "forget", "CPU")
    assert (farm.get("/fleets"), fleet_tokens(farm)) == ([], [])
    assert "sqi fleet list" in farm.sqi("fleet", "forget", "cpu", expect=1).stderr
