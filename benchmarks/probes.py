"""How long /healthz and a worker's heartbeat wait, measured from a process that does only that."""

import http.client
import multiprocessing
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from sqi.protocol import link as wire
from tests.support.farm import TIMEOUT_S
from tests.support.raw_link import enroll, hello, open_link

_PAUSE_S = 0.01


class Waits(NamedTuple):
    health_s: float
    heartbeat_s: float
    server_cpu_s: float  # the most within one wait; a busy machine hardly changes this one


class Probes:
    """Start it before any thread, because it forks."""

    def __init__(self, farm):
        context = multiprocessing.get_context("fork")
        self._farm, self._credential = farm, enroll(farm)["credential"]
        self._worst = context.Array("d", len(Waits._fields))
        self._round_counts = context.Array("q", 2)
        self._process = context.Process(target=self._run, daemon=True)

    def __enter__(self):
        self._process.start()
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.join()

    def take(self):
        """The worst waits since the last call, with those that are under way."""
        before, deadline = self._round_counts[:], time.monotonic() + TIMEOUT_S
        while any(now < then + 2 for now, then in zip(self._round_counts[:], before, strict=True)):
            assert time.monotonic() < deadline, "a probe has stopped"
            time.sleep(_PAUSE_S)
        with self._worst.get_lock():
            waits, self._worst[:] = Waits(*self._worst), [0.0] * len(Waits._fields)
        return waits

    def _run(self):
        threading.Thread(target=self._repeat, args=(0, self._health), daemon=True).start()
        self._repeat(1, self._heartbeat)

    def _repeat(self, place, opened):
        server = psutil.Process(self._farm.server.pid)
        with opened() as ask:
            while True:
                began_s, cpu_s = time.perf_counter(), sum(server.cpu_times()[:2])
                ask()
                wait_s, cpu_s = time.perf_counter() - began_s, sum(server.cpu_times()[:2]) - cpu_s
                with self._worst.get_lock():
                    self._worst[place] = max(self._worst[place], wait_s)
                    self._worst[-1] = max(self._worst[-1], cpu_s)
                self._round_counts[place] += 1
                time.sleep(_PAUSE_S)

    @contextmanager
    def _health(self):
        connection = http.client.HTTPConnection(self._farm.url.removeprefix("http://"))

        def ask():
            try:
                connection.request("GET", "/healthz")
                assert b"ok" in connection.getresponse().read()
            except ConnectionError:  # after a long hold, the server takes the connection for idle
                connection.close()
                ask()

        yield ask

    @contextmanager
    def _heartbeat(self):
        greeting = hello(draining=True)  # so that it is given no task
        with open_link(self._farm, self._credential, greeting) as link:

            def ask():
                link.send(wire.Heartbeat())
                while not isinstance(link.receive(), wire.Heartbeat):
                    pass

            yield ask
