"""Run a real farm, and keep its directories as the fixture of the newest stored format.

    python tests/formats/make_fixture.py

It replaces that format's fixture, so never run it again once the format has been released.
"""

import getpass
import json
import os
import re
import shutil
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

FORMATS_DIR = Path(__file__).resolve().parent
sys.path.insert(0, str(FORMATS_DIR.parents[1]))

from sqi.protocol.link import Draining  # noqa: E402
from sqi.store.migrate import known_formats  # noqa: E402
from tests.support.farm import Farm, job_template, kill_tree, wait_until  # noqa: E402
from tests.support.farm_contents import (  # noqa: E402
    read_contents,
    read_measurements,
    read_reports,
    read_steering,
)
from tests.support.listeners import http_listener  # noqa: E402
from tests.support.scripted_workers import ScriptedWorkers  # noqa: E402
from tests.support.uploads import IN_AND_OUT, put_content  # noqa: E402

WORKER = "render-01"
WORKER_CONFIG = """
worker: {capability_tags: [studio=true]}
hardware: {cpu_count: 4, ram_mb: 8000, scratch_mb: 1000, arch: x86_64, os_id: linux, gpu_count: 0}
"""
GATED = 'echo waiting; until [ -e "$GATE" ]; do sleep 0.1; done; echo passed'
ANNOUNCING = "echo 'sqi_output: /bin/sh'; echo 'sqi_warning: [blank-frame] all black'"
COPYING = """
cd '{{Param.In}}'; ./tool >'{{Param.Out}}/said'; cat scene empty >'{{Param.Out}}/frame'
"""
TOOL = b"#!/bin/sh\necho %s\n"
SCENE = [b"a chunk that is compressed " * 20, b"and one that is not"]


def shell_step(script, name="Work", **more):
    action = {"command": "sh", "args": ["-c", script]}
    return {"name": name, "script": {"actions": {"onRun": action}}, **more}


def add_steered_jobs(farm):
    """One that has been edited and awaits approval, and one that follows its frames."""
    chunks = {"defaultTaskCount": "{{Param.Chunk}}", "rangeConstraint": "CONTIGUOUS"}
    frame = {"name": "Frame", "type": "CHUNK[INT]", "range": "{{Param.Frames}}", "chunks": chunks}
    render = shell_step(
        "echo {{Task.Param.Frame}}", parameterSpace={"taskParameterDefinitions": [frame]}
    )
    link = {"name": "Link", "variables": {"SQI_FRAME_DEPENDENCIES": "Work -1 0"}}
    comp = render | {"name": "Comp", "dependencies": [{"dependsOn": "Work"}]}
    more = {
        "extensions": ["TASK_CHUNKING"],
        "parameterDefinitions": [
            {"name": "Frames", "type": "STRING", "default": "1-4"},
            {"name": "Chunk", "type": "INT", "default": 1},
        ],
    }
    options = {"timeout_seconds": 600, "stall_timeout_seconds": 60, "max_workers": 2}
    options |= {"scout": 1, "hold": True, "only": ["render-*", "worker"], "exclude": "desk"}
    template = job_template(render, comp | {"stepEnvironments": [link]}, name="Held", **more)
    held_id = farm.submit(template, **options)
    wait_until(lambda: farm.get(f"/jobs/{held_id}")["awaits_approval"], "the scouts")
    edit = {"parameters": {"Chunk": "3"}, "add_frames": "5-6"}
    farm.api.patch(f"/jobs/{held_id}", json=edit).raise_for_status()
    farm.api.post(f"/jobs/{held_id}/skip", json={"frames": "3"}).raise_for_status()
    follower = job_template(render, name="Follower", **more)
    return held_id, farm.submit(follower, depends_on_frames=f"{held_id} 0 1")


