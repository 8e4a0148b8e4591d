"""Reading a release's recording, and what the recorder and the tests both do to a farm."""

import base64
import hashlib
import json
import lzma
import os
import re
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.releases.losses import required
from tests.support.farm import TERMINAL, wait_until
from tests.support.postgres import find_programs

RELEASES_DIR = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in RELEASES_DIR.glob("*/commit"))
DATABASES = ("sqlite", "postgresql")
WORKER = "render-01"
SERVER_URL = "http://farm.example:8080"  # stands for the server in the files of a recording
# Or the stored attempts of the absent worker would be lost in the middle of a test.
SERVER_SETTINGS = {"worker_timeout": "1h", "announce": "false"}


@cache
def read(release, name):
    return json.loads(lzma.decompress((RELEASES_DIR / release / f"{name}.json.xz").read_bytes()))


def unpack(archive, farm, database_url=""):
    """Give an idle farm the stored data. PostgreSQL's needs the URL of an empty database."""
    with tarfile.open(archive) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)  # since Python 3.11.4
        files.extractall(farm.root)
    farm.database_url = database_url
    if database_url:
        options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file=dump.sql"]
        command = [find_programs() / "psql", *options, database_url]
        subprocess.run(command, cwd=farm.root, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def serving(handler):
    """The URL of an HTTP server on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Handler(BaseHTTPRequestHandler):
    def read_body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def log_message(self, *arguments):
        pass


@contextmanager
def webhook_receiver(status):
    """The settings of a server that calls it, and the calls so far, by id."""
    calls = {}

    class Receiver(Handler):
        def do_POST(self):
            call = json.loads(self.read_body())
            calls[call["id"]] = call
            self.send_response(status)
            self.end_headers()

    with serving(Receiver) as url:
        yield {"webhook_url": url, "webhook_secret": "secret"}, calls


def send(farm, request):
    """Send a recorded request, with its headers as they were."""
    body = base64.b64decode(request["body"])
    url = farm.url + request["target"]
    with farm.client() as client:
        return client.request(request["method"], url, headers=request["headers"], content=body)


def job_id_in(response):
    """Of the answer to a submission, through the API or the form."""
    if response.status_code == 303:
        return response.headers["location"].rpartition("/")[2]
    assert response.status_code == 201, response.text
    return response.json()["id"]


def answer_to(farm, path):
    """What the API says, less the minutes that are left until something happens."""
    response = farm.api.get(path)
    if response.status_code != 200:
        return f"{response.status_code} {response.text}"
    if response.headers["content-type"] != "application/json":
        return hashlib.sha256(response.content).hexdigest()
    return json.loads(re.sub(r"\b\d+ min\b", "N min", response.text))


def identify(farm, secret):
    """Whom a token stands for, or the status that refuses it."""
    with farm.client(secret) as client:
        response = client.get("/auth/me")
    if not response.is_success:
        return response.status_code
    caller = response.json()
    return caller | {"permissions": dict.fromkeys(caller["permissions"], True)}


def describe_server(farm):
    """What programs can use of a running server."""
    farm.api.post("/usage-pools", json={"name": "seats", "max_concurrent": 1})  # it has metrics
    metrics = text_string_to_metric_families(farm.api.get(f"{farm.url}/metrics").text)
    return {
        "openapi": farm.get("/openapi.json"),
        "metrics": {
            it.name: {"type": it.type} | {_series(sample): {} for sample in it.samples}
            for it in metrics
            if it.name.startswith("sqi_")  # the others depend on the system
        },
        "presets": {
            it["name"]: dict(map(_preset_parameter, farm.get(f"/products/{it['name']}/parameters")))
            for it in farm.get("/products")
        },
    }


def _series(sample):
    labels = (f"{key}={value}" for key, value in sample.labels.items() if key != "le")
    return " ".join([sample.name, *labels])


def _preset_parameter(parameter):
    found = {"type": parameter["type"]} | required(parameter["default"] is None)
    if parameter["default"] is not None:
        found["default"] = parameter["default"]
    if parameter["allowed_values"]:
        found["limit choices"] = parameter["allowed_values"]
    bounds = {"minimum": "min_value", "maximum": "max_value"}
    for name, key in (bounds | {"minLength": "min_length", "maxLength": "max_length"}).items():
        if parameter[key] is not None:
            found[f"limit {name}"] = float(parameter[key])
    return parameter["name"], found


def path_with_nuke(farm):
    """A PATH on which the preset finds a stand-in."""
    nuke = farm.root / "bin" / "nuke"
    nuke.parent.mkdir()
    nuke.write_text('#!/bin/sh\necho "rendering $*"\n')
    nuke.chmod(0o755)
    return f"{nuke.parent}{os.pathsep}{os.environ['PATH']}"


def finish_work(farm):
    """Start the stored worker, release whatever is held, and tell how each job ends."""

    def open_jobs():
        jobs = farm.get("/jobs", limit=1000)["items"]
        for job in jobs:
            if job["status"] == "paused":
                farm.api.patch(f"/jobs/{job['id']}", json={"action": "resume"}).raise_for_status()
        return [job["id"] for job in jobs if job["status"] not in TERMINAL]

    job_ids = open_jobs()
    for task in [it for job_id in job_ids for it in farm.tasks(job_id) if it["retry_after"]]:
        for action in ("cancel", "retry"):  # its delay is longer than any test
            farm.api.post(f"/tasks/{task['id']}/{action}").raise_for_status()
    for queue in farm.get("/queues")["items"]:
        if queue["paused"]:
            farm.api.put(
                f"/queues/{queue['id']}", json=queue | {"paused": False}
            ).raise_for_status()

    env = {"UPGRADED": "yes", "MARKS": str(farm.root), "PATH": path_with_nuke(farm)}
    config = (farm.root / f"{WORKER}.yaml").read_text()
    worker = farm.start_worker(WORKER, config=config, tags="nuke=true", env=env)
    wait_until(lambda: not open_jobs(), "the stored jobs to end")
    return {"worker": worker["id"]} | dict(ending_of(farm, job_id) for job_id in job_ids)


def ending_of(farm, job_id):
    job, tasks = farm.get(f"/jobs/{job_id}"), {}
    for task in farm.tasks(job_id):
        attempts = farm.attempts(task["id"])
        tasks[task["name"]] = {
            "status": task["status"],
            "attempts": [[it["outcome"], it["exit_code"]] for it in attempts],
            "log": farm.log(task["id"]).replace(str(farm.root), ""),
        }
    previews = [it["name"] for it in farm.get(f"/jobs/{job_id}/previews")["items"]]
    return job["name"], {"status": job["status"], "tasks": tasks, "previews": previews}
