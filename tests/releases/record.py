"""Record a release, so that the tests hold every later version to it. It needs Linux.

python -m tests.releases.record COMMIT FOLDER_OF_ITS_INSTALLED_COMMANDS
"""

import getpass
import json
import lzma
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.releases import recordings, scenario
from tests.releases.recordings import RELEASES_DIR, SERVER_SETTINGS, WORKER
from tests.releases.tap import tapped
from tests.support import farm as farm_module
from tests.support.farm import Farm, wait_until
from tests.support.postgres import Postgres, find_programs
from tests.support.programs import PROJECT_DIR

STORED = ("server", WORKER, f"{WORKER}.yaml", "home", "shot.json", "show.json", "dump.sql")
LITTER = re.compile(r"(\.lock|\.pem|/url|/sessions|/bin)$")
CATALOGS = ("/farms", "/queues", "/usage-pools", "/storage-locations", "/compute-locations")


@contextmanager
def new_farm(scratch):
    with Farm(Path(tempfile.mkdtemp(dir=scratch))) as farm:
        yield farm
        # A farm prints these as it ends, which helps only after a failure.
        for output in farm.root.glob("*.out"):
            output.unlink()


def record_surface(scratch, programs):
    command = [programs / "python", "-m", "tests.releases.surface"]
    surface = json.loads(subprocess.check_output(command, cwd=PROJECT_DIR))
    with new_farm(scratch) as farm:
        farm.start_server()
        return surface | recordings.describe_server(farm)


def record_link(scratch):
    with new_farm(scratch) as farm:
        settings = {"worker_timeout": "60s"}  # a heartbeat every ten seconds
        farm.start_server(**settings)
        tokens = {
            it: (farm.server_dir / it).read_text().strip() for it in ("admin-token", "join-token")
        }
        return scenario.hold_conversation(farm) | {"settings": settings, "tokens": tokens}


def record_data(scratch, archive, new_database_url):
    """Write the archive, and return what the release itself says and does on opening it."""
    with new_farm(scratch) as farm, recordings.webhook_receiver(503) as (webhook, _):
        farm.database_url = new_database_url()
        farm.start_server("--tls")  # which stores an authority
        authority = (farm.server_dir / "ca.pem").read_text()
        scenario.stop(farm.server)
        quarantine = {"quarantine_after": 1, "quarantine_duration": f"{scenario.FOR_EVER_S}s"}
        farm.start_server(retry_delay="0s", **SERVER_SETTINGS | webhook | quarantine)
        with tapped(farm) as (url, events):
            studio = scenario.Studio(farm, url)
            studio.fill()
        pack(farm, archive)

    with new_farm(scratch) as farm, recordings.webhook_receiver(204) as (webhook, calls):
        recordings.unpack(archive, farm, new_database_url())
        farm.start_server(**SERVER_SETTINGS | webhook)
        wait_until(lambda: calls and "calls_owed 0" in metrics(farm), "the owed calls")
        answers = {path: recordings.answer_to(farm, path) for path in list_paths(farm)}
        time.sleep(2)
        answers = steady(answers, {path: recordings.answer_to(farm, path) for path in answers})
        submissions = {}
        for request in (event["request"] for event in events):
            if "idempotency-key" in request["headers"] or request["target"] == "/submit":
                job = farm.get(f"/jobs/{recordings.job_id_in(recordings.send(farm, request))}")
                submissions[job["name"]] = request | {"job_id": job["id"]}
        return {
            "authority": authority,
            "answers": answers,
            "callers": {it: recordings.identify(farm, it) for it in studio.secrets.values()},
            "webhook calls": dict(calls),
            "submissions": submissions,
            "commands": studio.commands,
            "endings": recordings.finish_work(farm),
        }


def steady(first, second):
    """Without the fields that count down."""
    if isinstance(first, list):
        return [steady(*pair) for pair in zip(first, second, strict=True)]
    if not isinstance(first, dict):
        return first
    kept = (key for key, it in first.items() if isinstance(it, dict | list) or it == second[key])
    return {key: steady(first[key], second[key]) for key in kept}


