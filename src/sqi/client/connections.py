"""Opening a connection to one of a farm's servers, and moving on when it fails."""

import ipaddress
import ssl
import time
from urllib.parse import urlsplit

import httpx

from sqi import __version__
from sqi.client.endpoint import Endpoint
from sqi.connect import pinning
from sqi.errors import InputError, UnavailableError
from sqi.protocol.api import API_PREFIX

_CONNECT_TIMEOUT_S = 10
_PROBE_TIMEOUT_S = 3
_ELECTION_TIMEOUT_S = 20
_ELECTION_POLL_S = 0.5


class Connections:
    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self._endpoint = endpoint
        self._timeout_s = timeout_s
        self._url_index = 0
        self.has_choice = len(endpoint.urls) > 1
        # Choosing or trusting a server needs its answer, so that waits for the first request.
        self._http = None if endpoint.pin or self.has_choice else self._open()

    @property
    def url(self) -> str:
        """Of the server that is in use, or will be tried next."""
        return self._endpoint.urls[self._url_index % len(self._endpoint.urls)]

    def current(self) -> httpx.Client:
        self._http = self._http or (self._choose() if self.has_choice else self._open())
        return self._http

    def move_on(self) -> None:
        self.close()
        self._http = None
        self._url_index += 1

    def close(self) -> None:
        if self._http:
            self._http.close()

    def _choose(self) -> httpx.Client:
        """Find a ready server first: a write sent to a frozen one would have an unknown outcome."""
        deadline = time.monotonic() + min(_ELECTION_TIMEOUT_S, self._timeout_s)
        while True:
            errors: list[Exception] = []
            is_electing = False
            for _ in self._endpoint.urls:
                try:
                    status = self._probe()
                    if self._http and status == 200:
                        return self._http
                    is_electing |= status == 503
                    errors.append(UnavailableError(f"{self.url} is not ready (HTTP {status})"))
                except (UnavailableError, pinning.UntrustedServerError) as error:
                    errors.append(error)
                self.move_on()
            if all(isinstance(each, pinning.UntrustedServerError) for each in errors):
                raise errors[0]
            if not is_electing or time.monotonic() >= deadline:
                causes = "; ".join(str(each).rstrip(".") for each in errors)
                raise UnavailableError(f"none of the farm's servers can be used: {causes}.")
            time.sleep(_ELECTION_POLL_S)

    def _probe(self) -> int:
        self._http = self._open()
        try:
            timeout_s = min(_PROBE_TIMEOUT_S, self._timeout_s)
            return self._http.get(f"{self.url}/readyz", timeout=timeout_s).status_code
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise pinning.explain_failure(self.url, error) or UnavailableError(
                f"cannot reach {self.url} ({cause})"
            ) from error

    def _open(self) -> httpx.Client:
        endpoint, url, timeout_s = self._endpoint, self.url, self._timeout_s
        headers = {"User-Agent": f"sqi-farm/{__version__}"}
        if endpoint.token:
            headers["Authorization"] = f"Bearer {endpoint.token}"
        parts = urlsplit(url)
        uses_tls = parts.scheme == "https"
        if endpoint.pin:
            verify: ssl.SSLContext | bool = pinning.pinned_context(url, endpoint.pin)
        else:
            # Loading the root certificates is slow, and plain HTTP has no use for them.
            verify = uses_tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            return httpx.Client(
                base_url=url + API_PREFIX,
                headers=headers,
                timeout=httpx.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_TIMEOUT_S)),
                verify=verify,
                # A proxy cannot reach our loopback, and would be shown the token.
                trust_env=not endpoint.pin and (uses_tls or not _is_loopback(parts.hostname or "")),
            )
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise InputError(
                f"cannot use {url}: {error}. Check the address, and any proxy or "
                "certificate settings in the environment."
            ) from error


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
