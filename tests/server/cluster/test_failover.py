"""Three servers, PostgreSQL and real workers under a steady flow of jobs, through every fault."""

import itertools
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from tests.support.cluster import LEADER_TIMEOUT_S, Cluster, role_of, status_of
from tests.support.farm import job_template, wait_until
from tests.support.postgres import Postgres

pytestmark = [pytest.mark.slow, pytest.mark.farm]


def recording_job(name, runs_file, seconds):
    """Each task notes that it ran, and prints its name when it is done."""
    script = f'echo "$0" >> "{runs_file}"; sleep {seconds}; echo "done $0"'
    frames = {"name": "Frame", "type": "INT", "range": "1-2"}
    action = {"command": "/bin/sh", "args": ["-c", script, name + ".{{Task.Param.Frame}}"]}
    step = {
        "name": "Work",
        "parameterSpace": {"taskParameterDefinitions": [frames]},
        "hostRequirements": {"amounts": [{"name": "amount.worker.vcpu", "min": 1}]},
        "script": {"actions": {"onRun": action}},
    }
    return job_template(step, name=name)


def submit_steadily(cluster, token, runs_file, acknowledged, stop):
    """To each server in turn, repeating a submission until one confirms it."""
    urls = itertools.cycle([server.url for server in cluster.servers])
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=2) as client:
        for name in (f"job{number}" for number in itertools.count()):
            while name not in acknowledged:
                with suppress(httpx.TransportError):
                    response = client.post(
                        f"{next(urls)}/api/v1/jobs",
                        json=recording_job(name, runs_file, 1),
                        headers={"Idempotency-Key": name},
                    )
                    assert response.status_code in (201, 503), response.text
                    if response.is_success:
                        acknowledged[name] = response.json()["id"]
                time.sleep(0.1)
            if stop.wait(0.4):
                return


def time_takeover(cluster, survivors, fault):
    started_s = time.monotonic()
    fault()
    leader = cluster.wait_for_leader(survivors)
    wait_until(lambda: all(status_of(it, "/readyz") == 200 for it in survivors), "service")
    seconds = time.monotonic() - started_s
    print(f"takeover after {seconds:.1f} s")
    assert seconds < LEADER_TIMEOUT_S + 5
    return leader


def test_no_fault_loses_or_repeats_work(tmp_path):
    runs_file, acknowledged, stop = tmp_path / "runs", {}, threading.Event()

    def wait_for_more_work():
        jobs, runs = len(acknowledged), runs_file.stat().st_size
        wait_until(lambda: len(acknowledged) > jobs + 2, "more jobs to be accepted")
        wait_until(lambda: runs_file.stat().st_size > runs + 30, "more tasks to run")

    with (
        Postgres() as postgres,
        Cluster(tmp_path, postgres.create_database(), worker_timeout="30s") as cluster,
        ThreadPoolExecutor() as threads,
    ):
        list(threads.map(cluster.start, cluster.servers))  # all at once, on an empty database
        for name in ("ash", "elm", "oak"):
            cluster.start_worker(name, env={"SQI_WORKER_HARDWARE_CPU_COUNT": "3"})
        runs_file.touch()
        first = cluster.wait_for_leader()
        # These two tasks run through the first faults.
        acknowledged["long"] = first.submit(recording_job("long", runs_file, 25))
        flow = threads.submit(
            submit_steadily, cluster, first.admin_token, runs_file, acknowledged, stop
        )
        try:
            wait_for_more_work()
            others = [it for it in cluster.servers if it is not first]
            second = time_takeover(cluster, others, first.server.kill)
            cluster.start(first)
            wait_for_more_work()

            others = [it for it in cluster.servers if it is not second]
            third = time_takeover(
                cluster, others, lambda: second.server.send_signal(signal.SIGSTOP)
            )
            wait_for_more_work()
            second.server.send_signal(signal.SIGCONT)
            wait_until(lambda: status_of(second, "/readyz") == 200, "the thawed server to serve")
            assert (role_of(second), role_of(third)) == ("follower", "leader")
            wait_for_more_work()

            postgres.stop()
            for server in cluster.servers:
                wait_until(lambda it=server: status_of(it, "/readyz") == 503, "/readyz to fail")
                refusal = server.api.post("/jobs", json=recording_job("refused", runs_file, 0))
                assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
            time.sleep(LEADER_TIMEOUT_S)
            postgres.start()
            wait_for_more_work()
        finally:
            stop.set()
        flow.result()

        for server, (name, job_id) in zip(itertools.cycle(cluster.servers), acknowledged.items()):
            wait_until(lambda it=server: status_of(it, "/readyz") == 200, "service")
            server.wait_for_job(job_id)
            for frame, task in enumerate(server.tasks(job_id), 1):
                outcomes = [attempt["outcome"] for attempt in server.attempts(task["id"])]
                # An assignment that a dying server committed but never sent is `returned`.
                assert [it for it in outcomes if it != "returned"] == ["succeeded"]
                assert f"done {name}.{frame}" in server.log(task["id"])
        assert first.get("/jobs")["total"] == len(acknowledged)
        expected = [f"{name}.{frame}" for name in acknowledged for frame in (1, 2)]
        assert Counter(runs_file.read_text().split()) == Counter(expected)
        for server in cluster.servers:
            assert "Traceback" not in server.output("server")
