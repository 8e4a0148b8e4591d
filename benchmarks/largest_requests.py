"""Every route and page, asked for the most that it gives. `ask` is `Session.ask` in `loop.py`."""

import json

from websockets.sync.client import connect

from benchmarks import largest
from benchmarks.frames import linked_job
from benchmarks.rig import command_job
from sqi.files.packs import PackWriter, hash_of
from sqi.model.files.manifest import MAX_FILES, MAX_OUTPUT_FILES
from sqi.model.frames.scouts import MAX_SCOUT
from sqi.model.lending.schedule import MAX_ENTRIES
from sqi.model.profile import MAX_CAPABILITIES, MAX_TEXT_LENGTH
from sqi.model.states import Outcome
from sqi.model.task_report import MAX_OUTPUTS, ReportedOutput, TaskReport
from sqi.model.usage.query import MOST_ROWS
from sqi.protocol import link as wire
from sqi.protocol.api import MAX_PAGE_ITEMS, MAX_TASK_IDS
from sqi.protocol.files import ATTEMPT_PATH, MAX_HASHES
from sqi.protocol.fleets import MAX_LAUNCHES_PER_REPORT
from sqi.server.api.event_socket import MAX_SUBSCRIPTIONS
from sqi.server.http.bodies import MAX_JSON_BYTES
from sqi.server.service.submitting.added_frames import MAX_ADDED_RANGES
from sqi.store.reports import MAX_COMPARED_OUTPUTS
from tests.support.builders import profile
from tests.support.raw_link import enroll, hello, open_link

_FULL_PAGE = {"limit": MAX_PAGE_ITEMS}
_JOB = "/api/v1/jobs/{job_id}"
_JPEG = b"\xff\xd8\xff" + bytes(wire.MAX_PREVIEW_BYTES - 5) + b"\xff\xd9"
_MOST_FORM_FIELDS = 4990


def first_requests(session, _stored):
    """Whatever is built at its first use. An unknown path is compared with every route."""
    session.ask("GET /static/{name}", "site.css")
    session.ask("GET /api/v1/absent", expect=404)
    for path in ("/openapi.json", "/api/v1/openapi.json", "/api/v1/products", "/submit", "/"):
        session.ask(f"GET {path}")
    for path in ("/healthz", "/readyz", "/api/v1/version", "/api/v1/address", "/api/v1/auth/me"):
        session.ask(f"GET {path}")
    session.ask("GET /ca.pem", expect=404)


def a_million_finished_tasks(session, stored):
    ask, task, attempt = session.ask, f"{stored.million}.0.0", f"{stored.million}-0"
    _read_job(ask, stored.million)
    ask("GET /api/v1/tasks/{task_id}", task)
    ask("GET /api/v1/tasks/{task_id}/attempts", task)
    ask("GET /api/v1/attempts/{attempt_id}", attempt)
    ask("GET /api/v1/tasks/{task_id}/logs", task, params=_FULL_PAGE)
    ask("GET /api/v1/attempts/{attempt_id}/logs", attempt, params=_FULL_PAGE)
    for words in ("absent", "Fra"):
        ask("GET /tasks/{task_id}", task, params={"q": words})
    ask("GET /attempts/{attempt_id}/log", attempt, params={"at": 0})
    ask("GET /attempts/{attempt_id}/download", attempt)


def a_requeue_of_100000_scattered_tasks(session, stored):
    ask, job = session.ask, stored.million
    ids = [f"{job}.0.{index}" for index in range(1, 10 * MAX_TASK_IDS, 10)]
    _requeue(ask, job, frames=",".join(map(str, range(5, 10**6, 10))))
    _read_job(ask, job)
    _cancel_and_retry(ask, job)
    _requeue(ask, job, task_ids=ids)
    ask("POST /api/v1/tasks/{task_id}/cancel", ids[-1])
    ask("POST /api/v1/tasks/{task_id}/retry", ids[-1])
    ask("POST /tasks/{task_id}", ids[-1], data={"do": "cancel"})
    ask(f"DELETE {_JOB}", job)


def frames_1_to_100000_on_50_steps(session, _stored):
    ask = session.ask
    job = ask("POST /api/v1/jobs", json=largest.steps(50, "1-100000")).json()["id"]
    ask(f"POST {_JOB}/cancel", job)
    _requeue(ask, job, frames="1-100000")
    ask("POST /jobs/{job_id}/requeue", job, data={"frames": "1-100000"})
    ask(f"DELETE {_JOB}", job)


