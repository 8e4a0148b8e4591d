"""The event socket, through sqi-sdk and through a bare WebSocket."""

import json
import socket as sockets
import time
from itertools import islice

import pytest
from sqi_client import SqiClient
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.farm import TIMEOUT_S, job_template, kill_tree, python_step, wait_until
from tests.support.gates import waiting_for
from tests.support.raw_link import enroll

pytestmark = pytest.mark.own_server

UNMATCHED = {"attr.worker.tag.absent": ["true"]}


def open_socket(farm, token, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    url = farm.url.replace("http", "ws") + "/api/v1/ws"
    return connect(url, additional_headers=headers, proxy=None, close_timeout=0.1, **options)


def receive(socket):
    return json.loads(socket.recv(TIMEOUT_S))


def subscribe(socket, subject, since_seq=0):
    frame = {"type": "subscribe", "subject": subject, "payload": {"since_seq": since_seq}, "seq": 7}
    socket.send(json.dumps(frame))
    ack = receive(socket)
    assert (ack["type"], ack["payload"]["client_seq"]) == ("ack", 7)
    return ack["payload"]


def until(events, status):
    seen = []
    for event in events:
        seen.append(event)
        if event.payload["status"] == status:
            return seen
    raise AssertionError(f"the stream ended before {status}")


def statuses(events):
    return [event.payload["status"] for event in events]


def create_token(farm, role, **more):
    return farm.api.post("/tokens", json={"role": role, **more}).raise_for_status().json()


def test_the_sdk_follows_a_job_and_resumes_after_a_crash(farm):
    sdk, gate = SqiClient(farm.url, token=farm.admin_token), farm.root / "gate"
    code = f"print('first é')\n{waiting_for(gate)}print('second')"
    job_id = farm.submit(job_template(python_step(code, frames="7"), name="Shot"), owner="ana")
    task_id = farm.tasks(job_id)[0]["id"]
    with sdk.events() as jobs, sdk.events() as tasks, sdk.events() as workers:
        jobs.subscribe("jobs")
        tasks.subscribe(f"jobs/{job_id}/tasks")
        workers.subscribe("workers")
        worker = farm.start_worker("w1")
        text = ""
        for chunk in sdk.tail_task_logs_live(task_id):
            text += chunk.data
            if "first é\n" in text:
                gate.touch()
            if "second" in text:
                break
        assert text == farm.log(task_id) == "first é\nsecond\n"
        assert (chunk.task_id, chunk.attempt_id) == (task_id, farm.attempts(task_id)[0]["id"])
        assert (chunk.stream, chunk.seq_num) == ("stdout", len(text.encode()))

        moves = until(tasks, "succeeded")
        assert statuses(moves) == ["ready", "assigned", "running", "succeeded"]
        last = moves[-1].payload
        assert (last["job_id"], last["task_id"]) == (job_id, task_id)
        assert (last["name"], last["worker_id"]) == ("Work Frame=7", worker["id"])
        before = until(jobs, "completed")
        assert statuses(before) == ["pending", "running", "completed"]
        last = before[-1].payload
        assert (last["job_id"], last["name"], last["owner"]) == (job_id, "Shot", "ana")
        assert last["updated_at"][:16] >= farm.get(f"/jobs/{job_id}")["created_at"][:16]

        kill_tree(farm.workers["w1"])
        seen = until(workers, "offline")
        farm.api.delete(f"/workers/{worker['id']}").raise_for_status()
        seen += until(workers, "removed")
        assert list(dict.fromkeys(statuses(seen))) == ["online", "offline", "removed"]
        assert {(it.payload["worker_id"], it.payload["name"]) for it in seen} == {
            (worker["id"], "w1")
        }

        kill_tree(farm.server)
        farm.start_server()
        farm.api.delete(f"/jobs/{job_id}").raise_for_status()
        [removal] = islice(jobs, 1)
        assert (removal.payload["job_id"], removal.payload["status"]) == (job_id, "removed")
        assert before[-1].seq < removal.seq < 2**53
    with open_socket(farm, farm.admin_token) as socket:
        assert subscribe(socket, "jobs", before[-1].seq)["missed"] is True
    assert "Traceback" not in farm.output("server")


def test_who_may_subscribe_and_for_how_long(farm):
    job_id = farm.submit(job_template(python_step("pass", attributes=UNMATCHED)))
    subjects = ["jobs", "workers", f"jobs/{job_id}/tasks", f"tasks/{job_id}.0.0/logs"]
    roles = ("viewer", "submitter", "admin", "worker")
    secrets = {role: create_token(farm, role)["token"] for role in roles}
    for caller, secret in (secrets | {"credential": enroll(farm)["credential"]}).items():
        for subject in subjects:
            with open_socket(farm, secret) as socket:
                error = subscribe(socket, subject)["error"]
                if caller in ("worker", "credential"):
                    assert "needs a token of role viewer" in error
                    socket.send('{"type": "ping"}')
                    assert receive(socket)["type"] == "pong"
                else:
                    assert error == ""
    for secret in (None, "unknown"):
        with pytest.raises(InvalidStatus) as refusal:
            open_socket(farm, secret)
        assert refusal.value.response.status_code == 401

    with open_socket(farm, secrets["viewer"]) as socket:
        assert "use jobs, jobs/{id}/tasks" in subscribe(socket, "queues")["error"]
        assert "there is no job" in subscribe(socket, "jobs/absent/tasks")["error"]
        assert "there is no task" in subscribe(socket, f"tasks/{job_id}.0.9/logs")["error"]
        for frame in ("{", '{"type": "dance"}', '{"type":"ping","seq":-1}', b"\xff", " " * 5000):
            socket.send(frame)
            assert receive(socket)["payload"]["code"] == "bad_frame"
        subscribe(socket, "jobs")
        assert receive(socket)["payload"]["job_id"] == job_id
        socket.send('{"type": "unsubscribe", "subject": "jobs", "seq": 8}')
        assert receive(socket)["payload"]["client_seq"] == 8
        farm.api.post(f"/jobs/{job_id}/cancel").raise_for_status()
        socket.send('{"type": "ping"}')
        assert receive(socket)["type"] == "pong"

    revoked = create_token(farm, "viewer")
    brief = create_token(farm, "viewer", expires_in_seconds=2)
    with open_socket(farm, brief["token"]) as expiring, open_socket(farm, revoked["token"]) as cut:
        farm.api.delete(f"/tokens/{revoked['id']}").raise_for_status()
        for socket, cause in ((cut, "revoked"), (expiring, "expired")):
            with pytest.raises(ConnectionClosed) as closed:
                receive(socket)
            assert closed.value.rcvd.code == 1008
            assert cause in closed.value.rcvd.reason
    assert "ERROR" not in farm.output("server")


@pytest.mark.slow
def test_a_slow_subscriber_is_dropped_and_resumes_without_loss(farm):
    farm.start_worker()
    job_id = farm.submit(job_template(python_step("print('seed')")))
    farm.wait_for_job(job_id)
    [path] = (farm.server_dir / "logs").rglob("*.log")
    expected = "".join(f"{number:999}\n" for number in range(16_000))
    path.write_text(expected)  # more than the kernel buffers
    subject, text, seq = f"tasks/{job_id}.0.0/logs", "", 0
    narrow = sockets.create_connection(("127.0.0.1", int(farm.url.rsplit(":", 1)[1])))
    narrow.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 256 * 1024)
    with open_socket(farm, farm.admin_token, sock=narrow, max_queue=1) as socket:
        subscribe(socket, subject)
        farm.wait_for_job(farm.submit(job_template(python_step("pass"))))
        wait_until(lambda: "slow event subscriber" in farm.output("server"), "the disconnection")
        deadline = time.monotonic() + TIMEOUT_S
        try:
            while time.monotonic() < deadline:
                push = receive(socket)
                text, seq = text + push["payload"]["data"], push["seq"]
        except ConnectionClosed:
            pass
    assert 0 < len(text) < len(expected)
    with open_socket(farm, farm.admin_token) as socket:
        subscribe(socket, subject, seq)
        while len(text) < len(expected):
            text += receive(socket)["payload"]["data"]
    assert text == expected