def add_uploaded_job(farm, name, **more):
    """Its paths are those of no real machine. Returns its id, and the outputs that it makes."""
    scene = [put_content(farm.api, it) for it in SCENE]
    tool = [put_content(farm.api, TOOL % name.encode())]
    manifest = {
        "files": [
            {"path": "/shots/a/in/scene", "chunks": scene},
            {"path": "/shots/a/in/tool", "chunks": tool, "is_executable": True},
            {"path": "/shots/a/in/empty"},
        ],
        "outputs": [{"folder": "/shots/a/out"}],
        "roots": ["/shots/a"],
    }
    snapshot_id = farm.api.post("/snapshots", json=manifest).raise_for_status().json()["id"]
    parameters = [it | {"default": f"/shots/a/{it['name'].lower()}"} for it in IN_AND_OUT]
    template = job_template(shell_step(COPYING, **more), name=name, parameterDefinitions=parameters)
    outputs = {"said": f"{name}\n", "frame": b"".join(SCENE).decode()}
    return farm.submit(template, snapshot_id=snapshot_id), outputs


def add_fleet(farm):
    """One that has learned, awaits a launch, and has had another fail."""
    own = {"controller_id": "one"}
    claim = {"controller_host": "login", "provider": "Slurm", "digest": "1", "max_workers": 3}
    prefix = farm.api.put("/fleets/cpu", json=own | claim).json()["launch_prefix"]
    farm.api.post("/fleets/cpu/reports", json=own | {"next_number": 1, "start_count": 3})
    with ScriptedWorkers(farm) as workers:
        worker = workers.join(f"{prefix}1", "blender", is_short_lived=True)
        worker.link.send(Draining())
    wait_until(lambda: not farm.worker(f"{prefix}1"), "the fleet's worker to leave")
    farm.api.post("/fleets/cpu/reports", json=own | {"failed": [2], "failure_words": "no quota"})
    [fleet] = farm.get("/fleets")
    return {key: fleet[key] for key in fleet.keys() - {"status", "message", "heard_at"}}


def fill(farm, listener):
    """Give the farm some of everything that it stores, and return what a reader must find."""
    farm.start_server()
    fleet = add_fleet(farm)
    farm.start_worker(WORKER, config=WORKER_CONFIG, env={"GATE": str(farm.root / "gate")})

    def post(path, **body):
        return farm.api.post(path, json=body or None).raise_for_status()

    def submit(name, *steps, **query):
        return farm.submit(job_template(*steps, name=name), **query)

    post("/usage-pools", name="nuke", max_concurrent=2)
    listener.status = 503
    address = post("/notifications", url=f"json://{listener.place}", events=["failed"]).json()
    viewer = post("/tokens", role="viewer", name="wall display").json()
    revoked = post("/tokens", role="submitter", name="revoked").json()
    farm.api.delete(f"/tokens/{revoked['id']}").raise_for_status()

    frames = {"taskParameterDefinitions": [{"name": "Frame", "type": "INT", "range": "1-2"}]}
    seat = {"amounts": [{"name": "amount.worker.usagepool.nuke", "min": 1}]}
    render = shell_step("echo frame {{Task.Param.Frame}}", parameterSpace=frames)
    encode = shell_step("echo é", "Encode", dependencies=[{"dependsOn": "Work"}])
    farm.wait_for_job(submit("Warned", shell_step(ANNOUNCING, parameterSpace=frames)))
    farm.wait_for_job(submit("Completed", render | {"hostRequirements": seat}, encode, priority=70))
    measured_id = submit("Measured", render, tasks_per_worker=2, project="measured")
    farm.wait_for_job(measured_id)
    measurements = {measured_id: read_measurements(farm, measured_id)}
    failing = shell_step("echo broken; exit 3")
    farm.wait_for_job(submit("Failed", failing, max_attempts=2, retry_delay_seconds=0), "failed")
    needs_tag = {"attributes": [{"name": "attr.worker.tag.later", "anyOf": ["true"]}]}
    waiting = render | {"hostRequirements": needs_tag}
    post(f"/jobs/{submit('Canceled', waiting)}/cancel")
    paused_id = submit("Paused", waiting)
    farm.api.patch(f"/jobs/{paused_id}", json={"action": "pause"}).raise_for_status()
    waiting_id = submit("Waiting", waiting, encode)
    steered_ids = add_steered_jobs(farm)
    steering = {job_id: read_steering(farm, job_id) for job_id in steered_ids}
    stored_id, stored = add_uploaded_job(farm, "Stored")
    farm.wait_for_job(stored_id)
    uploaded_id, to_come = add_uploaded_job(farm, "Uploaded", hostRequirements=needs_tag)
    contents = read_contents(farm)
    reports = {job_id: read_reports(farm, job_id) for job_id in contents["jobs"]}

    unreported_id = submit("Unreported", shell_step(GATED))
    farm.wait_for_log(farm.tasks(unreported_id)[0]["id"], "waiting")
    farm.server.terminate()
    farm.server.wait()
    (farm.root / "gate").touch()
    [journal] = (farm.root / WORKER / "attempts").glob("*.journal")
    wait_until(lambda: b"succeeded" in journal.read_bytes(), "the result to be journalled")
    kill_tree(farm.workers[WORKER])
    return {
        "contents": contents,
        "reports": reports,
        "steering": steering,
        "measurements": measurements,
        "stored_outputs": {stored_id: stored, uploaded_id: to_come},
        "owed_titles": {address["id"]: "Job failed: Failed"},
        "fleets": [fleet],
        "waiting_job_id": waiting_id,
        "unreported_job_id": unreported_id,
        "viewer_token": viewer["token"],
        "revoked_token": revoked["token"],
    }