def scattered_edits_of_a_million_linked_frames(session, _stored):
    ask = session.ask
    job = ask("POST /api/v1/jobs", json=linked_job(), params={"param.Chunk": 10}).json()["id"]
    later = ask("POST /api/v1/jobs", json=linked_job(), params={"depends_on_frames": job})
    ask(f"POST {_JOB}/skip", job, json={"frames": "1-99999:2"})
    _read_job(ask, job)
    added = ",".join(str(2 * 10**6 + number**2) for number in range(MAX_ADDED_RANGES))
    for change in ({"parameters": {"Chunk": "7"}}, {"add_frames": added}):
        ask(f"PATCH {_JOB}", job, json=change, expect=(200, 422))
    ask("POST /jobs/{job_id}/edit", job, data={"add_frames": "1000001-1000100"})
    ask("POST /jobs/{job_id}/resubmit", job, data={"name": "Copy"})
    _requeue(ask, job, frames="1-99999:2")
    for each in (later.json()["id"], job):
        ask(f"DELETE {_JOB}", each)


def a_chain_of_2000_steps(session, _stored):
    job = _submit_and_read(session.ask, json=largest.chained())
    session.ask(f"PATCH {_JOB}", job, json={"add_frames": "501-600"})
    session.ask(f"POST {_JOB}/skip", job, json={"frames": "2-100:2"})
    session.ask(f"POST {_JOB}/cancel", job)
    _read_job(session.ask, job)
    _requeue(session.ask, job, frames="1-100:2")
    session.ask(f"DELETE {_JOB}", job)


def steps_with_2000_different_requirements(session, _stored):
    job = _submit_and_read(session.ask, content=largest.varied())
    _read_farm(session.ask)
    session.ask(f"DELETE {_JOB}", job)


def a_template_of_8_mib(session, _stored):
    session.ask(f"DELETE {_JOB}", _submit_and_read(session.ask, json=largest.heavy()))


def lists_of_jobs_with_200_steps(session, stored):
    ask = session.ask
    _read_farm(ask)
    for status in ("completed", "pending"):
        ask("GET /api/v1/jobs", params={"status": status, "sort_dir": "desc", **_FULL_PAGE})
    for status in ("completed", "waiting", "failing"):
        ask("GET /jobs", params={"status": status})
    ask("GET /api/v1/jobs", params={"search": "x" * 1000, "sort_by": "name"})
    for action in ("pause", "resume", "cancel", "retry"):
        ask("POST /jobs", data={"do": action, "job": stored.waiting})
    ask("GET /api/v1/history", params=_FULL_PAGE)
    ask("GET /history")
    query = {"depends_on": stored.ended}
    ask("POST /api/v1/jobs", json=command_job(1), params=query)


def outputs_and_previews_of_50000_frames(session, _stored):
    ask, farm, task_count = session.ask, session.farm, MAX_COMPARED_OUTPUTS // MAX_OUTPUTS
    credential = ask("POST /api/v1/worker/enroll").json()["credential"]
    as_worker = {"headers": {"Authorization": f"Bearer {credential}"}}
    job = farm.submit(command_job(task_count, tag="writer"), priority=100)
    with open_link(farm, credential, hello(profile("writer", cpu_count=1))) as link:
        attempt = _next(link, wire.Assign).attempt_id
        log = bytes(wire.MAX_LOG_UPLOAD_BYTES)
        ask(f"PUT {wire.LOG_PATH}", attempt, params={"offset": 0}, content=log, **as_worker)
        for number in range(200):
            sent = {"params": {"name": f"{number}.png"}, "content": _JPEG, **as_worker}
            ask(f"PUT {wire.PREVIEW_PATH}", attempt, number, **sent)
        for task in range(task_count):
            frames = range(task * MAX_OUTPUTS, (task + 1) * MAX_OUTPUTS)
            outputs = (ReportedOutput(n, f"/{n:099}", 10**6 if n % 10 else 10) for n in frames)
            result = wire.Finished(attempt, Outcome.SUCCEEDED, 0, report=TaskReport(tuple(outputs)))
            with session.measuring(f"WEBSOCKET {wire.LINK_PATH}"):
                link.send(result)
                answer = _next(link, wire.Assign if task + 1 < task_count else wire.Acknowledge)
            attempt = answer.attempt_id
    assert farm.get(f"/jobs/{job}")["warnings"][0]["kind"] == "odd-frame"
    _read_job(ask, job)
    preview = farm.get(f"/jobs/{job}/previews")["items"][0]["id"]
    ask(f"GET {_JOB}/previews/{{preview_id}}", job, preview)
    ask("GET /jobs/{job_id}/previews/{preview_id}", job, preview)
    ask(f"DELETE {_JOB}", job)


