"""TLS, pins and logins, through the commands."""

import json
import re
import shlex
import shutil
import ssl
import stat
import subprocess
import sys

import httpx
import pytest

from sqi.connect.pinning import pin_of
from sqi.server.security.certificates import issue_certificate, make_authority
from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.terminal import on_a_terminal

WRONG_PIN = "sha256:" + "0" * 64


def stranger(farm, **variables):
    """The environment of somebody who did not start the server."""
    return {"HOME": str(farm.root / "stranger"), **variables}


def printed_pin(farm):
    wait_until(lambda: "--pin" in farm.output("server"), "the join command")
    return re.findall(r"--pin (\S+)", farm.output("server"))[-1]


def refused_worker(farm, *arguments):
    arguments = ("start", "--join-token", "any", *arguments)
    (farm.root / "refused.out").unlink(missing_ok=True)
    assert farm.spawn("refused", "sqi-worker", *arguments, env=stranger(farm)).wait(TIMEOUT_S) == 2
    return farm.output("refused")


def test_a_farm_with_a_generated_authority(idle_farm):
    farm = idle_farm
    farm.start_server("--tls", "--with-worker")
    pin = printed_pin(farm)
    join_token = (farm.server_dir / "join-token").read_text().strip()
    assert join_token not in farm.output("server")
    assert farm.database_url or stat.S_IMODE((farm.server_dir / "sqi.db").stat().st_mode) == 0o600

    # The printed command joins, and this user's own commands need no configuration.
    screen = on_a_terminal(farm, "tokens", "create", "--role", "worker")
    command = shlex.split(re.search(r"sqi-worker start.*", screen)[0])
    farm.spawn("remote", *command, "--name", "remote", env=stranger(farm))
    farm.spawn("own", "sqi-worker", "start", "--name", "own")
    wait_until(lambda: farm.get("/workers", status="online")["total"] == 3, "three workers")
    job_id = farm.submit(job_template(python_step("print('sealed')")))
    farm.wait_for_job(job_id)
    assert "sealed" in farm.sqi("logs", job_id).stdout

    created = farm.sqi("tokens", "create", "--role", "submitter", "--name", "ann")
    assert f"sqi login {farm.url} --pin {pin}" in created.stderr
    artist, login = stranger(farm), ("login", farm.url, "--pin", pin)
    farm.sqi(*login, stdin="sqi_unknown\n", env=artist, expect=1)
    assert not list(farm.root.rglob("login.json"))
    assert "as ann (submitter)" in farm.sqi(*login, stdin=created.stdout, env=artist).stdout
    (stored,) = farm.root.rglob("login.json")
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    exported = farm.sqi("export-ca", env=artist).stdout
    assert pin_of(ssl.PEM_cert_to_DER_cert(exported)) == pin
    farm.spawn("export", "sqi-server", "export-ca", "--data-dir", farm.server_dir).wait(TIMEOUT_S)
    assert farm.output("export") == exported
    strict = ssl.create_default_context(cadata=exported)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    assert httpx.get(f"{farm.url}/healthz", verify=strict).is_success
    farm.sqi("logout", env=artist)
    assert not stored.exists()

    assert "Revoked remote" in farm.sqi("workers", "revoke", "remote").stdout
    wait_until(lambda: "revoked" in farm.output("remote"), "the worker to be told")

    farm.server.terminate()
    farm.server.wait(TIMEOUT_S)
    farm.start_server("--tls")
    assert (farm.server_dir / "local-pin").read_text().strip() == pin
    wait_until(lambda: farm.output("own").count("connected to") == 2, "the worker to return")


@pytest.mark.own_server
@pytest.mark.slow
def test_each_mismatch_is_explained_to_artists_and_workers(farm):
    def check(url, pin, message):
        pinned = ("--pin", pin) if pin else ()
        refusal = farm.sqi("login", url, *pinned, stdin="any", env=stranger(farm), expect=2)
        assert message in refusal.stderr
        assert message in refused_worker(farm, "--server", url, *pinned)

    plain, secure = farm.url, farm.url.replace("http:", "https:")
    check(secure, "", "does not speak TLS")
    farm.server.terminate()
    farm.server.wait(TIMEOUT_S)
    farm.start_server("--tls")
    check(secure, WRONG_PIN, "does not match the pin")
    check(secure, "", "Give the farm's pin")
    check(plain, "", "is a TLS port")


def test_an_operators_certificate_for_another_name_still_serves_its_own_machine(idle_farm):
    farm, authority = idle_farm, make_authority()
    own = issue_certificate(authority, ["farm.example"]).to_pem()
    certificates = re.findall(r"-+BEGIN CERT.*?END CERTIFICATE-+\n", own + authority.to_pem(), re.S)
    (farm.root / "chain.pem").write_text("".join(certificates))
    (farm.root / "key.pem").write_text(own)
    farm.start_server("--tls-cert", "chain.pem", "--tls-key", "key.pem", "--with-worker")
    assert printed_pin(farm) == pin_of(ssl.PEM_cert_to_DER_cert(certificates[1]))
    assert "--server https://farm.example:" in farm.output("server")
    wait_until(lambda: "connected to" in farm.output("server"), "the worker")
    assert len(json.loads(farm.sqi("workers", "--json").stdout)) == 1


@pytest.mark.parametrize(("flags", "scheme"), [((), "https"), (("--no-tls",), "http")])
@pytest.mark.slow
def test_listening_beyond_loopback_turns_tls_on(idle_farm, flags, scheme):
    farm = idle_farm
    farm.launcher = ["unshare", "--map-root-user", "--net"]  # a network that nobody else can reach
    farm.database_url = ""  # and from which PostgreSQL cannot be reached
    can_unshare = shutil.which("unshare") and subprocess.run([*farm.launcher, sys.executable, "-V"])
    if not can_unshare or can_unshare.returncode:
        pytest.skip("network namespaces are not available")
    farm.start_server("--listen", "0.0.0.0:0", "--tls-names", "farm.example", *flags)
    wait_until(lambda: "sqi-worker start" in farm.output("server"), "the join command")
    assert f"--server {scheme}://farm.example:" in farm.output("server")
    assert ("TLS is off" in farm.output("server")) == (scheme == "http")
