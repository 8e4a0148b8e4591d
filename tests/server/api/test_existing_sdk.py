"""sqi-sdk, unmodified. Its parsers turn a wrong field into an empty one, so values are asserted."""

import getpass
import json
import platform
from datetime import UTC, datetime, timedelta

import pytest
import sqi_client as sdk
import yaml

from sqi import __version__
from sqi.integrations.presets import preset_names
from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.gates import GatedTask

pytestmark = pytest.mark.own_server

LIVE_METHODS = {"events", "tail_task_logs_live"}  # tested with the event stream
ADMIN = getpass.getuser()
DEFAULTS = {"farm_id": "default", "queue_id": "default"}
QUICKLY = {"poll_interval": 0.05, "timeout": TIMEOUT_S}
UNMATCHED = job_template(python_step("pass", frames="1-5", attributes={"attr.absent": ["yes"]}))
WORKER_CONFIG = "worker: {compute_location: london, farm_id: default, queue_id: default}"


class Recorded:
    """Notes which methods the test itself calls."""

    def __init__(self, client):
        self._client = client
        self.used = set()

    def __getattr__(self, name):
        self.used.add(name)
        return getattr(self._client, name)


def values(thing, names):
    return tuple(getattr(thing, name) for name in names.split())


def assert_recent(thing, names):
    for moment in values(thing, names):
        assert abs(datetime.now(UTC) - moment) < timedelta(minutes=10)


def test_every_public_method(farm):
    worker_id = farm.start_worker(config=WORKER_CONFIG, tags="rack=7")["id"]
    client = Recorded(sdk.SqiClient(farm.url, token=farm.admin_token))
    check_the_server(client)
    check_collections(client)
    check_products(client)
    check_a_good_job(client, worker_id)
    check_a_bad_job(client, farm)
    check_control_and_paging(client)
    check_errors(client, farm)
    check_workers(client, farm, worker_id)
    client.close()
    public = {name for name in dir(sdk.SqiClient) if not name.startswith("_")}
    assert public - client.used == LIVE_METHODS


def check_the_server(client):
    assert client.ping() is client.ready() is True
    assert client.server_version().version == __version__
    me = client.me()
    assert values(me, "display_name kind roles") == (ADMIN, "token", ["admin"])
    assert {"jobs.submit_as", "products.manage"} <= set(me.permissions)


def check_collection(client, noun, first, second, reset, **derived):
    """`second` replaces `first`, and leaves out the fields that come back as `reset`."""
    create, get, update, delete = (
        getattr(client, f"{verb}_{noun}") for verb in ("create", "get", "update", "delete")
    )
    made = create(**first)
    assert {key: getattr(made, key) for key in first | derived} == first | derived
    assert_recent(made, "created_at updated_at")
    assert get(made.id) == made
    listed = getattr(client, f"list_{noun}s")()
    assert made in getattr(listed, "items", listed)
    assert made in getattr(client, f"iter_{noun}s")()
    with pytest.raises(sdk.ConflictError, match="already"):
        create(**first)
    changed = update(made.id, **second)
    assert {key: getattr(changed, key) for key in second | reset} == second | reset
    assert changed.created_at == made.created_at < changed.updated_at
    assert get(made.id) == changed
    delete(made.id)
    with pytest.raises(sdk.NotFoundError):
        get(made.id)


def check_collections(client):
    named, renamed = {"name": "london", "description": "The first"}, {"name": "paris"}
    retry = {"max_attempts": 4, "retry_delay_seconds": 0, "failure_limit": 9}
    group = named | retry | {"max_concurrent_tasks": 6}
    unset = dict.fromkeys(retry) | {"description": None, "max_concurrent_tasks": 0}
    check_collection(client, "farm", group, renamed, unset)
    in_farm = {"farm_id": "default"}
    queue = group | in_farm | {"priority": 7, "paused": True}
    check_collection(client, "queue", queue, renamed | in_farm, unset | {"paused": False})
    check_collection(
        client, "compute_location", named, renamed, {"worker_count": 0}, worker_count=1
    )
    storage = named | {"roots": {"london": "/mnt/proj", "cloud": "s3://proj"}}
    local = renamed | {"roots": {"paris": "/mnt/proj"}}
    check_collection(
        client, "storage_location", storage, local, {"type": "filesystem"}, type="mixed"
    )
    pool = {"name": "nuke", "max_concurrent": 3, "server_hint": "4101@licences"}
    wider = {"name": "nuke", "max_concurrent": 5}
    check_collection(client, "usage_pool", pool, wider, {"available": 5}, available=3)


