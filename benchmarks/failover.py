"""How long the farm is without a leader, at the default timeout."""

import signal
import statistics
import time

from benchmarks.rig import RUN_COUNT, Row, quietly, temporary_farm
from tests.support.cluster import Cluster, status_of
from tests.support.farm import wait_until
from tests.support.postgres import Postgres

_TIMEOUT_S = 10
_FAULTS = {"stopped": signal.SIGTERM, "killed": signal.SIGKILL, "frozen": signal.SIGSTOP}


def measure():
    with temporary_farm() as scratch, Postgres() as postgres, quietly():
        url = postgres.create_database()
        with Cluster(scratch.root, url, leader_timeout=f"{_TIMEOUT_S}s") as cluster:
            for server in cluster.servers:
                cluster.start(server)
            times = {
                name: statistics.median(_time_takeover(cluster, number) for _ in range(RUN_COUNT))
                for name, number in _FAULTS.items()
            }
    for name, seconds in times.items():
        limit_s = _TIMEOUT_S + 5
        yield Row(
            f"Takeover from a {name} leader", f"{seconds:.1f} s", f"{limit_s} s", seconds < limit_s
        )


def _time_takeover(cluster, signal_number):
    leader = cluster.wait_for_leader()
    others = [server for server in cluster.servers if server is not leader]
    started_s = time.monotonic()
    leader.server.send_signal(signal_number)
    cluster.wait_for_leader(others)
    wait_until(lambda: all(status_of(it, "/readyz") == 200 for it in others), "service")
    seconds = time.monotonic() - started_s
    leader.server.kill()
    leader.server.wait()
    cluster.start(leader)
    return seconds
