"""A frozen server is given up long before the timeout, and a slow one is not."""

import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sqi.client import Client, UnavailableError, liveness
from tests.support.farm import TIMEOUT_S, freeze


@pytest.fixture(autouse=True)
def early_checks(monkeypatch):
    monkeypatch.setattr(liveness, "CHECK_AFTER_S", 0.01)


@pytest.mark.own_server
def test_a_frozen_server_is_given_up_and_works_again_once_it_thaws(farm, monkeypatch):
    with Client(farm.url, farm.admin_token, timeout_s=TIMEOUT_S) as client:
        assert client.whoami()
        freeze(farm.server.pid)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(liveness, "CHECK_TIMEOUT_S", 0.2)
                with pytest.raises(UnavailableError, match="may be frozen"):
                    client.whoami()
                with pytest.raises(UnavailableError, match=r"may be frozen.*It may have acted"):
                    client.sign_in_link()
        finally:
            farm.server.send_signal(signal.SIGCONT)
        assert client.whoami()


def test_a_request_is_made_even_if_no_thread_can_start(farm, monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    with Client(farm.url, farm.admin_token) as client, monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert client.whoami()


def test_a_slow_answer_is_awaited_while_the_server_passes_its_checks():
    checks = threading.Semaphore(0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/healthz":
                checks.release()
            elif not all(checks.acquire(timeout=TIMEOUT_S) for _ in range(3)):
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"version": "1"}')

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with Client(f"http://127.0.0.1:{server.server_port}", "any") as client:
                assert client.server_version() == "1"
        finally:
            server.shutdown()