def metrics(farm):
    return farm.api.get(f"{farm.url}/metrics").text


def list_paths(farm):
    """Every address at which the API tells of something stored."""
    yield from (*CATALOGS, "/tokens", "/workers", "/demand", "/jobs")
    yield from (f"/workers/{it['id']}" for it in farm.get("/workers")["items"])
    for product in farm.get("/products"):
        if product["source"] != "builtin":
            yield from (f"/products/{product['name']}{part}" for part in ("", "/parameters"))
    for job in farm.get("/jobs")["items"]:
        path = f"/jobs/{job['id']}"
        yield from (path + part for part in ("", "/why", "/tasks", "/attempts", "/previews"))
        yield from (f"{path}/previews/{it['id']}" for it in farm.get(f"{path}/previews")["items"])
        yield from (f"/attempts/{it['id']}/logs" for it in farm.get(f"{path}/attempts")["items"])


def pack(farm, archive):
    """An archive keeps the times of the logs, which the API gives and git would lose."""
    if farm.database_url:
        command = [find_programs() / "pg_dump", "--no-owner", "--no-privileges", farm.database_url]
        dump = subprocess.check_output(command, text=True)
        # Comments name the version, and older versions do not know all of these lines.
        dump = re.sub(r"(?m)^(--.*|\\(un)?restrict .*|SET \w+_timeout .*|)\n", "", dump)
        (farm.root / "dump.sql").write_text(dump.replace(str(farm.root), "/srv/sqi"))

    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        member.mtime = int(member.mtime)  # file systems round fractions differently
        return None if LITTER.search(member.name) else member

    with tarfile.open(archive, "w:xz") as files:
        for name in STORED:
            if (farm.root / name).exists():
                files.add(farm.root / name, name, filter=anonymous)


def refuse_traces(folder, traces):
    for path in folder.glob("*.xz"):
        content = lzma.decompress(path.read_bytes())
        for trace in traces:
            # A flag may share a user's name, as --root does.
            if re.search(rb"(?<!\w)(?<!--)%s(?!\w)" % re.escape(trace.encode()), content):
                sys.exit(f"{path.name} would mention {trace!r}; nothing was recorded")


def disguise(scratch, programs):
    """From here on, farms run the release's commands as another user on another host."""
    for name in [name for name in os.environ if name.startswith(("SQI_", "XDG_"))]:
        del os.environ[name]
    (scratch / "sitecustomize.py").write_text("import socket; socket.gethostname = lambda: 'node'")
    os.environ.update(HOME=str(scratch), LOGNAME="admin", PYTHONPATH=str(scratch))
    os.environ.update(PYTHONDONTWRITEBYTECODE="1")
    farm_module.command_path = lambda name: str(programs / name)


def main(commit, programs):
    recording, programs = RELEASES_DIR / commit[:7], Path(programs).absolute()
    if recording.exists():
        sys.exit(f"{recording} exists, and a release is recorded only once")
    traces = [socket.gethostname(), getpass.getuser(), Path.home(), PROJECT_DIR, programs.parent]
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        scratch, draft = Path(folder), Path(folder, "recording")
        draft.mkdir()
        disguise(scratch, programs)
        parts = {"surface": record_surface(scratch, programs), "link": record_link(scratch)}
        for name, new_url in (("sqlite", str), ("postgresql", postgres.create_database)):
            parts[name] = record_data(scratch, draft / f"{name}.tar.xz", new_url)
        for name, part in parts.items():
            text = json.dumps(part, indent=1, ensure_ascii=False) + "\n"
            (draft / f"{name}.json.xz").write_bytes(lzma.compress(text.encode()))
        (draft / "commit").write_text(f"{commit}\n")
        refuse_traces(draft, [str(it) for it in (*traces, scratch)])
        shutil.copytree(draft, recording)
    print(f"wrote {recording}")


if __name__ == "__main__":
    if len(sys.argv) != 3 or not re.fullmatch(r"[0-9a-f]{12,}", sys.argv[1]):
        sys.exit(f"{__doc__}\nGive at least 12 digits of the commit's id.")
    main(*sys.argv[1:])
