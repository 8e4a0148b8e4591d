"""Seeded bursts of jobs, played on a fleet and on as many workers that are always there."""

import random
from dataclasses import dataclass

from sqi.fleet.controller import ROUND_S
from sqi.fleet.settings import DEFAULT_IDLE_TIMEOUT_S
from tests.support.builders import needs
from tests.support.fleets.model_farm import ModelFarm

START_S = 120
_BURST_LOADS = (0.3, 2.5, 1.0, 0.1)  # tasks for each worker
_JOBS_PER_BURST = 6


@dataclass
class Comparison:
    idle_share: float  # of the time from joining to leaving
    slowest: float  # a job's time less one start-up, over its time on the standing fleet
    most_workers: int
    task_count: int


def compare(seed, worker_count, idle_timeout_s=DEFAULT_IDLE_TIMEOUT_S, round_s=ROUND_S):
    jobs = _draw_jobs(random.Random(seed), worker_count)

    def task_s(attempt):
        return jobs[attempt.step.job.id][1][attempt.task_index]

    standing = ModelFarm(task_s, is_checked=False)
    for number in range(worker_count):
        standing.join(f"node{number}")
    elastic = ModelFarm(task_s, is_checked=False, round_s=round_s)
    cluster = elastic.add_fleet(
        "cpu", max_workers=worker_count, start_s=START_S, idle_timeout_s=idle_timeout_s
    )
    elastic.learn()
    counts = []
    elastic.on_call = lambda name: name == "demand" and counts.append(len(elastic.state.workers))
    standing_s, elastic_s = _play(standing, jobs), _play(elastic, jobs)
    elastic.run_until(lambda: not elastic.state.workers and not cluster.launches)
    return Comparison(
        idle_share=1 - elastic.busy_s / elastic.allocated_s,
        slowest=max((elastic_s[it] - START_S) / standing_s[it] for it in jobs),
        most_workers=max(counts),
        task_count=sum(len(it[1]) for it in jobs.values()),
    )


def _draw_jobs(draw, worker_count):
    """A job's frames take about the same time, from 1 to 30 minutes. Bursts may overlap."""
    jobs, burst_at_s = {}, 0
    for load in _BURST_LOADS:
        weights = [draw.uniform(0.1, 1) for _ in range(_JOBS_PER_BURST)]
        for weight in weights:
            count = max(1, round(load * worker_count * weight / sum(weights)))
            usual_s = 60 * 30 ** draw.random()
            frames_s = [usual_s * draw.uniform(0.7, 1.3) for _ in range(count)]
            jobs[f"job{len(jobs)}"] = burst_at_s + draw.uniform(0, 300), frames_s
        burst_at_s += draw.uniform(1200, 3600)
    return jobs


def _play(farm, jobs):
    """The time of each job, from its submission to its end."""
    submitted = {}

    def submit(name, count):
        submitted[name] = farm.submit(name, (count, needs()))

    for name, (at_s, frames_s) in jobs.items():
        farm.at(farm.now + at_s, submit, name, len(frames_s))
    farm.run_until(lambda: len(submitted) == len(jobs) and not farm.state.jobs)
    return {name: job.completed_at - job.created_at for name, job in submitted.items()}