def check_products(client):
    count = {"name": "Count", "type": "INT", "default": 2, "minValue": 1, "maxValue": 9}
    count["userInterface"] = {"control": "SPIN_BOX", "label": "How many", "groupLabel": "Size"}
    step = python_step("pass", frames="1-{{Param.Count}}")
    fields = {
        "name": "studio/count",
        "template": json.dumps(job_template(step, parameterDefinitions=[count])),
        "format": "json",
        "title": "Count",
        "description": "Counts",
        "readme": "# Count",
        "category": "Tools",
        "version": "1.0",
    }
    made = client.create_product(**fields)
    assert made == sdk.Product(**fields, source="custom") == client.get_product(made.name)
    built_in = [it for it in preset_names() if it != "blender-read-scene"]
    assert [it.name for it in client.list_products()] == [*built_in, made.name]
    assert [it.source for it in client.iter_products()][-2:] == ["builtin", "custom"]
    (parameter,) = client.get_product_parameters(made.name)
    assert values(parameter, "name type default min_value max_value") == ("Count", "INT", *"219")
    look = values(parameter.user_interface, "control label group_label")
    assert look == ("SPIN_BOX", "How many", "Size")

    options = {"owner": "ann", "project": "ring", "priority": 70, "max_attempts": 2}
    job = client.submit_product_job(
        made.name, **DEFAULTS, **options, job_name="One", submitter="x", parameters={"Count": "1"}
    )
    assert {key: getattr(job, key) for key in options} == options
    assert (job.name, job.submitter, job.task_counts.total) == ("One", ADMIN, 1)
    assert client.wait_for_job(job.id, **QUICKLY).status == sdk.JobStatus.COMPLETED

    changed = client.update_product(made.name, template=made.template, format="json", title="New")
    assert values(changed, "title version") == ("New", "")
    client.delete_product(made.name)
    with pytest.raises(sdk.NotFoundError):
        client.get_product(made.name)


def check_a_good_job(client, worker_id):
    first = python_step("print('frame', {{Task.Param.Frame}})", "Render", frames="7")
    second = python_step("pass", "Encode", dependencies=[{"dependsOn": "Render"}])
    text = yaml.safe_dump(json.loads(json.dumps(job_template(first, second, name="Shot"))))
    job = client.submit_and_wait(text, **DEFAULTS, **QUICKLY, failure_limit=4)
    assert values(job, "name status template_format priority") == ("Shot", "completed", "yaml", 50)
    assert values(job, "farm_id queue_id owner") == ("default", "default", ADMIN)
    assert values(job.task_counts, "total succeeded") == (2, 2)
    assert job.effective_retry == sdk.EffectiveRetryPolicy(3, 5, 4)
    assert_recent(job, "created_at updated_at started_at completed_at")
    assert [values(step, "name step_order status depends_on") for step in job.steps] == [
        ("Render", 0, "completed", []),
        ("Encode", 1, "completed", ["Render"]),
    ]
    assert client.get_job(job.id) == job

    task = client.list_job_tasks(job.id).items[0]
    assert client.get_task(task.id) == task
    assert values(task, "job_id step_id status") == (job.id, job.steps[0].id, "succeeded")
    assert values(task, "parameters assigned_worker_id") == ({"Frame": "7"}, worker_id)
    assert_recent(task, "created_at updated_at assigned_at")
    (attempt,) = client.list_task_attempts(task.id)
    assert values(attempt, "attempt_number status exit_code") == (1, "succeeded", 0)
    assert attempt.worker_id == worker_id
    assert_recent(attempt, "started_at ended_at")
    page = client.get_task_logs(task.id)
    assert "frame 7\n" in "".join(chunk.data for chunk in page.items)
    assert values(page.items[0], "task_id stream") == (task.id, "stdout")
    assert_recent(page.items[0], "at received_at")
    assert page.after_nats_seq == page.items[-1].nats_seq > 0
    assert client.get_task_logs(task.id, after_nats_seq=page.after_nats_seq).items == []


