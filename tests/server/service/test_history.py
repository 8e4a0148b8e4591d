"""The history of a real farm, through the API, the pages and `sqi history`."""

import json
from contextlib import closing

import pytest

from sqi.protocol import link as wire
from tests.support.farm import job_template, python_step, wait_until
from tests.support.scripted_workers import ScriptedWorkers
from tests.support.web.page_reader import PageReader
from tests.support.web.web_users import csrf_of, new_token, sign_in, web_client

pytestmark = pytest.mark.farm

TEMPLATE = job_template(python_step("pass", "Render", frames="7"), name="<b>Shot</b>")


@pytest.fixture(scope="module")
def farm(module_farm):
    module_farm.start_server()
    return module_farm


def told(farm, path="/history", **query):
    return [(it["actor"], it["action"]) for it in farm.get(path, **query)["items"]]


def test_the_first_tokens_are_the_farms_and_only_admins_learn_of_tokens(farm):
    assert told(farm, subject_kind="token")[:2] == [("farm", "created")] * 2
    ann, viewer = new_token(farm, "admin", name="Ann"), new_token(farm, "viewer", name="Vic")
    with farm.client(viewer["token"]) as client:
        assert client.get("/history", params={"subject_kind": "token"}).status_code == 403
        for query in ({}, {"subject": "Vic"}, {"subject_id": viewer["id"]}):
            assert '"token"' not in client.get("/history", params=query).text
    with farm.client(ann["token"]) as client:
        for _ in range(2):
            client.delete(f"/tokens/{viewer['id']}").raise_for_status()
    assert told(farm, subject="vic")[1:] == told(farm, actor="ANN") == [("Ann", "revoked")]
    assert viewer["token"] not in farm.api.get("/history").text


def test_a_token_named_farm_is_not_the_farm(farm):
    with farm.client(new_token(farm, "admin", name="farm")["token"]) as client:
        client.post("/usage-pools", json={"name": "mari", "max_concurrent": 1}).raise_for_status()
    assert told(farm, actor="farm", by_farm=False) == [("farm", "created")]
    assert told(farm, actor="farm", subject_kind="pool") == []
    assert "farm (token)" in farm.sqi("history", "--pool", "MARI").stdout
    with closing(PageReader(farm)) as pages:
        assert "mari created max_concurrent: 1 farm (token)" in pages.words("/history?subject=mari")


def test_a_page_acts_as_its_cookie_and_a_worker_as_the_farm(farm):
    with ScriptedWorkers(farm) as workers, web_client(farm) as browser:
        worker = workers.join("oak")
        job_id = farm.submit(TEMPLATE)
        worker.next(wire.Assign)
        sign_in(browser, new_token(farm, "admin", name="bob")["token"])
        form = {"do": "disable", "csrf": csrf_of(browser)}
        browser.post(f"/workers/{worker.id}", data=form).raise_for_status()
        farm.api.post(f"/workers/{worker.id}/revoke").raise_for_status()
    farm.api.delete(f"/workers/{worker.id}").raise_for_status()
    admin = farm.get("/auth/me")["display_name"]
    entries = json.loads(farm.sqi("history", "--worker", "oak", "--json").stdout)
    assert [(it["actor"], it["action"]) for it in entries] == [
        ("farm", "joined"),
        ("bob", "disabled"),
        (admin, "revoked"),
        ("farm", "disconnected"),
        (admin, "removed"),
    ]
    last = farm.get(f"/jobs/{job_id}/history")["items"][-1]
    assert last["detail"] == "frame 7 of Render: worker oak was disconnected"
    farm.api.post(f"/jobs/{job_id}/cancel").raise_for_status()


def test_the_history_of_a_deleted_job_can_be_asked_for(farm):
    job_id = farm.submit(TEMPLATE)
    farm.api.post(f"/jobs/{job_id}/cancel").raise_for_status()
    farm.api.delete(f"/jobs/{job_id}").raise_for_status()
    lines = farm.sqi("history", job_id[:6]).stdout.splitlines()[1:]
    assert [line.split()[3] for line in lines] == ["submitted", "canceled", "deleted"]
    assert told(farm, f"/jobs/{job_id}/history", actor="nobody") == []
    assert farm.api.get("/jobs/unknown/history").status_code == 404
    with closing(PageReader(farm)) as pages:
        assert "&lt;b&gt;Shot" in pages.part(f"/history?subject_id={job_id}", "history")


@pytest.mark.slow
def test_retention_is_the_farms_and_a_restart_adds_nothing(idle_farm):
    farm = idle_farm
    farm.start_server(retention="1s")
    job_id = farm.submit(TEMPLATE)
    farm.api.post(f"/jobs/{job_id}/cancel").raise_for_status()
    wait_until(lambda: told(farm)[-1] == ("farm", "deleted"), "the job to be removed")
    before = farm.get("/history")["items"]
    farm.sql("UPDATE history SET at = 0 WHERE subject_kind = 'token'")
    farm.server.kill()
    farm.server.wait()
    farm.start_server()
    wait_until(lambda: farm.get("/history")["items"] == before[2:], "old entries to be pruned")
