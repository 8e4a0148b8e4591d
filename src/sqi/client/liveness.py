"""Telling a frozen server from a slow answer: only the first also ignores a health check."""

from collections.abc import Callable
from concurrent.futures import wait

import httpx

from sqi.detached import start_detached

CHECK_AFTER_S = 2.0
CHECK_TIMEOUT_S = 8.0


def wait_while_alive(
    request: Callable[[], httpx.Response], timeout: httpx.Timeout, http: httpx.Client, url: str
) -> httpx.Response:
    """Make the request, and raise httpx.ReadTimeout early if the server at `url` is frozen."""
    if timeout.read is not None and timeout.read <= CHECK_AFTER_S + CHECK_TIMEOUT_S:
        return request()
    # A blocked read cannot be interrupted. The thread ends at its timeout, and delays no exit.
    try:
        answer = start_detached(request)
    except RuntimeError:  # at the limit on processes, or in an atexit handler on Python 3.12
        return request()
    while not wait([answer], CHECK_AFTER_S).done:
        if _is_silent(http, url) and not answer.done():
            raise httpx.ReadTimeout(
                f"it also ignored a health check for {CHECK_TIMEOUT_S:g} s, so it may be frozen"
            )
    return answer.result()


def _is_silent(http: httpx.Client, url: str) -> bool:
    try:
        http.get(f"{url}/healthz", timeout=CHECK_TIMEOUT_S)
    except httpx.RequestError as error:
        # A server that is stopping refuses new connections, and still answers on the old ones.
        return isinstance(error, httpx.TimeoutException)
    return False
