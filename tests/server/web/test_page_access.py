"""Every route of the web page, for every kind of user and with bad input."""

import uuid
from contextlib import ExitStack

import pytest

from sqi.model.job_options import OPTIONS
from sqi.server.web.site import ROUTERS
from tests.support.farm import job_template, python_step
from tests.support.web.web_users import (
    csrf_of,
    is_sent_to_sign_in,
    new_token,
    sign_in,
    text_of,
    web_client,
)

ROLES = ["viewer", "submitter", "admin"]
ROUTES = [(method, it.path) for router in ROUTERS for it in router.routes for method in it.methods]
OPEN = {("GET", "/sign-in"), ("POST", "/sign-in"), ("GET", "/static/{name}")}
PRODUCT = {"product": "nuke-script-render", "param.SceneFile": "/a.nk", "param.Frames": "1-3"}
OPTION_FIELDS = {it.name: "" for it in OPTIONS}
MATCHING = {"matching": "", "matched": "", "filter.status": "", "filter.q": ""}
# For each form: the least role that may send it, and fields that make sense.
FORMS = {
    "/jobs": ("submitter", {"do": "priority", "job": "{job_id}", "priority": "7", **MATCHING}),
    "/jobs/{job_id}/edit": ("submitter", OPTION_FIELDS | {"name": "<x-y>", "add_frames": ""}),
    "/jobs/{job_id}/resubmit": ("submitter", {"project": "", "paused": "yes", "key": ""}),
    "/jobs/{job_id}/delete": ("submitter", {"confirmed": "no"}),
    "/settings/farms": ("admin", {"id": "default", "timeout_seconds": ""}),
    "/jobs/{job_id}/requeue": ("submitter", {"frames": "1", "step": "", "task": [], "do": ""}),
    "/tasks/{task_id}": ("submitter", {"do": "retry"}),
    "/workers/{worker_id}": ("admin", {"do": "disable"}),
    "/workers/{worker_id}/lending": (
        "admin",
        {"schedule": "", "idle_after_seconds": "", "on_return": ""},
    ),
    "/submit/fit": ("viewer", PRODUCT | {"queue": "", "priority": ""}),
    "/submit": ("submitter", PRODUCT | {"name": "", "queue": "", "priority": "", "key": ""}),
    "/settings/queues": (
        "admin",
        {"id": "", "name": "{new}", "farm": "", "priority": "", "cap": ""},
    ),
    "/settings/pools": ("admin", {"id": "", "name": "{new}", "seats": "1", "per": ""}),
    "/settings/notifications": (
        "admin",
        {"id": "", "url": "json://127.0.0.1:1/{new}", "owner": "nobody", "on-approval": "on"},
    ),
    "/settings/tokens": ("admin", {"id": "", "role": "viewer", "name": "", "days": ""}),
}
# The job has no pictures, and was not uploaded.
REFUSALS = {
    "/jobs/{job_id}/previews/{preview_id}": 404,
    "/jobs/{job_id}/files/{file_id}": 404,
    "/jobs/{job_id}/files.zip": 409,
    "/tasks/{task_id}/picture": 409,
}
BAD_VALUES = ["", "-1", "1.5", "2147483647", "9" * 30, "9" * 5000, "a\0b", "²", "'\"><x-y>{{%"]


@pytest.fixture(scope="module")
def farm(module_farm):
    """With one finished job, which belongs to the submitter."""
    farm = module_farm
    farm.start_server(announce="false")
    farm.tokens = {role: new_token(farm, role, name=role)["token"] for role in ROLES}
    worker_id = farm.start_worker(tags="markup=<x-y>")["id"]
    step = python_step("print('<x-y>')", "<x-y>", frames="1")
    job_id = farm.submit(job_template(step, name="<x-y>"), owner="submitter")
    farm.wait_for_job(job_id)
    task_id = farm.tasks(job_id)[0]["id"]
    farm.ids = {"job_id": job_id, "task_id": task_id, "worker_id": worker_id}
    farm.ids |= {"attempt_id": farm.attempts(task_id)[0]["id"], "name": "site.css"}
    farm.ids |= {"preview_id": "none", "file_id": 1}
    farm.api.post(f"/workers/{worker_id}/disable").raise_for_status()
    return farm


@pytest.fixture
def visit(farm):
    """Makes a client, and the fields that prove its forms to be its own."""
    with ExitStack() as stack:

        def visit(token=None, *, by_cookie=False):
            client = stack.enter_context(web_client(farm, None if by_cookie else token))
            client.event_hooks = {"response": [check_every_answer]}
            if by_cookie:
                sign_in(client, token)
            return client, {"csrf": csrf_of(client)} if by_cookie else {}

        yield visit


def check_every_answer(response):
    response.read()
    asked = f"{response.request!r:.200} {response.request.content[:200]}"
    assert response.status_code < 500, asked
    policy = dict(
        it.split(" ", 1) for it in response.headers["content-security-policy"].split("; ")
    )
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'"}
    assert response.headers["x-content-type-options"] == "nosniff"
    if response.headers.get("content-type", "").startswith("text/html"):
        assert response.headers["cache-control"] == "no-store"
        assert "<x-y>" not in response.text, asked
    if response.status_code >= 400:
        assert "problem" in response.text, asked
        assert text_of(response).strip()


