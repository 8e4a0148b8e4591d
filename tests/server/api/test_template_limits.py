"""Huge, runaway and oddly saved templates, against a real server."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.farm import job_template, wait_until

pytestmark = pytest.mark.slow

SCRIPT = {"actions": {"onRun": {"command": "echo"}}}
EXTENSIONS = ["EXPR", "TASK_CHUNKING", "FEATURE_BUNDLE_1"]
REFUSAL_CPU_S = 2


def step(name="Work", **more):
    return {"name": name, "script": SCRIPT, **more}


def job(*steps, **more):
    return json.dumps(job_template(*(steps or [step()]), extensions=EXTENSIONS, **more))


def over(frames, chunk_size=None):
    definition = {"name": "Frame", "type": "INT", "range": frames}
    if chunk_size:
        chunks = {"defaultTaskCount": chunk_size, "rangeConstraint": "NONCONTIGUOUS"}
        definition |= {"type": "CHUNK[INT]", "chunks": chunks}
    return step(parameterSpace={"taskParameterDefinitions": [definition]})


def steps(count, needs=0):
    for last in range(count):
        needed = [{"dependsOn": f"s{one}"} for one in range(max(0, last - needs), last)]
        yield step(f"s{last}", **({"dependencies": needed} if needed else {}))


def environment(size_bytes):
    file = {"name": "Data", "type": "TEXT", "data": "x" * size_bytes}
    script = {"actions": {"onEnter": {"command": "echo"}}, "embeddedFiles": [file]}
    return [{"name": "Large", "script": script}]


RUNAWAY = job(name="{{len([[x * y for x in range(3000)] for y in range(3000)])}}")
ALIASES = "a0: &a0 [x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(12)
)


def past_the_limits():
    yield "[" * 1_000_000, "nested"
    yield ALIASES, "aliases expand"
    yield "- a\n" * 2_000_000, "100,000 keys and values"
    yield json.dumps([0] * 2_000_000), "100,000 keys and values"
    yield job(*steps(2001)), "2,001 steps"
    yield job(*steps(202, needs=202)), "20,301 dependencies"
    yield job(*steps(70), jobEnvironments=environment(2**20)), "more than 64 MiB"
    yield job(over("1-100000001")), "100,000,000 tasks"
    yield job(over("1-" + "9" * 40)), "100,000,000 tasks"
    yield job(name="{{9 ** 9 ** 9}}"), "overflow"
    yield RUNAWAY, "processor time"
    yield job(step(let=[f"v{n} = 'a' * 20000000" for n in range(40)])), "reading the template takes"


def cpu_s(server):
    """With that of its children, ended or not. The clock would measure the machine's load."""
    return sum(sum(process.cpu_times()[:4]) for process in [server, *server.children()])


@pytest.mark.skipif(sys.platform != "linux", reason="counts the time of ended children")
@pytest.mark.own_server
def test_templates_past_a_limit_are_refused_quickly_and_in_little_memory(farm):
    server = psutil.Process(farm.server.pid)
    for template, cause in past_the_limits():
        assert farm.api.post("/jobs/check", content=job()).status_code == 200
        before_s = cpu_s(server)
        response = farm.api.post("/jobs", content=template)
        assert response.status_code == 422, cause
        assert cause in response.json()["detail"]
        assert cpu_s(server) - before_s < REFUSAL_CPU_S, cause
        assert server.memory_info().rss < 300 * 2**20, cause
    assert farm.get("/jobs")["items"] == []


@pytest.mark.own_server
def test_a_runaway_template_delays_nobody_and_its_reader_ends_with_the_server(farm):
    with ThreadPoolExecutor() as threads:
        refusal = threads.submit(farm.api.post, "/jobs", content=RUNAWAY)
        answered_count = 0
        while not refusal.done():
            farm.get("/jobs")
            answered_count += 1
            time.sleep(0.02)
    assert refusal.result().status_code == 422
    assert answered_count > 10

    (farm.root / "runaway.json").write_text(RUNAWAY)
    assert "processor time" in farm.sqi("check", "runaway.json", expect=2).stderr

    farm.submit(job_template(step()))
    (reader,) = psutil.Process(farm.server.pid).children()
    farm.server.kill()

    def has_ended():
        try:
            return reader.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended, "the reader to end")


@pytest.mark.own_server
def test_large_jobs_are_accepted(farm):
    fragments = ",".join(str(number**2) for number in range(10_000))
    for template, task_count in [
        (job(over("1-100000000")), 100_000_000),
        (job(over("1-1000000000000", chunk_size=1_000_000)), 1_000_000),
        (job(over(fragments, chunk_size=10)), 1000),
        (job(*steps(2000, needs=1), jobEnvironments=environment(10_000)), 2000),
    ]:
        response = farm.api.post("/jobs", content=template)
        assert response.status_code == 201, response.text
        assert farm.get(f"/jobs/{response.json()['id']}/tasks", limit=1)["total"] == task_count
    assert psutil.Process(farm.server.pid).memory_info().rss < 400 * 2**20


SHELL_TEMPLATE = """\
specificationVersion: jobtemplate-2023-09
name: Café
steps:
  - name: Work
    script:
      actions:
        onRun: {command: "{{Task.File.Run}}"}
      embeddedFiles:
        - name: Run
          type: TEXT
          runnable: true
          data: |
            #!/bin/sh
            word=déjà
            echo "<$word>" \\
              vu"""


@pytest.mark.skipif(sys.platform == "win32", reason="runs a shell script")
def test_a_script_saved_on_windows_runs(farm):
    farm.start_worker()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        saved = SHELL_TEMPLATE.replace("\n", "\r\n").encode(encoding)
        path = farm.root / "mon scène.yaml"
        path.write_bytes(saved)
        posted = farm.api.post("/jobs", content=saved).json()["id"]
        for job_id in (posted, farm.sqi("submit", path).stdout.strip()):
            assert farm.wait_for_job(job_id)["name"] == "Café"
            farm.wait_for_log(farm.tasks(job_id)[0]["id"], "<déjà> vu\n")
