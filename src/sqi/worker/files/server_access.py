"""The server that the worker's link goes to, for transfers, which run in threads."""

import threading

import httpx

from sqi.errors import UnavailableError
from sqi.protocol.api import API_PREFIX
from sqi.worker.link import Link
from sqi.worker.servers import Servers

_TIMEOUT = httpx.Timeout(60, connect=10, pool=None)


class ServerAccess:
    def __init__(self, servers: Servers, link: Link) -> None:
        self._servers = servers
        self._link = link
        self._lock = threading.Lock()
        self._made_for: object = None
        self._http: httpx.Client | None = None

    def current(self) -> httpx.Client:
        # Until the link is back, the server may not know that an attempt is still ours.
        if not self._link.is_up.is_set():
            raise UnavailableError("the worker has lost touch with the server")
        servers = self._servers
        with self._lock:
            wanted = servers.url, servers.tls, servers.authorization
            if self._http is None or wanted != self._made_for:
                self.close()
                url, tls, headers = self._made_for = wanted
                self._http = httpx.Client(
                    base_url=url + API_PREFIX,
                    headers=headers,
                    verify=tls,
                    trust_env=False,
                    timeout=_TIMEOUT,
                )
            return self._http

    def note_failure(self, http: httpx.Client) -> None:
        """The link decides when to try another server."""

    def close(self) -> None:
        if self._http:
            self._http.close()