def an_upload_of_200000_files(session, _stored):
    ask, farm = session.ask, session.farm
    credential = enroll(farm)["credential"]
    as_worker = {"headers": {"Authorization": f"Bearer {credential}"}}
    contents = [str(number).encode() for number in range(MAX_FILES)]
    chunks = [[hash_of(it), len(it)] for it in contents]
    some = {"hashes": [it[0] for it in chunks[:MAX_HASHES]]}

    def send(route, *values, count, **more):
        put_path = ask(route, *values, json=some, **more).json()["put_path"]
        for start in range(0, count, MAX_HASHES):
            pack = PackWriter()
            for content in contents[start : start + MAX_HASHES]:
                pack.add(hash_of(content), content)
            ask("PUT /api/v1{ticket}", put_path, content=b"".join(pack.pieces))

    def files(folder, count):
        return [{"path": f"/{folder}/{n:099}", "chunks": [chunks[n]]} for n in range(count)]

    send("POST /api/v1/file-store/missing", count=MAX_FILES)
    manifest = {"files": files("in", MAX_FILES), "outputs": [{"folder": "/out"}]}
    snapshot_id = ask("POST /api/v1/snapshots", json=manifest).json()["id"]
    job = farm.submit(command_job(1, tag="far"), priority=100, snapshot_id=snapshot_id)
    with open_link(farm, credential, hello(profile("far", takes_uploads=True))) as link:
        attempt, path = _next(link, wire.Assign).attempt_id, f"/api/v1{ATTEMPT_PATH}"
        for part in ("manifest", "inputs"):
            ask(f"GET {path}/{part}", attempt, **as_worker)
        ask(f"POST {path}/chunks", attempt, json=some, **as_worker)
        send(f"POST {path}/missing", attempt, count=MAX_OUTPUT_FILES, **as_worker)
        outputs = {"files": files("out", MAX_OUTPUT_FILES)}
        assert not ask(f"POST {path}/outputs", attempt, json=outputs, **as_worker).json()["missing"]
    file_id = ask(f"GET {_JOB}/files", job, params=_FULL_PAGE).json()["items"][0]["id"]
    ask(f"POST {_JOB}/chunks", job, json=some)
    for start in (_JOB, "/jobs/{job_id}"):
        for link_route, values in (("files/{file_id}", [file_id]), ("files.zip", [])):
            link_path = ask(f"GET {start}/{link_route}", job, *values).headers["location"]
            ask("GET {ticket}", link_path)
    ask("GET /api/v1/file-store")
    _read_job(ask, job)
    ask(f"DELETE {_JOB}", job)


def a_thousand_workers(session, _stored):
    ask, path = session.ask, "/api/v1/workers/{worker_id}"
    enrolled = enroll(session.farm)
    tags = (f"tag{number}={'x' * MAX_TEXT_LENGTH}" for number in range(MAX_CAPABILITIES - 10))
    greeting = hello(profile(*tags, keeps_hours=True), draining=True)
    with (
        session.measuring(f"WEBSOCKET {wire.LINK_PATH}"),
        open_link(session.farm, enrolled["credential"], greeting) as link,
    ):
        assert isinstance(link.receive(), wire.Welcome)
    ask(f"GET {path}", enrolled["worker_id"])
    ask("GET /workers/{worker_id}", enrolled["worker_id"])
    workers = ask("GET /api/v1/workers", params=_FULL_PAGE).json()["items"]
    worker = next(it["id"] for it in workers if it["running_task_count"])
    hours = ["Mon-Sun 19:00-08:00"] * MAX_ENTRIES
    ask(f"PUT {path}/lending", enrolled["worker_id"], json={"schedule": hours})
    ask("POST /workers/{worker_id}/lending", enrolled["worker_id"], data={"schedule": "Sat"})
    ask("GET /workers")
    ask("GET /workers/{worker_id}", worker)
    ask("POST /workers/{worker_id}", worker, data={"do": "disable"})
    ask(f"GET {path}", worker)
    for action in ("enable", "disable", "evict", "release", "revoke"):
        ask(f"POST {path}/{action}", worker)
    ask(f"DELETE {path}", worker, expect=(204, 409))


