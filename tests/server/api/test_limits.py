"""Past a limit the server refuses clearly, and goes on serving."""

import json

import pytest
from fastapi import HTTPException
from websockets.exceptions import ConnectionClosed

from sqi.protocol import link as wire
from sqi.server.http import bodies
from sqi.server.workers import logs
from tests.support.builders import profile
from tests.support.farm import job_template, python_step, wait_until
from tests.support.raw_link import enroll, hello, open_link

pytestmark = pytest.mark.own_server

JSON = {"Content-Type": "application/json"}


def test_large_and_deep_requests_are_refused(farm):
    def stream(mebibytes):
        return (b" " * 2**20 for _ in range(mebibytes))

    for path, body in [("/jobs", b" " * 2**24), ("/jobs", stream(9)), ("/tokens", stream(2))]:
        response = farm.api.post(path, content=body, headers=JSON)
        assert response.status_code == 413
        assert "limit of" in response.json()["detail"]
    with farm.client() as stranger:
        assert stranger.post("/tokens", content=stream(2), headers=JSON).status_code == 413
    assert farm.api.post("/tokens", content=b"[" * 500_000, headers=JSON).status_code == 400
    assert farm.get("/jobs")["total"] == 0
    assert "Traceback" not in farm.output("server")


def test_guessing_tokens_is_throttled_without_locking_anybody_out(farm):
    with farm.client() as client:

        def status_for(token):
            return client.get("/jobs", headers={"Authorization": f"Bearer {token}"}).status_code

        assert {status_for("stale") for _ in range(30)} == {401}
        assert [status_for(f"guess{n}") for n in range(21)] == [401] * 19 + [429] * 2
        assert status_for(farm.admin_token) == 200


def test_the_link_refuses_what_is_too_large_or_malformed(farm):
    credential = enroll(farm)["credential"]
    for greeting, words in [
        (hello(profile(*(f"tag{n}" for n in range(2001)))), "the limit is 2,000"),
        (hello(profile("tag=" + "x" * 2000)), "the limit is 1,024"),
        (hello(protocol=0), "upgrade the worker"),
        (hello(protocol=99), "upgrade the server"),
        (wire.Heartbeat(), "bad Hello"),
    ]:
        with open_link(farm, credential, greeting) as link:
            assert words in link.receive().message
    assert farm.get("/workers")["total"] == 0
    with open_link(farm, credential, hello()) as link:
        link.receive()
        link.send(wire.Finished("attempt", "failed", exit_code=2**70))
        assert "exit_code" in link.receive().message
    with open_link(farm, credential, hello()) as link:
        link.receive()
        with pytest.raises(ConnectionClosed):  # noqa: PT012 - either call may meet the close
            link.socket.send(b" " * (wire.MAX_WORKER_FRAME_BYTES + 1))
            link.receive()
    assert "reloading" not in farm.output("server")


def test_the_server_stores_no_more_of_a_log_than_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_MOST_STORED_BYTES", 10)
    files = logs.LogFiles(tmp_path)
    assert [files.append("job", "attempt", at, b"x" * 8) for at in (0, 8, 10)] == [8, 10, 10]


def test_retention_removes_ended_jobs_with_their_logs(idle_farm):
    farm = idle_farm
    farm.start_server(retention="3s")
    farm.start_worker()
    waiting = farm.submit(job_template(python_step("0", attributes={"attr.tag.none": ["true"]})))
    ended = farm.submit(job_template(python_step("print('hello')")))
    farm.wait_for_job(ended)
    assert list((farm.server_dir / "logs").rglob("*.log"))
    wait_until(lambda: not list((farm.server_dir / "logs").rglob("*.log")), "the log to go")
    assert [job["id"] for job in farm.get("/jobs")["items"]] == [waiting]


def test_a_name_in_place_of_the_templates_has_the_same_limit(farm):
    for longest, more in [(128, {}), (512, {"extensions": ["FEATURE_BUNDLE_1"]})]:
        template = job_template(python_step("0"), **more)
        farm.submit(template, name="n" * longest)
        refusal = farm.api.post("/jobs", json=template, params={"name": "n" * (longest + 1)})
        assert refusal.status_code == 400
        assert str(longest) in refusal.json()["detail"]


@pytest.mark.parametrize("item", [1, [], {}, 'a,"[{\\', "\\"])
def test_the_items_of_a_body_are_counted_whatever_its_texts_hold(item):
    def body(count):
        return json.dumps({"items": {str(key): item for key in range(count - 1)}}).encode()

    assert bodies.limit_items(body(bodies.MAX_JSON_ITEMS))
    with pytest.raises(HTTPException, match="more than 10,000 items"):
        bodies.limit_items(body(bodies.MAX_JSON_ITEMS + 1))
