"""A client's connection, for the threads of a transfer."""

import threading

import httpx

from sqi.client.transport import Transport
from sqi.errors import UnavailableError
from sqi.files.channel import Channel

_LEAST_PATIENCE_S = 120.0


class _Server:
    def __init__(self, api: Transport) -> None:
        self._connections = api.connections
        self._lock = threading.Lock()
        self._latest: httpx.Client | None = None

    def current(self) -> httpx.Client:
        with self._lock:
            self._latest = self._connections.current()
            return self._latest

    def note_failure(self, http: httpx.Client) -> None:
        with self._lock:
            if http is self._latest and self._connections.has_choice:
                self._latest = None
                self._connections.move_on()


def open_channel(api: Transport) -> Channel:
    def on_outage(cause: str) -> None:
        if api.on_outage:
            api.on_outage(UnavailableError(cause))

    return Channel(_Server(api), max(api.outage_timeout_s, _LEAST_PATIENCE_S), on_outage)