def a_fleet_with_the_most_launches(session, _stored):
    ask, path, most = session.ask, "/api/v1/fleets/{name}", MAX_LAUNCHES_PER_REPORT
    own = {"controller_id": "one"}
    claim = {
        **own,
        "controller_host": "host",
        "provider": "Slurm",
        "digest": "1",
        "max_workers": most,
    }
    ask(f"PUT {path}", "cpu", json=claim)
    ask(f"POST {path}/reports", "cpu", json={**own, "next_number": 1, "start_count": most})
    ask(f"POST {path}/reports", "cpu", json={**own, "released": list(range(1, most, 2))})
    ask("GET /api/v1/fleet-demand")
    ask("GET /api/v1/fleets")
    ask(f"DELETE {path}", "cpu")


def a_usage_report_of_100000_rows(session, _stored):
    query = {"since": "all", "until": "2d", "by": "project,owner,queue,worker,day"}
    assert len(session.ask("GET /api/v1/usage", params=query).json()["items"]) == MOST_ROWS
    for path in ("/api/v1/usage.csv", "/usage", "/usage.csv"):
        session.ask(f"GET {path}", params=query)


def settings_and_tokens(session, _stored):
    ask, template = session.ask, {"template": "#" * (MAX_JSON_BYTES - 1000) + "\n" + _ENVIRONMENT}
    for kind, fields in {
        "farms": {},
        "queues": {"environments": [template]},
        "usage-pools": {"max_concurrent": 1},
        "storage-locations": {"roots": {f"site{n}": f"/mnt/{n}" for n in range(100)}},
        "compute-locations": {},
    }.items():
        path, body = f"/api/v1/{kind}", {"name": "largest", **fields}
        record = ask(f"POST {path}", json=body).json()["id"]
        ask(f"PUT {path}/{{record_id}}", record, json=body)
        ask(f"GET {path}")
        ask(f"GET {path}/{{record_id}}", record)
        ask(f"DELETE {path}/{{record_id}}", record)
    token = ask("POST /api/v1/tokens", json={"role": "viewer"}).json()
    ask("GET /api/v1/tokens")
    ask("POST /api/v1/auth/links")
    # The server's own port, where the test message is refused.
    url = session.farm.url.replace("http", "json", 1) + "/" + "a" * 1900
    for number in range(199):
        wanted = {"url": url, "owner": f"nobody{number}"}
        address = ask("POST /api/v1/notifications", json=wanted).json()["id"]
    ask("POST /settings/notifications", data={"url": url, "owner": "nobody", "on-failed": "on"})
    ask("GET /api/v1/notifications")
    ask("POST /api/v1/notifications/{address_id}/test", address)
    ask("DELETE /api/v1/notifications/{address_id}", address)
    ask("GET /settings")
    ask("POST /settings/queues", data={"name": "queue"})
    ask("POST /settings/farms", data={"id": "default", "timeout_seconds": "0"})
    ask("POST /settings/pools", data={"name": "pool", "seats": 1})
    ask("POST /settings/tokens", data={"role": "viewer"})
    ask("GET /sign-in")
    ask("GET /sign-in/state")
    ask("POST /sign-in", data={"token": token["token"]})
    ask("POST /sign-out")
    ask("DELETE /api/v1/tokens/{token_id}", token["id"])


def a_product_of_2000_steps(session, _stored):
    ask, path = session.ask, "/api/v1/products/{name}"
    product = {"name": "largest", "template": json.dumps(largest.steps(2000, "1-100"))}
    ask("POST /api/v1/products", json=product)
    ask(f"PUT {path}", "largest", json=product)
    ask(f"GET {path}", "largest")
    ask(f"GET {path}/parameters", "largest")
    ask(f"POST {path}/jobs", "largest", json={})
    ask("GET /submit", params={"product": "largest"})
    ask("POST /submit/fit", data={"product": "largest"})
    ask("POST /submit", data={"product": "largest"})
    ask(f"DELETE {path}", "largest")


