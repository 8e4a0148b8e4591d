"""Real servers, workers and commands on loopback, started the way users start them."""

import json
import os
import sqlite3
import ssl
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import psycopg

TIMEOUT_S = int(os.environ.get("SQI_TEST_TIMEOUT_S", "90"))
TERMINAL = ("completed", "failed", "canceled")


def command_path(name):
    return str(Path(sysconfig.get_path("scripts")) / name)


def wait_until(condition, what, timeout_s=TIMEOUT_S):
    """Poll until the condition gives something true, and return that."""
    started_at = time.monotonic()
    while not (result := condition()):
        waited_s = time.monotonic() - started_at
        assert waited_s < timeout_s, f"gave up waiting for {what}"
        time.sleep(min(0.05 + waited_s / 5, 0.25))  # each poll of the API costs processor time
    return result


def freeze(pid):
    """SIGSTOP only asks: until the process has run again, it may yet finish a read."""
    process = psutil.Process(pid)
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the process to stop")


def python_step(code, name="Work", *, frames=None, attributes=None, amounts=None, **more):
    """A step that runs Python code. `attributes` maps names to anyOf; `amounts`, to min."""
    step = {
        "name": name,
        "script": {
            "embeddedFiles": [{"name": "Code", "type": "TEXT", "data": code}],
            "actions": {"onRun": {"command": sys.executable, "args": ["-u", "{{Task.File.Code}}"]}},
        },
        **more,
    }
    if frames:
        frame = {"name": "Frame", "type": "INT", "range": frames}
        step["parameterSpace"] = {"taskParameterDefinitions": [frame]}
    needs = {
        "attributes": [{"name": key, "anyOf": value} for key, value in (attributes or {}).items()],
        "amounts": [{"name": key, "min": value} for key, value in (amounts or {}).items()],
    }
    if attributes or amounts:
        step["hostRequirements"] = {kind: entries for kind, entries in needs.items() if entries}
    return step


def job_template(*steps, name="Test", **more):
    return {"specificationVersion": "jobtemplate-2023-09", "name": name, "steps": steps, **more}


