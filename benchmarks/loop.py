"""How long /healthz and heartbeats wait while the server works on the largest requests."""

import re
import sys
import time
from contextlib import contextmanager

from benchmarks import largest, largest_requests
from benchmarks.probes import Probes
from benchmarks.rig import Row, temporary_farm
from benchmarks.simulated_workers import Fleet
from sqi.protocol.link import LINK_PATH
from sqi.server.api import monitoring
from sqi.server.app import create_app
from sqi.server.web.site import ROUTERS
from tests.support.farm import kill_tree, wait_until

LONGEST_WAIT_S = 0.2

_SLOWEST_ANSWER_S = 600


def measure(groups=largest_requests.GROUPS):
    with temporary_farm() as farm:
        stored = largest.fill_database(farm)
        farm.start_server()
        probes = Probes(farm)
        kill_tree(farm.server)  # so that the next server's very first requests are the probes'
        farm.start_server()
        with probes:
            session = Session(farm, probes)
            yield session.run(largest_requests.first_requests, stored)
            with Fleet(farm, largest.WORKER_COUNT, is_holding=True) as fleet:
                wait_until(lambda: len(fleet.task_ids) >= largest.WORKER_COUNT, "busy workers")
                probes.take()
                for group in groups:
                    yield session.run(group, stored)
    missing = sorted(all_routes() - session.routes)
    yield Row("Routes and pages not asked", ", ".join(missing) or "none", "none", not missing)


def all_routes():
    paths = create_app().openapi()["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    for route in (it for router in (*ROUTERS, monitoring.router) for it in router.routes):
        routes |= {f"{method} {route.path}" for method in getattr(route, "methods", ["WEBSOCKET"])}
    return routes | {f"WEBSOCKET {LINK_PATH}"}


class Session:
    def __init__(self, farm, probes):
        self.farm, self._probes = farm, probes
        self.routes = set()
        self._waits = []

    def run(self, group, stored):
        self._waits = []
        group(self, stored)
        waits, route = max(self._waits, key=lambda it: max(it[0][:2]))
        return Row(
            group.__name__.replace("_", " ").capitalize(),
            f"{_spell(waits)}, during `{route}`",
            f"under {1000 * LONGEST_WAIT_S:.0f} ms",
            max(waits[:2]) < LONGEST_WAIT_S,
        )

    def ask(self, route, *values, expect=None, **more):
        """`route` is as the server declares it, and `values` fill its path."""
        method, path = route.split()
        url = self.farm.url + re.sub(r"\{\w+\}", "{}", path).format(*values)
        # Built beforehand, so that encoding it does not take a core from the server.
        request = self.farm.api.build_request(method, url, timeout=_SLOWEST_ANSWER_S, **more)
        with self.measuring(route):
            response = self.farm.api.send(request)
        expected = (expect,) if isinstance(expect, int) else expect or range(200, 400)
        assert response.status_code in expected, (route, response.status_code, response.text[:2000])
        return response

    @contextmanager
    def measuring(self, route):
        began_s = time.perf_counter()
        yield
        answer_s = time.perf_counter() - began_s
        self.routes.add(route)
        self._waits.append((waits := self._probes.take(), route))
        if max(waits[:2]) >= LONGEST_WAIT_S / 2:
            print(f"{route}: {_spell(waits)}; answered in {answer_s:.1f} s", file=sys.stderr)


def _spell(waits):
    health_ms, heartbeat_ms, cpu_ms = (round(1000 * it) for it in waits)
    return f"/healthz {health_ms} ms, a heartbeat {heartbeat_ms} ms, the server's CPU {cpu_ms} ms"
