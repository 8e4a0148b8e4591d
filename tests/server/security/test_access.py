"""Who may do what, on every route that the server has."""

import re

import pytest

from sqi.model.states import Outcome
from sqi.protocol import link as wire
from sqi.server.app import create_app
from tests.support.farm import job_template, python_step, wait_until
from tests.support.raw_link import enroll, hello, open_link

SUBMITTERS = {"submitter", "wrangler", "admin"}
PEOPLE = {"viewer", "fleet", *SUBMITTERS}
CALLERS = {*PEOPLE, "worker", "credential", "nobody"}

# The first line that matches a route says who may call it.
RULES = [
    (r"GET /(healthz|readyz|ca\.pem)", CALLERS),
    (r"GET (/api/v1)?/openapi\.json", CALLERS),
    (r"GET /api/v1/(auth/me|version)", CALLERS - {"nobody"}),
    (r"POST /api/v1/worker/enroll", {"worker", "admin"}),
    (r"\w+ /api/v1/worker/.*", {"credential"}),
    (r"\w+ /api/v1/tokens.*", {"admin"}),
    (r"\w+ /api/v1/notifications.*", {"admin"}),
    (r"GET .*|POST /api/v1/(jobs/check|jobs/.*/chunks|auth/links)", PEOPLE),
    (r"\w+ /api/v1/(jobs|scenes|tasks).*|POST /api/v1/products/.*/jobs", SUBMITTERS),
    (r"POST /api/v1/(file-store/missing|snapshots)", SUBMITTERS),
    (r"POST /api/v1/workers/.*/(disable|enable|release|evict)", {"wrangler", "admin"}),
    (r"\w+ /api/v1/fleets/.*", {"fleet", "admin"}),
    (r"DELETE /api/v1/workers/[^/]*", {"wrangler", "admin"}),
    (r".*", {"admin"}),
]


def create_token(farm, role, **more):
    response = farm.api.post("/tokens", json={"role": role, **more})
    assert response.status_code == 201, response.text
    return response.json()


@pytest.fixture
def secrets(farm):
    tokens = {role: create_token(farm, role)["token"] for role in (*PEOPLE, "worker")}
    return tokens | {"credential": enroll(farm)["credential"], "nobody": None}


@pytest.mark.own_server
def test_each_route_admits_exactly_the_roles_that_it_should(farm, secrets):
    paths = create_app().openapi()["paths"]
    routes = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    assert len(routes) > 35
    for caller, secret in secrets.items():
        with farm.client(secret) as client:
            for method, path in routes:
                rule = next(who for line, who in RULES if re.fullmatch(line, f"{method} {path}"))
                url = farm.url + re.sub(r"{[^}]*}", "absent.0.0", path)
                status = client.request(method, url, json={}).status_code
                if caller in rule:
                    assert status not in (401, 403, 500), (caller, method, path)
                else:
                    assert status == (403 if secret else 401), (caller, method, path)


@pytest.mark.own_server
def test_only_a_credential_opens_the_worker_link(farm, secrets):
    for caller, secret in secrets.items():
        with open_link(farm, secret, hello() if caller == "credential" else None) as link:
            assert isinstance(link.receive(), wire.Welcome) == (caller == "credential")


@pytest.mark.own_server
def test_a_submitter_changes_only_their_own_jobs(farm):
    template = job_template(python_step("pass"))
    ann, bob = (create_token(farm, "submitter", name=name)["token"] for name in ("ann", "bob"))
    with farm.client(ann) as owner, farm.client(bob) as other:
        job_id = owner.post("/jobs", json=template).json()["id"]
        assert other.post("/jobs", json=template, params={"owner": "ann"}).status_code == 403
        for method, path in [
            ("PATCH", f"/jobs/{job_id}"),
            ("POST", f"/tasks/{job_id}.0.0/cancel"),
            ("POST", f"/tasks/{job_id}.0.0/retry"),
            ("POST", f"/jobs/{job_id}/cancel"),
            ("POST", f"/jobs/{job_id}/retry"),
            ("DELETE", f"/jobs/{job_id}"),
        ]:
            assert other.request(method, path, json={"priority": 9}).status_code == 403, path
            assert owner.request(method, path, json={"priority": 9}).is_success, path


@pytest.mark.own_server
def test_tokens_are_stored_hashed_and_end_when_revoked_or_expired(farm):
    revoked = create_token(farm, "viewer")
    brief = create_token(farm, "viewer", expires_in_seconds=1)
    dump = str(farm.sql("SELECT * FROM tokens"))
    assert revoked["id"] in dump
    assert revoked["token"] not in dump + farm.api.get("/tokens").text + farm.output("server")
    with farm.client(revoked["token"]) as client:
        assert client.get("/jobs").status_code == 200
        farm.api.delete(f"/tokens/{revoked['id']}")
        assert "revoked" in client.get("/jobs").json()["detail"]
    with farm.client(brief["token"]) as client:
        wait_until(lambda: "expired" in client.get("/jobs").text, "the token to expire")


def test_a_worker_reports_only_on_its_own_attempts_and_can_be_revoked(farm):
    honest, other = enroll(farm), enroll(farm)
    job_id = farm.submit(job_template(python_step("pass")))
    with open_link(farm, honest["credential"], hello()) as first:
        _, assign = first.receive(), first.receive()
        with open_link(farm, other["credential"], hello()) as second:
            second.send(wire.Finished(assign.attempt_id, Outcome.SUCCEEDED))
            second.receive()
            assert second.receive() == wire.Acknowledge(assign.attempt_id)
            assert farm.get(f"/jobs/{job_id}")["task_counts"]["succeeded"] == 0
            with farm.client(other["credential"]) as client:
                path = f"/worker/attempts/{assign.attempt_id}/log?offset=0"
                assert client.put(path, content=b"forged").status_code == 404

            assert farm.api.post(f"/workers/{honest['worker_id']}/revoke").status_code == 204
            assert first.receive().kind == "revoked"
            assert second.receive().task_id == assign.task_id
    with open_link(farm, honest["credential"]) as again:
        assert again.receive().kind == "revoked"


@pytest.mark.own_server
def test_hostile_text_is_kept_as_text(farm):
    text = "'; DROP TABLE jobs; -- ../../x\r\nX-Injected: 1 %_\\ é"
    response = farm.api.post(
        "/jobs", json=job_template(python_step("pass")), params={"owner": text, "project": "a\0b"}
    )
    assert response.json()["owner"] == text
    assert "x-injected" not in response.headers
    farm.submit(job_template(python_step("pass")))
    assert farm.get("/jobs", owner=text)["total"] == 1
    assert farm.get("/jobs", search="%_")["total"] == 1
    assert farm.api.get("/attempts/..%2F..%2Fadmin-token/logs").status_code == 404
    half_a_character = b'{"role": "viewer", "name": "\\ud800"}'
    headers = {"Content-Type": "application/json"}
    assert farm.api.post("/tokens", content=half_a_character, headers=headers).status_code == 400
    assert "Traceback" not in farm.output("server")