class Farm:
    new_database_url = str  # "" is SQLite; `pytest --postgres` replaces this
    preloader = None  # pytest sets one; without it, each process does its own imports

    def __init__(self, root, env=None):
        self.root = root
        self.env = env or {}  # added to the environment of every process
        self.server_dir = root / "server"
        self.database_url = Farm.new_database_url()
        self.server = None
        self.workers = {}
        self.url = None
        self.api = None
        self.launcher = []  # a command through which processes are started from now on
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in reversed(self._processes):
            kill_tree(process)
        if self.api:
            self.api.close()
        # pytest shows captured output only for a test that failed.
        for path in sorted(self.root.glob("*.out")):
            print(f"--- {path.name}\n{path.read_text(errors='replace')[-6000:]}")

    def spawn(self, label, program, *arguments, env=None):
        """Start an installed command. Its stdout and stderr are in `output(label)`."""
        path = self.root / f"{label}.out"
        path.touch()
        command = [*self.launcher, command_path(program), *map(str, arguments)]
        return self._start(command, (os.devnull, path, path), env)

    def _start(self, command, streams, env):
        env = {**os.environ, **self.env, **(env or {})}
        if self.preloader and self.preloader.can_start(command, env):
            process = self.preloader.start(command, streams=streams, cwd=self.root, env=env)
        else:
            with (
                open(streams[0], "rb") as stdin,
                open(streams[1], "ab") as stdout,
                open(streams[2], "ab") as stderr,
            ):
                process = subprocess.Popen(
                    command, cwd=self.root, env=env, stdin=stdin, stdout=stdout, stderr=stderr
                )
        self._processes.append(process)
        return process

    def output(self, label):
        return (self.root / f"{label}.out").read_text(errors="replace")

    def start_server(self, *arguments, **settings):
        """Start the server, on the same port as before if it has run already."""
        url_file = self.server_dir / "url"
        url_file.unlink(missing_ok=True)
        settings = {"database": self.database_url, **settings} if self.database_url else settings
        listen = self.url.split("//")[1] if self.url else "127.0.0.1:0"
        arguments = ("serve", "--data-dir", self.server_dir, "--listen", listen, *arguments)
        env = {f"SQI_SERVER_{key.upper()}": str(value) for key, value in settings.items()}
        self.server = self.spawn("server", "sqi-server", *arguments, env=env)
        wait_until(lambda: url_file.exists() or self.server.poll() is not None, "the server")
        assert self.server.poll() is None, self.output("server")
        self.url = url_file.read_text().strip()
        self.admin_token = (self.server_dir / "admin-token").read_text().strip()
        if self.api:
            self.api.close()
        self.api = self.client(self.admin_token)

    def sql(self, statement):
        """Run a statement on the farm's database, behind the server's back."""
        with closing(
            psycopg.connect(self.database_url)
            if self.database_url
            else sqlite3.connect(self.server_dir / "sqi.db")
        ) as connection:
            cursor = connection.execute(statement)
            rows = cursor.fetchall() if cursor.description else []
            connection.commit()
            return rows

    def client(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.url.startswith("https:"):
            trust.load_verify_locations(self.server_dir / "ca.pem")
        return httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=TIMEOUT_S, verify=trust
        )

    def start_worker(self, name="worker", *, config=None, tags=None, env=None, url=None, wait=True):
        """Start a worker. `config` is the text of its configuration file."""
        arguments = ["--name", name, "--data-dir", self.root / name, "--server", url or self.url]
        if config is not None:
            (self.root / f"{name}.yaml").write_text(config, encoding="utf-8")
            arguments += ["--config", self.root / f"{name}.yaml"]
        env = {
            "SQI_WORKER_JOIN_TOKEN": (self.server_dir / "join-token").read_text().strip(),
            **({"SQI_WORKER_CAPABILITY_TAGS": tags} if tags else {}),
            **(env or {}),
        }
        process = self.spawn(name, "sqi-worker", "start", *arguments, env=env)
        self.workers[name] = process
        return self.wait_for_worker(name) if wait else process

    def worker(self, name):
        return next((w for w in self.get("/workers")["items"] if w["name"] == name), None)

    def wait_for_worker(self, name, status="online"):
        def reached():
            has_exited = name in self.workers and self.workers[name].poll() is not None
            assert status != "online" or not has_exited, self.output(name)
            worker = self.worker(name)
            return worker if worker and worker["status"] == status else None

        return wait_until(reached, f"worker {name} to be {status}")

    def run(self, program, *arguments, env=None, stdin=""):
        """Run an installed command to its end."""
        command = [command_path(program), *map(str, arguments)]
        with tempfile.TemporaryDirectory(dir=self.root.parent) as folder:
            streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
            for path, text in zip(streams, (stdin, "", ""), strict=True):
                path.write_text(text)
            status = self._start(command, streams, env).wait(2 * TIMEOUT_S)
            stdout, stderr = (path.read_text() for path in streams[1:])
        return subprocess.CompletedProcess(command, status, stdout, stderr)

    def sqi(self, *arguments, expect=0, env=None, stdin=""):
        """Run `sqi`, which finds the server by itself, and check its exit status."""
        result = self.run("sqi", *arguments, env=env, stdin=stdin)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == expect, result.stdout + result.stderr
        return result

    def get(self, path, **query):
        response = self.api.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def submit(self, template, **query):
        """Submit a template, given as a mapping, and return the job's id."""
        response = self.api.post("/jobs", json=template, params=query)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def write_template(self, template, file_name="job.json"):
        path = self.root / file_name
        path.write_text(json.dumps(template, indent=2), encoding="utf-8")
        return path

    def wait_for_job(self, job_id, expect="completed"):
        wait_until(lambda: self.get(f"/jobs/{job_id}")["status"] in TERMINAL, "the job to end")
        job = self.get(f"/jobs/{job_id}")
        assert job["status"] == expect, job
        return job

    def tasks(self, job_id):
        return self.get(f"/jobs/{job_id}/tasks", limit=1000)["items"]

    def attempts(self, task_id):
        return self.get(f"/tasks/{task_id}/attempts")["items"]

    def log(self, task_id):
        text, cursor = "", 0
        while (page := self.get(f"/tasks/{task_id}/logs", after_nats_seq=cursor))["items"]:
            text += "".join(chunk["data"] for chunk in page["items"])
            cursor = page["after_nats_seq"]
        return text

    def wait_for_log(self, task_id, text):
        wait_until(lambda: text in self.log(task_id), f"{text!r} in the log")


def kill_tree(process):
    """Kill a process that a test started, and its descendants."""
    if process.poll() is not None:
        return
    try:
        family = psutil.Process(process.pid).children(recursive=True)
    except psutil.NoSuchProcess:
        family = []
    process.kill()
    for member in family:
        try:
            member.kill()
        except psutil.NoSuchProcess:
            continue
    process.wait()