def forget_this_machine(database_path):
    with closing(sqlite3.connect(database_path, isolation_level=None)) as database:
        for worker_id, text in database.execute("SELECT id, profile FROM workers").fetchall():
            profile = json.loads(text)
            tags = {key: tag for key, tag in profile["tags"].items() if tag["source"] == "manual"}
            profile |= {"hostname": WORKER, "tags": tags, "installs": {}}
            update = "UPDATE workers SET profile = ?, data_dir_id = '' WHERE id = ?"
            database.execute(update, (json.dumps(profile), worker_id))
        database.execute("VACUUM")


def refuse_traces(folder, traces):
    for path in folder.rglob("*"):
        for trace in traces if path.is_file() else ():
            if re.search(rb"(?<!\w)%s(?!\w)" % re.escape(trace.encode()), path.read_bytes()):
                sys.exit(f"{path.relative_to(folder)} mentions {trace!r}; nothing was replaced")


def main():
    traces = [socket.gethostname(), getpass.getuser(), str(Path.home()), sys.prefix]
    with tempfile.TemporaryDirectory() as scratch:
        root, draft = Path(scratch), Path(scratch) / "fixture"
        for name in [name for name in os.environ if name.startswith(("SQI_", "XDG_"))]:
            del os.environ[name]
        os.environ.update(HOME=scratch, LOGNAME="admin")
        with http_listener() as listener, Farm(root) as farm:
            expected = fill(farm, listener)
        litter = shutil.ignore_patterns("*.lock", "url", "sessions", "bin", "*.pem", "copies")
        shutil.copytree(farm.server_dir, draft / "server", ignore=litter)
        shutil.copytree(root / WORKER, draft / "worker", ignore=litter)
        forget_this_machine(draft / "server" / "sqi.db")
        (draft / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        refuse_traces(draft, [*traces, scratch, str(FORMATS_DIR.parents[1])])
        fixture = FORMATS_DIR / known_formats()[-1]
        shutil.rmtree(fixture, ignore_errors=True)
        shutil.copytree(draft, fixture)
    print(f"wrote {fixture}")


if __name__ == "__main__":
    main()
