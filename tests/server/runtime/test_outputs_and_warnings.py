"""What tasks announce reaches users, on a real farm."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from websockets.sync.client import connect

from tests.support.farm import TIMEOUT_S, job_template, kill_tree, python_step, wait_until

pytestmark = pytest.mark.process

CHUNK = """
import os, pathlib, sys
first, last = map(int, "{{Task.Param.Frame}}".split("-"))
written = os.environ.get("SQI_WRITTEN_FRAMES")
print("written:", written)
for frame in range(first + 2 if written else first, last + 1):
    if frame == 3 and not written:
        sys.exit(1)
    path = pathlib.Path(FOLDER, f"{frame}.png")
    path.write_bytes(b"x" * frame)
    print(f"sqi_frame: {frame}\\nsqi_output: {path}")
    if frame in (2, 4):
        print("sqi_warning: [blank-frame] all black")
"""


def outputs_of(farm, job_id, **query):
    return farm.get(f"/jobs/{job_id}/outputs", **query)["items"]


def submit_chunks(farm, folder, frames, **chunks):
    step = python_step(CHUNK.replace("FOLDER", repr(str(folder))))
    chunks = {"defaultTaskCount": 4, "rangeConstraint": "CONTIGUOUS", **chunks}
    frame = {"name": "Frame", "type": "CHUNK[INT]", "range": frames, "chunks": chunks}
    step["parameterSpace"] = {"taskParameterDefinitions": [frame]}
    return farm.submit(job_template(step, extensions=["TASK_CHUNKING"]), retry_delay_seconds=0)


@pytest.fixture(scope="module")
def working_farm(module_farm):
    module_farm.start_server()
    module_farm.start_worker(env={"SQI_WRITTEN_FRAMES": "1-99"})
    return module_farm


def test_retry_goes_on_after_the_frames_that_are_written(working_farm, tmp_path):
    farm, job_id = working_farm, submit_chunks(working_farm, tmp_path, "1-4")
    warning = {"kind": "blank-frame", "message": "all black", "frames": "2,4", "count": 2}
    assert farm.wait_for_job(job_id)["warnings"] == [warning]
    assert farm.get("/jobs", id_prefix=job_id)["items"][0]["warnings"] == [warning]
    [task] = farm.tasks(job_id)
    assert "written: 1-2\n" in farm.log(task["id"])
    assert [it["size_bytes"] for it in outputs_of(farm, job_id)] == [1, 2, 3, 4]
    page = farm.get(f"/jobs/{job_id}/outputs", limit=1, offset=2)
    third = {"frame": 3, "path": str(tmp_path / "3.png"), "size_bytes": 3}
    assert (page["total"], page["items"]) == (4, [{"task_id": task["id"], "step": "Work", **third}])
    assert farm.api.get("/jobs/none/outputs").status_code == 404


def test_each_frame_of_an_adaptive_chunk_goes_to_its_own_task(working_farm, tmp_path):
    farm, job_id = (
        working_farm,
        submit_chunks(working_farm, tmp_path, "4-7", targetRuntimeSeconds=60),
    )
    farm.wait_for_job(job_id)
    assert farm.get(f"/jobs/{job_id}/attempts")["total"] == 1
    expected = [(f"{job_id}.0.{index}", 4 + index) for index in range(4)]
    assert [(it["task_id"], it["frame"]) for it in outputs_of(farm, job_id)] == expected
    farm.api.post(f"/jobs/{job_id}/requeue", json={"frames": "6"}).raise_for_status()
    assert farm.wait_for_job(job_id)["warnings"][0]["frames"] == "4"
    assert [(it["task_id"], it["frame"]) for it in outputs_of(farm, job_id)] == expected


def test_secrets_are_hidden_and_long_reports_arrive(working_farm):
    farm = working_farm
    code = f"""
import os
print("sqi_warning: refused", os.environ["KEY"])
print("sqi_output:", os.path.abspath(os.environ["KEY"]))
for frame in range(3000):
    print(f"sqi_frame: {{frame}}\\nsqi_output:", {__file__!r})
"""
    declare = python_step("print('openjd_redacted_env: KEY=hunter' + '2222')")["script"]
    declare["actions"] = {
        "onEnter": declare["actions"]["onRun"] | {"args": ["{{Env.File.Code}}"]},
    }
    template = job_template(
        python_step(code, frames="8"),
        extensions=["REDACTED_ENV_VARS"],
        jobEnvironments=[{"name": "Key", "script": declare}],
    )
    job = farm.wait_for_job(farm.submit(template))
    refused, missing = job["warnings"]
    assert (refused["message"], refused["frames"]) == ("refused ********", "8")
    assert missing["message"].endswith("******** cannot be checked: its path holds a secret")
    assert farm.get(f"/jobs/{job['id']}/outputs")["total"] == 3000


def test_warning_is_an_event_while_the_job_runs(working_farm):
    farm = working_farm
    never = python_step("pass", "Never", attributes={"attr.worker.tag.never": ["true"]})
    url = farm.url.replace("http", "ws") + "/api/v1/ws"
    with connect(url, additional_headers={"Authorization": f"Bearer {farm.admin_token}"}) as socket:
        socket.send(json.dumps({"type": "subscribe", "subject": "jobs"}))
        socket.recv(TIMEOUT_S)
        step = python_step("print('sqi_warning: hm')", frames="1-3")
        job_id = farm.submit(job_template(step, never))
        jobs = iter(lambda: json.loads(socket.recv(TIMEOUT_S))["payload"], None)
        job = next(it for it in jobs if it["job_id"] == job_id and it["warnings"])
    assert (job["status"], job["warnings"][0]["message"]) == ("running", "hm")


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.calls.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls = queue.Queue()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_report_outlives_server_and_worker_and_reaches_the_webhook(idle_farm, receiver):
    farm, gate = idle_farm, idle_farm.root / "gate"
    hook = {"webhook_url": f"http://127.0.0.1:{receiver.server_port}", "webhook_secret": "s" * 32}
    farm.start_server(**hook)
    farm.start_worker()
    code = f"""
import os, time
print("sqi_output:", {str(gate)!r})
print("sqi_warning: hm")
while not os.path.exists({str(gate)!r}):
    time.sleep(0.02)
"""
    job_id = farm.submit(job_template(python_step(code, frames="12")))
    farm.wait_for_log(f"{job_id}.0.0", "hm")
    kill_tree(farm.server)
    gate.touch()
    [journal] = (farm.root / "worker" / "attempts").glob("*.journal")
    wait_until(lambda: b"succeeded" in journal.read_bytes(), "the result to be journalled")
    kill_tree(farm.workers["worker"])
    gate.unlink()
    farm.start_server(**hook)
    farm.start_worker()
    job = receiver.calls.get(timeout=TIMEOUT_S)["job"]
    assert job["status"] == "completed"
    assert job["warnings"] == [{"kind": "task", "message": "hm", "frames": "12", "count": 1}]
    assert [(it["frame"], it["path"]) for it in outputs_of(farm, job_id)] == [(12, str(gate))]