def send(farm, client, method, path, fields=None, headers=None):
    address = path.format_map(farm.ids)
    if method == "GET":
        return client.get(address, params={"at": 0, **(fields or {})})
    ids = farm.ids | {"new": uuid.uuid4().hex}
    usual = {key: it and it.format_map(ids) for key, it in FORMS.get(path, ("", {}))[1].items()}
    return client.post(address, data=usual | (fields or {}), headers=headers)


def test_every_form_is_listed():
    assert {path for method, path in ROUTES if method != "GET"} == {*FORMS, "/sign-in", "/sign-out"}


def test_strangers_and_workers_see_nothing(farm, visit):
    nobody, guesser = visit()[0], visit("sqi_unknown")[0]
    worker, _ = visit(new_token(farm, "worker")["token"])
    for route in sorted(set(ROUTES) - OPEN):
        assert is_sent_to_sign_in(send(farm, nobody, *route)), route
        assert send(farm, guesser, *route).status_code == 401, route
        assert send(farm, worker, *route).status_code == 403, route
    for path in ("/sign-in", "/static/{name}"):
        assert send(farm, nobody, "GET", path).status_code == 200


@pytest.mark.parametrize("by_cookie", [True, False])
@pytest.mark.parametrize("role", ROLES)
def test_each_role_reads_every_page_and_sends_only_its_forms(farm, visit, role, by_cookie):
    client, proof = visit(farm.tokens[role], by_cookie=by_cookie)
    for path in (path for method, path in ROUTES if method == "GET"):
        expected = REFUSALS.get(path, 200)
        assert send(farm, client, "GET", path).status_code == expected, path
    for path, (least_role, _) in FORMS.items():
        response = send(farm, client, "POST", path, proof)
        is_allowed = ROLES.index(role) >= ROLES.index(least_role)
        assert response.status_code in ((200, 303, 409) if is_allowed else (403,)), response.text
        assert not is_sent_to_sign_in(response)


def test_a_submitter_cannot_change_the_job_of_another(farm, visit):
    client, proof = visit(new_token(farm, "submitter")["token"], by_cookie=True)
    of_job = (f"/jobs/{{job_id}}/{it}" for it in ("edit", "requeue", "delete"))
    for path in ("/jobs", *of_job, "/tasks/{task_id}"):
        assert send(farm, client, "POST", path, proof).status_code == 403, path


def test_no_form_is_taken_without_its_proof_or_from_another_origin(farm, visit):
    client, proof = visit(farm.admin_token, by_cookie=True)
    _, others_proof = visit(farm.admin_token, by_cookie=True)
    origins = ["null", "", "http://a.invalid", "http://127.0.0.1:1", f"{farm.url}.a.invalid"]
    foreign = [*({"Origin": it} for it in origins), {"Sec-Fetch-Site": "cross-site"}]
    for path in (path for method, path in ROUTES if method == "POST"):
        for headers in foreign:
            response = send(
                farm, client, "POST", path, proof | {"token": farm.admin_token}, headers
            )
            assert response.status_code == 403, path
            assert "another site" in text_of(response)
        for wrong in ({}, {"csrf": "é"}, others_proof) if path != "/sign-in" else ():
            response = send(farm, client, "POST", path, wrong, {"Origin": farm.url})
            assert response.status_code == 403, path
            assert "reload the page" in text_of(response)
    own = {"Origin": farm.url, "Sec-Fetch-Site": "same-origin"}
    assert send(farm, client, "POST", "/settings/tokens", proof, own).status_code == 200


@pytest.mark.parametrize(
    "route",
    [it for router in ROUTERS for it in router.routes if "GET" in it.methods],
    ids=lambda route: route.path,
)
def test_a_bad_address_gets_a_message(farm, visit, route):
    client, _ = visit(farm.admin_token)
    for parameter in route.dependant.query_params:
        for value in BAD_VALUES:
            send(farm, client, "GET", route.path, {parameter.alias: value})
    for parameter in route.dependant.path_params:
        job_id = farm.ids["job_id"]
        for value in ("x", "%00", "%ff", "%3Cx-y%3E", f"{job_id}.9.0", f"{job_id}.0.{'9' * 30}"):
            response = client.get(
                route.path.format_map(farm.ids | {parameter.name: value}) + "?at=0"
            )
            assert response.status_code in (400, 404), (parameter.name, value)


@pytest.mark.parametrize("path", FORMS)
def test_a_bad_field_gets_a_message(farm, visit, path):
    client, _ = visit(farm.admin_token)
    for name in FORMS[path][1]:
        for value in BAD_VALUES:
            send(farm, client, "POST", path, {name: value})
    for body in (b"\xff=%ff&&=", b"a=1&" * 6000, b"a" * 3_000_000):
        assert client.post(path.format_map(farm.ids), content=body).status_code >= 400
    for page in ("/", "/jobs", "/settings", "/jobs/{job_id}"):
        assert send(farm, client, "GET", page).status_code == 200
