"""Several real servers on one PostgreSQL."""

from contextlib import ExitStack, suppress

import httpx

from tests.support.farm import Farm, wait_until

LEADER_TIMEOUT_S = 3


class Cluster:
    """Each server is a Farm of its own. The workers belong to the first."""

    def __init__(self, root, database_url, server_count=3, arguments=(), **settings):
        self.servers = [Farm(root / f"host{number}") for number in range(server_count)]
        self._arguments = ("--database", database_url, "--log-dir", root / "logs", *arguments)
        self._settings = {"leader_timeout": f"{LEADER_TIMEOUT_S}s", **settings}
        self._stack = ExitStack()

    def __enter__(self):
        for server in self.servers:
            server.root.mkdir()
            self._stack.enter_context(server)
        return self

    def __exit__(self, *exception):
        self._stack.close()

    @property
    def urls(self):
        return ",".join(server.url for server in self.servers)

    def start(self, server):
        server.start_server(*self._arguments, **self._settings)

    def start_worker(self, name, **options):
        return self.servers[0].start_worker(name, url=self.urls, **options)

    def wait_for_leader(self, among=None):
        def find():
            return next((it for it in among or self.servers if role_of(it) == "leader"), None)

        return wait_until(find, "a leader")


def status_of(server, path):
    with suppress(httpx.TransportError):
        return server.api.get(server.url + path, timeout=2).status_code


def role_of(server):
    with suppress(httpx.TransportError):
        return server.api.get(f"{server.url}/healthz", timeout=2).json()["role"]
