"""Large jobs and long histories, beside small ones."""

import statistics
from functools import partial

from benchmarks import history
from benchmarks.rig import (
    RUN_COUNT,
    Row,
    command_job,
    median_seconds,
    peak_memory_mb,
    seconds_of,
    temporary_farm,
)

_TASKS_PER_OLD_JOB = 200


def measure():
    yield from _submissions()
    small, large = _reads(10_000), _reads(1_000_000)
    for name, seconds in large.items():
        ratio = seconds / small[name]
        yield Row(
            f"{name}, with 1 million finished tasks",
            f"{1000 * seconds:,.1f} ms, {ratio:.1f} times that with 10,000",
            "at most 3 times",
            ratio <= 3,
        )


def _submissions():
    with temporary_farm() as farm:
        farm.start_server()
        farm.submit(command_job(1, chunk_size=10))
        one_s = median_seconds(partial(farm.submit, command_job(1)))
        for name, chunk_size in (("plain", None), ("in chunks of 10", 10)):
            template, before_mb = (
                command_job(10**6, chunk_size=chunk_size),
                peak_memory_mb(farm.server),
            )
            assert farm.get(f"/jobs/{farm.submit(template)}")["task_counts"]["total"] == 10**6
            seconds = median_seconds(partial(farm.submit, template))
            more_mb = peak_memory_mb(farm.server) - before_mb
            yield Row(
                f"Submit 1 million tasks, {name}",
                f"{1000 * seconds:.1f} ms, {seconds / one_s:.1f} times one task; "
                f"{more_mb:.1f} MB more after 16 such jobs",
                "at most 3 times, and 10 MB",
                seconds <= 3 * one_s and more_mb < 10,
            )


def _reads(task_count):
    """Half of the tasks are in one job, and half in many."""
    with temporary_farm() as farm:
        with history.opened(farm) as database:
            job_count = task_count // 2 // _TASKS_PER_OLD_JOB
            history.add_finished_jobs(database, command_job(_TASKS_PER_OLD_JOB), job_count)
            [done] = history.add_finished_jobs(database, command_job(task_count // 2), 1)
            [waiting] = history.add_waiting_jobs(database, command_job(100, tag="absent"), 1)
        starts_s = []
        for _ in range(RUN_COUNT):
            if farm.server:
                farm.server.terminate()
                farm.server.wait()
            starts_s.append(seconds_of(lambda: (farm.start_server(), farm.get("/version"))))
        farm.submit(command_job(1))  # waits until the server has finished warming up
        reads = {
            "`why`": partial(farm.get, f"/jobs/{waiting}/why"),
            "The job list": partial(farm.get, "/jobs", sort_dir="desc", limit=25),
            "A page of tasks": partial(farm.get, f"/jobs/{done}/tasks", offset=task_count // 4),
        }
        times = {name: median_seconds(read) for name, read in reads.items()}
        return times | {"Server start": statistics.median(starts_s)}
