"""One round of a fleet's controller on a real server, and the simulation of bursts."""

import statistics

from benchmarks import simulated_workers
from benchmarks.rig import Row, command_job, seconds_of, temporary_farm
from sqi.client import Client
from sqi.client.fleets import ControllerCalls
from sqi.fleet.controller import Controller
from sqi.fleet.providers.base import Launch, LaunchState, WorkerSize
from sqi.fleet.settings import FleetSettings
from tests.support.farm import wait_until
from tests.support.fleets.bursts import compare

_WORKER_COUNT = 5000
_PENDING_COUNT = 1000
_JOB_COUNT = 1000
_SEEDS = range(1, 4)


class _Queue:
    """A provider in memory. What a real one takes to answer is not the controller's."""

    title, timeout_s, fingerprint = "memory", 30, ""

    def __init__(self):
        self.launches = {}

    def list_launches(self, prefix):
        return list(self.launches.values())

    def start(self, name, variables, join_token):
        self.launches[name] = Launch(name, LaunchState.PENDING, words="Priority")

    def stop(self, launch):
        del self.launches[launch.name]


class _Workers(simulated_workers.Fleet):
    def __init__(self, farm, prefix):
        self._prefix = prefix
        super().__init__(farm, _WORKER_COUNT, is_holding=True)

    def name_of(self, number):
        return f"{self._prefix}{number + 1}"


def measure():
    yield _round()
    for idle_timeout_s in (60, 300):
        runs = [compare(seed, _WORKER_COUNT, idle_timeout_s, round_s=10) for seed in _SEEDS]
        idle, slowest = max(it.idle_share for it in runs), max(it.slowest for it in runs)
        is_default = idle_timeout_s == 60
        yield Row(
            f"Bursts on {_WORKER_COUNT:,} simulated workers, idle timeout {idle_timeout_s} s",
            f"{idle:.1%} idle; the slowest job takes {slowest:.2f} times, plus one start-up",
            "under 10%; 1.2 times" * is_default,
            (idle < 0.1 and slowest <= 1.2) if is_default else None,
        )


def _round():
    queue, most = _Queue(), _WORKER_COUNT + _PENDING_COUNT
    settings = FleetSettings(name="cpu", provider=queue, max_workers=most, size=WorkerSize())
    with temporary_farm() as farm:
        farm.start_server()
        for _ in range(_JOB_COUNT):
            farm.submit(command_job(100))
        client = Client(farm.url, farm.admin_token)
        controller = Controller([settings], ControllerCalls(client, client.address))
        controller.run_round()
        with _Workers(farm, client.fleets()[0].launch_prefix) as workers:
            wait_until(lambda: len(workers.task_ids) == _WORKER_COUNT, "the workers to be busy")
            for name in map(workers.name_of, range(_WORKER_COUNT)):
                queue.launches[name] = Launch(name, LaunchState.RUNNING)
            wait_until(lambda: controller.run_round() or len(queue.launches) == most, "launches")
            times_s = [seconds_of(controller.run_round) for _ in range(9)]
            [fleet] = client.fleets()
            assert (fleet.busy_count, fleet.starting_count) == (_WORKER_COUNT, _PENDING_COUNT)
    return Row(
        f"A round: {_WORKER_COUNT:,} workers, {_PENDING_COUNT:,} pending and {_JOB_COUNT:,} jobs",
        f"{statistics.median(times_s):.2f} s, at most {max(times_s):.2f}",
        "under 1 s",
        max(times_s) < 1,
    )
