import asyncio
import ssl
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from sqi.client import Client, InputError
from sqi.connect.pinning import explain_failure
from sqi.server.config import load_server_config
from sqi.server.security import certificates
from sqi.server.security import tls as tls_module
from sqi.server.security.certificates import issue_certificate, make_authority
from sqi.server.security.tls import GeneratedTls, OperatorTls
from tests.support.programs import require_program


def generated(folder):
    tls = GeneratedTls(make_authority(), [], folder)
    tls.check(datetime.now(UTC))
    return tls


@contextmanager
def serving(context, authority_pem):
    """Yields the URL, and the Authorization header of each request."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(authority_pem if self.path == "/ca.pem" else b'{"version": "1"}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def test_showing_the_right_authority_without_its_key_earns_no_token(tmp_path):
    real, impostor = generated(tmp_path), generated(tmp_path)
    with serving(impostor.context, real.authority_pem) as (url, seen):
        with (
            Client(url, "secret", pin=real.pin) as client,
            pytest.raises(InputError, match="trust"),
        ):
            client.server_version()
        assert seen == [None]


def test_names_are_checked_under_an_authority_that_may_sign_for_others(tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "AUTHORITY_ORGANIZATION", "A public authority")
    authority, file = make_authority(), tmp_path / "chain.pem"
    file.write_text(issue_certificate(authority, ["other.example"]).to_pem() + authority.to_pem())
    tls = OperatorTls(file, file)
    with serving(tls.context, tls.authority_pem) as (url, seen):
        with Client(url, "secret", pin=tls.pin) as client, pytest.raises(InputError, match="name"):
            client.server_version()
        assert seen == [None]
        with Client(url, "secret", pin=tls.local_pin) as client:
            assert client.server_version() == "1"


def test_a_generated_certificate_is_renewed_while_serving(tmp_path):
    tls, shown = generated(tmp_path), []
    with serving(tls.context, tls.authority_pem) as (url, _):
        for days in (0, 1, 100):
            tls.check(datetime.now(UTC) + timedelta(days=days))
            shown.append(ssl.get_server_certificate(("127.0.0.1", int(url.rpartition(":")[2]))))
    assert shown[0] == shown[1] != shown[2]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("error_days", [400, -400])
def test_certificates_made_under_a_wrong_clock_work_once_it_is_set(
    tmp_path, monkeypatch, error_days
):
    class WrongClock(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=error_days)

    with monkeypatch.context() as patch:
        patch.setattr(certificates, "datetime", WrongClock)
        tls = GeneratedTls(make_authority(), [], tmp_path)
        tls.check(WrongClock.now(UTC))
    monkeypatch.setattr(tls_module, "_CHECK_INTERVAL_S", 0.01)

    def is_trusted():
        try:
            with Client(url, "secret", pin=tls.pin) as client:
                return client.server_version() == "1"
        except InputError:
            return False

    # Not beside a handshake: the test's server has its own thread, and could meet the old key.
    async def keep_valid_for_one_check():
        checked, check = asyncio.Event(), tls.check
        monkeypatch.setattr(tls, "check", lambda now: (check(now), checked.set()))
        keeper = asyncio.create_task(tls.keep_valid())
        await checked.wait()
        keeper.cancel()

    with serving(tls.context, tls.authority_pem) as (url, _):
        assert not is_trusted()
        asyncio.run(keep_valid_for_one_check())
        assert is_trusted()


@pytest.mark.process
def test_an_authority_that_fails_strict_checks_is_named_and_still_works_pinned(tmp_path):
    def make(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        command = [require_program("openssl"), "req", "-x509", *key, *files, *options]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        return (tmp_path / f"{name}.pem").read_text()

    authority = make("ca")
    own = make("own", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    (tmp_path / "chain.pem").write_text(own + authority)
    tls = OperatorTls(tmp_path / "chain.pem", tmp_path / "own.key")
    strict = ssl.create_default_context(cadata=authority)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT  # as it is already from Python 3.13
    with serving(tls.context, tls.authority_pem) as (url, _):
        with pytest.raises(httpx.ConnectError) as failure:
            httpx.get(url, verify=strict, trust_env=False)
        assert "Python 3.13 and later check" in str(explain_failure(url, failure.value))
        with Client(url, "secret", pin=tls.pin) as client:
            assert client.server_version() == "1"


def test_an_operator_hears_of_a_wrong_key_and_of_a_coming_expiry(tmp_path, caplog):
    own, other = tmp_path / "own.pem", tmp_path / "other.pem"
    for file in (own, other):
        file.write_text(issue_certificate(make_authority(), ["farm.example"]).to_pem())
    with pytest.raises(InputError, match="no usable key"):
        OperatorTls(own, other)
    with pytest.raises(InputError, match="tls_cert: cannot read"):
        OperatorTls(tmp_path / "absent.pem", own)
    OperatorTls(own, own).check(datetime.now(UTC))
    assert not caplog.text
    tls = OperatorTls(own, own)
    for days in (170, 170, -10):
        tls.check(datetime.now(UTC) + timedelta(days=days))
    assert [caplog.text.count(f"valid only {word}") for word in ("until", "from")] == [1, 1]


@pytest.mark.parametrize(
    "flags", [{"tls_key": "k"}, {"tls_cert": "c", "tls": False}, {"tls_names": "https://farm"}]
)
def test_contradictory_settings_are_refused(flags):
    with pytest.raises(InputError, match=next(iter(flags))):
        load_server_config(None, flags)
