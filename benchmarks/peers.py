"""Runs one peer with two slots, and prints its figures as JSON. It runs in the peers' own venv."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil

TASK_COUNT = 2000


def figures(run, idle_memory_mb):
    """`run` takes a count of /bin/true tasks, and returns the seconds that they took."""
    run(20)
    latency_s = statistics.median(run(1) for _ in range(15))
    return {"rate": TASK_COUNT / run(TASK_COUNT), "latency_s": latency_s, "idle_mb": idle_memory_mb}


def hyperqueue(folder):
    from hyperqueue import Job
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    def run(count):
        # The wheel's wait polls once a second, so the end is a last task that opens a pipe.
        os.mkfifo(pipe := folder / uuid.uuid4().hex)
        started_s, job = time.perf_counter(), Job(default_workdir=folder)
        silent = {"stdout": None, "stderr": None}
        tasks = [job.program(["/bin/true"], **silent) for _ in range(count - 1)]
        job.program(["/bin/cat", str(pipe)], deps=tasks, **silent)
        submitted = client.submit(job)
        pipe.write_bytes(b"")
        seconds = time.perf_counter() - started_s
        if count > 1:
            assert client.wait_for_jobs([submitted])
        return seconds

    with LocalCluster(str(folder), WorkerConfig(cores=2)) as cluster:
        client = cluster.client()
        return figures(run, psutil.Process().memory_info().rss / 1e6)


def dask(folder):
    from distributed import Client, LocalCluster

    def run(count):
        started_s = time.perf_counter()
        codes = client.gather(client.map(subprocess.call, [["/bin/true"]] * count, pure=False))
        assert codes == [0] * count
        return time.perf_counter() - started_s

    options = {"dashboard_address": None, "host": "127.0.0.1", "local_directory": folder}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        Client(cluster) as client,
    ):
        [pid] = client.run(os.getpid).values()
        return figures(run, psutil.Process(pid).memory_info().rss / 1e6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        result = {"hyperqueue": hyperqueue, "dask": dask}[sys.argv[1]](Path(scratch))
    print(json.dumps(result))