def the_largest_bodies_that_are_refused(session, stored):
    ask, job, refused = session.ask, stored.waiting[0], {"expect": (400, 409, 413, 422)}
    texts, numbers = largest.many_keys("1"), largest.many_keys(1)
    ask(f"PATCH {_JOB}", job, json=numbers, **refused)
    ask("POST /api/v1/tokens", json=[[]] * (MAX_JSON_BYTES // 4), **refused)
    ask("POST /api/v1/queues", json={"environments": [{}] * (MAX_JSON_BYTES // 4)}, **refused)
    ask(f"POST {_JOB}/requeue", job, json={"task_ids": [""] * 2 * 10**6}, **refused)
    ask(f"POST {_JOB}/requeue", job, json={"frames": "1," * 4 * 10**6}, **refused)
    for values in (texts, numbers):
        body = {"parameters": values}
        ask("POST /api/v1/products/{name}/jobs", "blender-batch-render", json=body, **refused)
        ask("POST /api/v1/scenes/read", json={"path": "/a.blend", **body}, **refused)
    typed = {"Content-Type": "application/vnd.sqi.submission+json"}
    for fields in (
        {"environments": [{"template": ""}] * 450_000},
        {"parameters": {str(number): "" for number in range(600_000)}},
    ):
        body = json.dumps({"template": "", **fields}, separators=(",", ":"))
        ask("POST /api/v1/jobs", content=body, headers=typed, **refused)
    ask("POST /sign-in", data={"token": ["%" * 60] * _MOST_FORM_FIELDS}, expect=401)
    ask("POST /jobs", data={"do": "pause", "job": ["absent"] * 1000}, expect=(200, 404))


def the_most_subscriptions(session, stored):
    farm = session.farm
    url = farm.url.replace("http", "ws", 1) + "/api/v1/ws"
    subjects = ["jobs", "workers", *(f"jobs/{it}/tasks" for it in stored.ended)][:MAX_SUBSCRIPTIONS]
    headers = {"Authorization": f"Bearer {farm.admin_token}"}
    with (
        session.measuring("WEBSOCKET /api/v1/ws"),
        connect(url, additional_headers=headers, proxy=None, max_queue=None) as socket,
    ):
        for subject in subjects:
            socket.send(json.dumps({"type": "subscribe", "subject": subject}))
        socket.send(json.dumps({"type": "ping"}))
        while json.loads(socket.recv())["type"] != "pong":
            pass


_ENVIRONMENT = """\
specificationVersion: environment-2023-09
environment: {name: Plain, variables: {A: b}}
"""

# In this order: the last reader of a stored job deletes it.
GROUPS = [
    a_million_finished_tasks,
    a_requeue_of_100000_scattered_tasks,
    frames_1_to_100000_on_50_steps,
    scattered_edits_of_a_million_linked_frames,
    a_chain_of_2000_steps,
    steps_with_2000_different_requirements,
    a_template_of_8_mib,
    lists_of_jobs_with_200_steps,
    outputs_and_previews_of_50000_frames,
    an_upload_of_200000_files,
    a_thousand_workers,
    a_fleet_with_the_most_launches,
    a_usage_report_of_100000_rows,
    settings_and_tokens,
    a_product_of_2000_steps,
    the_largest_bodies_that_are_refused,
    the_most_subscriptions,
]


def _submit_and_read(ask, **body):
    ask("POST /api/v1/jobs/check", **body)
    job = ask("POST /api/v1/jobs", **body).json()["id"]
    _read_job(ask, job)
    for change in ({"action": "pause"}, {"action": "resume", "priority": 60}):
        ask(f"PATCH {_JOB}", job, json=change)
    _cancel_and_retry(ask, job)
    ask(f"GET {_JOB}/parameters", job)
    for form in ("edit", "resubmit"):
        ask(f"GET /jobs/{{job_id}}/{form}", job)
    copy = ask(f"POST {_JOB}/resubmit", job, json={"scout": MAX_SCOUT, "hold": True}).json()["id"]
    _read_job(ask, copy)
    ask(f"DELETE {_JOB}", copy)
    return job


def _read_job(ask, job):
    total = ask(f"GET {_JOB}", job).json()["task_counts"]["total"]
    ask(f"GET {_JOB}/why", job)
    last_page = {**_FULL_PAGE, "offset": max(0, total - MAX_PAGE_ITEMS)}
    for part in ("tasks", "attempts", "outputs", "previews"):
        ask(f"GET {_JOB}/{part}", job, params=last_page)
    ask(f"GET {_JOB}/history", job, params=_FULL_PAGE)
    ask("GET /jobs/{job_id}/tasks", job)
    for order in ("status", "name", "duration"):
        ask(f"GET {_JOB}/tasks", job, params={**last_page, "sort_by": order}, expect=(200, 422))
    ask("GET /jobs/{job_id}", job)
    ask("GET /jobs/{job_id}/flip-book", job)


def _read_farm(ask):
    for path in ("/api/v1/demand", "/metrics", "/", "/jobs"):
        ask(f"GET {path}")


def _requeue(ask, job, **body):
    ask(f"POST {_JOB}/requeue/preview", job, json=body)
    assert ask(f"POST {_JOB}/requeue", job, json=body).json()["retried"]


def _cancel_and_retry(ask, job):
    ask(f"POST {_JOB}/cancel", job)
    ask(f"POST {_JOB}/retry", job)


def _next(link, kind):
    while not isinstance(message := link.receive(), kind):
        pass
    return message
