"""Workers and our client move on by themselves."""

import signal
import time

import pytest

from sqi.client import Client
from sqi.errors import UnavailableError
from tests.support.cluster import Cluster
from tests.support.farm import job_template, python_step

pytestmark = [pytest.mark.slow, pytest.mark.farm]

TEMPLATE = job_template(python_step("print('rendered')"))


def test_client_and_worker_leave_a_frozen_leader_and_then_a_dead_one(tmp_path, postgres):
    with Cluster(tmp_path, postgres.create_database(), 3, ["--tls"]) as cluster:
        for server in cluster.servers:
            cluster.start(server)
        first, *others = cluster.servers
        pin = (first.server_dir / "local-pin").read_text().strip()
        cluster.start_worker("ash", env={"SQI_WORKER_SERVER_PIN": pin})
        first.sqi("login", cluster.urls, "--pin", pin, stdin=first.admin_token)

        first.server.send_signal(signal.SIGSTOP)
        frozen_at_s = time.monotonic()
        first.sqi("submit", first.write_template(TEMPLATE), "--wait")
        assert time.monotonic() - frozen_at_s < 60  # well before the worker_timeout of 90 s
        first.server.kill()

        leader = cluster.wait_for_leader(others)
        (survivor,) = (it for it in others if it is not leader)
        with Client(f"{leader.url}, {survivor.url}/") as client:  # with the login's token and pin
            assert client.whoami()
            assert client.url == leader.url
            leader.server.kill()
            leader.server.wait()
            assert client.sign_in_link().startswith(survivor.url)  # a write, during the election

            survivor.server.kill()
            survivor.server.wait()
            with pytest.raises(UnavailableError, match="none of the farm's servers") as refusal:
                client.whoami()
            assert leader.url in str(refusal.value)
            assert survivor.url in str(refusal.value)
