"""Wranglers, the rules of queues, and whose a name is."""

import json

import pytest

from sqi.client import Client, ConflictError, ForbiddenError, NotFoundError, Template
from sqi.protocol.catalog import QueueRequest
from tests.support.farm import job_template, python_step

TEMPLATE = job_template(python_step("pass"))


@pytest.fixture(scope="module")
def farm(module_farm):
    module_farm.start_server()
    return module_farm


@pytest.fixture(scope="module")
def admin(farm):
    with Client(farm.url, farm.admin_token) as client:
        yield client


@pytest.fixture(scope="module")
def people(farm, admin):
    roles = {"ann": "submitter", "bob": "submitter", "wes": "wrangler"}
    tokens = {name: admin.create_token(role, name=name).token for name, role in roles.items()}
    clients = [farm.client(it) for it in tokens.values()]
    yield clients
    for client in clients:
        client.close()


def submit(person, **query):
    return person.post("/jobs", json=TEMPLATE, params=query)


def refusal(response):
    assert response.status_code == 403, response.text
    return response.json()["detail"]


def test_a_cap_refuses_a_chosen_priority_and_lowers_any_other(farm, admin, people):
    ann, _, wes = people
    admin.queues.create(QueueRequest(name="capped", max_priority=30))
    assert "give 30 or less" in refusal(submit(ann, queue_id="capped", priority=50))
    assert submit(wes, queue_id="capped", priority=90).json()["priority"] == 90
    job = submit(ann, queue_id="capped").json()
    path = f"/jobs/{job['id']}"
    assert job["priority"] == 30
    assert "31 is above 30" in refusal(ann.patch(path, json={"priority": 31}))
    assert "31 is above 30" in refusal(ann.post(f"{path}/resubmit", json={"priority": 31}))
    product = {"name": "plain", "template": json.dumps(TEMPLATE), "format": "json"}
    farm.api.post("/products", json=product).raise_for_status()
    wanted = {"queue_id": "capped", "priority": 31}
    assert "31 is above 30" in refusal(ann.post("/products/plain/jobs", json=wanted))
    assert ann.patch(path, json={"priority": 5}).json()["priority"] == 5
    assert ann.patch(path, json={"unset": ["priority"]}).json()["priority"] == 30

    path, move = f"/jobs/{submit(ann, priority=90).json()['id']}", {"queue_id": "capped"}
    assert ann.post(f"{path}/resubmit", json=move).json()["priority"] == 30
    assert "90 is above 30" in refusal(ann.patch(path, json=move | {"priority": 90}))
    assert ann.patch(path, json=move).json()["priority"] == 30


def test_a_queue_takes_jobs_only_from_those_it_names(admin, people):
    ann, bob, wes = people
    admin.queues.create(QueueRequest(name="anns", allowed_submitters=["Ann"]))
    assert submit(ann, queue_id="anns").status_code == 201
    assert "only from Ann, and you are bob" in refusal(submit(bob, queue_id="anns"))
    path, move = f"/jobs/{submit(bob).json()['id']}", {"queue_id": "anns"}
    assert "only from Ann" in refusal(bob.patch(path, json=move))
    assert "only from Ann" in refusal(bob.post(f"{path}/resubmit", json=move))
    assert wes.patch(path, json=move).is_success


def test_the_rules_outlast_a_client_that_does_not_know_them_until_they_are_lifted(farm, admin):
    farm.sqi("queues", "set", "ruled", "--max-priority", "60", "--allow", "ann")
    path = f"/queues/{admin.queues.find('ruled').id}"
    queue = farm.api.put(path, json={"name": "ruled", "priority": 2}).json()
    assert (queue["max_priority"], queue["allowed_submitters"]) == (60, ["ann"])
    assert farm.api.put(path, json={"name": "x", "allowed_submitters": [" "]}).status_code == 400
    farm.sqi("queues", "set", "ruled", "--max-priority", "none", "--allow-everyone")
    queue = farm.get(path)
    assert (queue["max_priority"], queue["allowed_submitters"]) == (None, [])


def test_an_owner_cannot_undo_a_wranglers_priority_until_it_is_handed_back(farm, admin, people):
    ann, _, wes = people
    admin.queues.create(QueueRequest(name="rush", priority=10))
    job_id = submit(ann).json()["id"]
    path = f"/jobs/{job_id}"
    assert admin.set_job_priority(job_id, 20).priority_set_by is None
    assert wes.patch(path, json={"priority": 10}).json()["priority_set_by"] == "wes"
    assert farm.sql(f"SELECT priority_set_by FROM jobs WHERE id = '{job_id}'") == [("wes",)]
    for undoing in ({"priority": 50}, {"unset": ["priority"]}, {"queue_id": "rush"}):
        assert "wes has set this job's priority" in refusal(ann.patch(path, json=undoing))
    assert ann.patch(path, json={"priority": 10, "project": "moth"}).is_success
    assert wes.patch(path, json={"unset": ["priority"]}).json()["priority_set_by"] is None
    assert ann.patch(path, json={"queue_id": "rush"}).is_success
    assert wes.patch(path, json={"queue_id": "default"}).json()["priority_set_by"] == "wes"


def test_a_name_goes_with_its_jobs_and_is_given_again_only_on_purpose(farm, admin):
    first = admin.create_token("submitter", name="cy")
    with Client(farm.url, first.token) as cy:
        job = cy.submit(Template.from_file(farm.write_template(TEMPLATE)))
    create = ("tokens", "create", "--role", "submitter", "--name", "Cy")
    assert "cy already has a token" in farm.sqi(*create, expect=1).stderr
    with Client(farm.url, farm.sqi(*create, "--replace").stdout.strip()) as cy:
        assert cy.set_job_priority(job.id, 7).priority == 7
        with pytest.raises(ForbiddenError):
            cy.tokens()
    assert admin.find_token(first.id).revoked_at

    admin.revoke_token(admin.find_token("cy").id)
    with pytest.raises(ConflictError, match="owns 1 job"):
        admin.create_token("submitter", name="cy", if_name_taken="refuse")
    admin.delete_job(job.id)
    assert admin.create_token("submitter", name="cy", if_name_taken="refuse").name == "cy"


def test_replacing_needs_an_earlier_token_and_leaves_an_admin(admin):
    with pytest.raises(NotFoundError, match="no such token to replace"):
        admin.create_token("viewer", name="nobody yet", if_name_taken="replace")
    with pytest.raises(ConflictError, match="the only admin"):
        admin.create_token("viewer", name=admin.whoami().display_name, if_name_taken="replace")