def check_a_bad_job(client, farm):
    cure = farm.root / "cure"
    code = f"import os; raise SystemExit(0 if os.path.exists({str(cure)!r}) else 3)"
    template = job_template(python_step(code))
    job = client.submit_and_wait(template, **DEFAULTS, **QUICKLY, max_attempts=1)
    assert values(job, "status failed_attempts template_format") == ("failed", 1, "json")
    (task,) = client.iter_job_tasks(job.id, status=sdk.TaskStatus.FAILED)
    assert "3" in task.failure_reason
    summary = values(job.failure_summary, "failed_count dominant_reason distinct_reasons")
    assert summary == (1, task.failure_reason, 1)
    assert client.retry_job(job.id) == sdk.RetryJobResult(job.id, 1)
    assert client.wait_for_job(job.id, **QUICKLY).status == "failed"
    cure.touch()
    assert client.retry_task(task.id) == sdk.RetryResult(task.id, "ready")
    assert client.wait_for_job(job.id, **QUICKLY).status == "completed"
    attempts = [values(it, "attempt_number exit_code") for it in client.list_task_attempts(task.id)]
    assert attempts == [(1, 3), (2, 3), (3, 0)]


def check_control_and_paging(client):
    ids = [
        client.submit_job(UNMATCHED, **DEFAULTS, project="paged", priority=priority).id
        for priority in (10, 30, 20)
    ]
    page = client.list_jobs(project="paged", limit=2, offset=1)
    assert ([it.id for it in page.items], page.total, page.limit, page.offset) == (ids[1:], 3, 2, 1)
    ranked = client.iter_jobs(project="paged", sort_by="priority", sort_dir="desc", limit=2)
    assert [job.priority for job in ranked] == [30, 20, 10]
    tasks = list(client.iter_job_tasks(ids[0], limit=2))
    assert [task.parameters["Frame"] for task in tasks] == list("12345")

    assert client.pause_job(ids[0]).status == "paused"
    assert [job.id for job in client.iter_jobs(status=sdk.JobStatus.PAUSED)] == ids[:1]
    assert client.resume_job(ids[0]).status == "pending"
    assert client.set_job_priority(ids[0], 99).priority == 99
    assert client.cancel_task(tasks[0].id) == sdk.CancelResult(tasks[0].id, "canceled")
    later = client.submit_job(UNMATCHED, **DEFAULTS, depends_on=ids[:2])
    assert values(later, "status depends_on") == ("blocked", ids[:2])
    client.cancel_job(ids[0])
    client.cancel_job(ids[0])
    assert client.get_job(ids[0]).task_counts.canceled == 5
    assert client.get_job(later.id).status == "canceled"
    with pytest.raises(sdk.ConflictError):
        client.pause_job(ids[0])
    client.delete_job(ids[1])
    assert client.list_jobs(project="paged").total == 2


def check_errors(client, farm):
    with pytest.raises(sdk.NotFoundError, match="there is no job 'absent'"):
        client.get_job("absent")
    with pytest.raises(sdk.ValidationError, match="specificationVersion"):
        client.submit_job("name: x\n", **DEFAULTS)
    with pytest.raises(sdk.BadRequestError, match="sort_by"):
        client.list_jobs(sort_by="colour")
    with (
        sdk.SqiClient(farm.url, token="wrong") as stranger,
        pytest.raises(sdk.SqiAuthError, match="does not know the token"),
    ):
        stranger.list_jobs()


def check_workers(client, farm, worker_id):
    gated = GatedTask(farm)
    worker = client.get_worker(worker_id)
    assert values(worker, "farm_id queue_id compute_location") == ("default", "default", "london")
    assert values(worker, "status version ip_address") == ("online", __version__, "127.0.0.1")
    assert (worker.os, worker.tags["rack"]) == (platform.system().lower(), "7")
    assert all(values(worker, "hostname os_version cpu_count ram_mb"))
    assert_recent(worker, "registered_at updated_at last_heartbeat_at")
    (current,) = worker.current_tasks
    assert values(current, "id job_id status") == (gated.id, gated.job_id, "running")
    assert [it.id for it in client.iter_workers(compute_location="london")] == [worker_id]
    assert client.list_workers(status=sdk.WorkerStatus.OFFLINE).total == 0
    with pytest.raises(sdk.ConflictError):
        client.remove_worker(worker_id)

    assert client.disable_worker(worker_id) == sdk.WorkerAction(worker_id, "disabled")
    tailed = ""
    for chunk in client.tail_task_logs(gated.id, poll_interval=0.05):
        tailed += chunk.data
        gated.open()
    assert "waiting\npassed\n" in tailed
    assert tailed == farm.log(gated.id)
    assert client.enable_worker(worker_id) == sdk.WorkerAction(worker_id, "online")

    farm.workers["worker"].terminate()
    wait_until(lambda: client.get_worker(worker_id).removable, "the worker to leave")
    client.remove_worker(worker_id)
    assert client.list_workers().total == 0
