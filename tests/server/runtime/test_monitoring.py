"""Metrics, JSON logs and the webhook."""

import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.farm import job_template, kill_tree, python_step, wait_until

SECRET = "a-secret-of-the-studio"


@pytest.fixture
def receiver():
    state = SimpleNamespace(status=500, calls=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), state.status
            self.send_response(status)
            self.end_headers()
            state.calls.append(SimpleNamespace(at=time.time(), headers=self.headers, body=body))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        yield state
        server.shutdown()


def scrape(farm):
    text = farm.api.get(f"{farm.url}/metrics").raise_for_status().text
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_and_json_logs_tell_what_happened(idle_farm):
    farm = idle_farm
    farm.start_server(log_format="json")
    farm.start_worker(env={"SQI_WORKER_LOG_FORMAT": "json"})
    farm.api.post("/usage-pools", json={"name": "nuke", "max_concurrent": 2}).raise_for_status()
    farm.wait_for_job(farm.submit(job_template(python_step("pass"))))
    failing = job_template(python_step("raise SystemExit(3)"))
    farm.wait_for_job(farm.submit(failing, max_attempts=2, retry_delay_seconds=0), "failed")
    unmatched = python_step("pass", frames="1-5", attributes={"attr.worker.tag.absent": ["true"]})
    farm.submit(job_template(unmatched))
    kill_tree(farm.workers["worker"])
    farm.wait_for_worker("worker", "offline")
    farm.submit(job_template(python_step("pass", frames="1-3")))
    expected = {
        "sqi_ready": 1,
        "sqi_tasks_waiting unmatched": 5,
        "sqi_tasks_waiting queued": 3,
        "sqi_tasks_running": 0,
        "sqi_jobs pending": 2,
        "sqi_workers online": 0,
        "sqi_workers offline": 1,
        "sqi_pool_seats nuke": 2,
        "sqi_attempts_started_total": 3,
        "sqi_attempts_ended_total succeeded": 1,
        "sqi_attempts_ended_total failed": 2,
        "sqi_jobs_ended_total completed": 1,
        "sqi_jobs_ended_total failed": 1,
        "sqi_dispatch_delay_seconds_count": 3,
        "sqi_job_wait_seconds_count": 2,
    }
    samples = scrape(farm)
    assert {name: samples[name] for name in expected} == expected
    assert samples["sqi_commit_seconds_count"] >= 8
    for label in ("server", "worker"):
        records = [json.loads(line) for line in farm.output(label).splitlines()]
        assert {tuple(record) for record in records} == {("time", "level", "logger", "message")}
    assert f'"message": "serving at {farm.url}"' in farm.output("server")


def test_the_webhook_is_signed_and_repeated_even_across_a_crash(idle_farm, receiver):
    farm = idle_farm
    settings = {"webhook_url": receiver.url, "webhook_secret": SECRET, "log_level": "debug"}
    farm.start_server(**settings)
    job_id = farm.submit(job_template(python_step("pass", frames="1-3"), name="Shot"))
    farm.api.post(f"/jobs/{job_id}/cancel").raise_for_status()
    farm.api.delete(f"/jobs/{job_id}").raise_for_status()
    wait_until(lambda: len(receiver.calls) >= 3, "two repeats")
    assert receiver.calls[2].at - receiver.calls[1].at >= 1.9
    assert scrape(farm)["sqi_webhook_calls_owed"] == 1
    kill_tree(farm.server)
    receiver.status = 204
    farm.start_server(**settings)
    wait_until(lambda: scrape(farm)["sqi_webhook_calls_total delivered"] == 1, "the delivery")
    wait_until(lambda: scrape(farm)["sqi_webhook_calls_owed"] == 0, "an empty outbox")

    for call in receiver.calls:
        timestamp = call.headers["Sqi-Timestamp"]
        digest = hmac.new(SECRET.encode(), f"{timestamp}.".encode() + call.body, "sha256")
        assert call.headers["Sqi-Signature"] == f"sha256={digest.hexdigest()}"
        assert abs(int(timestamp) - call.at) < 12
    [body] = {call.body for call in receiver.calls}
    job = json.loads(body)["job"]
    assert (job["id"], job["name"], job["status"]) == (job_id, "Shot", "canceled")
    assert job["task_counts"] == {"succeeded": 0, "failed": 0, "canceled": 3, "skipped": 0}
    assert "it answered 500" in farm.output("server")
    assert SECRET not in farm.output("server")
