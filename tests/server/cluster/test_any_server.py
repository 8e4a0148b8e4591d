"""What a follower serves, and what survives a change of leader or a lost connection."""

import json
import socket
import ssl
import threading
from contextlib import suppress

import httpx
import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.cluster import Cluster, role_of, status_of
from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.postgres import Postgres

pytestmark = [pytest.mark.slow, pytest.mark.farm]

TEMPLATE = job_template(python_step("print('rendered')"))


def test_a_follower_serves_everything_over_tls_and_keeps_sign_ins_when_it_takes_over(
    tmp_path, postgres
):
    with Cluster(
        tmp_path, postgres.create_database(), 2, ["--tls"], leader_timeout="60s"
    ) as cluster:
        leader, follower = cluster.servers
        for server in cluster.servers:
            cluster.start(server)
            assert "not the log folder" not in server.output("server")
        authorities = {(it.server_dir / "ca.pem").read_text() for it in cluster.servers}
        assert len(authorities) == 1
        trust = ssl.create_default_context(cadata=authorities.pop())
        pin = (leader.server_dir / "local-pin").read_text().strip()
        leader.start_worker(url=follower.url, env={"SQI_WORKER_SERVER_PIN": pin})

        bearer = {"Authorization": f"Bearer {leader.admin_token}"}
        events_url = follower.url.replace("https", "wss") + "/api/v1/ws"
        with (
            httpx.Client(base_url=follower.url, verify=trust, follow_redirects=True) as browser,
            connect(events_url, additional_headers=bearer, ssl=trust, proxy=None) as events,
        ):
            events.send(json.dumps({"type": "subscribe", "subject": "jobs", "seq": 1}))
            assert json.loads(events.recv(TIMEOUT_S))["type"] == "ack"
            job_id = follower.submit(TEMPLATE)
            assert json.loads(events.recv(TIMEOUT_S))["payload"]["job_id"] == job_id
            follower.wait_for_job(job_id)
            form = {"token": follower.admin_token, "next": f"/tasks/{job_id}.0.0"}
            page = browser.post("/sign-in", data=form, headers={"Origin": follower.url})
            assert "rendered" in page.text
            assert follower.api.post("/jobs", content=b" " * 2**24).status_code == 413
            assert browser.get("/api/v1/jobs").status_code == 401

            leader.server.terminate()  # it resigns, so nobody waits out the 60 s
            assert leader.server.wait() == 0
            wait_until(lambda: status_of(follower, "/readyz") == 200, "the takeover", 20)
            with pytest.raises(ConnectionClosed):
                [events.recv(TIMEOUT_S) for _ in range(100)]
            assert "rendered" in browser.get(f"/tasks/{job_id}.0.0").text
        follower.wait_for_job(follower.submit(TEMPLATE))
        history = follower.get(f"/jobs/{job_id}/history")["items"]
        caller = follower.get("/auth/me")["display_name"]
        assert [(it["actor"], it["action"]) for it in history] == [
            (caller, "submitted"),
            ("farm", "completed"),
        ]
        assert "Traceback" not in leader.output("server") + follower.output("server")


class CommitCutter:
    """A relay to PostgreSQL that cuts the connection at the COMMIT of the next new job."""

    def __init__(self, port):
        self.mode = None  # "before" it reaches the database, or "after"
        self._target, self._listener = ("127.0.0.1", port), socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(self._target)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        has_job = False
        with suppress(OSError), source:
            while block := source.recv(65536):
                has_job |= bool(self.mode) and b'INSERT INTO "job_contents"' in block
                if has_job and b"COMMIT" in block:
                    mode, self.mode = self.mode, None
                    source.shutdown(socket.SHUT_RDWR)
                    sink.sendall(block if mode == "after" else b"")
                    break
                sink.sendall(block)
            sink.shutdown(socket.SHUT_WR)


@pytest.mark.parametrize(("mode", "stored_count"), [("before", 0), ("after", 1)])
def test_a_connection_lost_during_a_commit_neither_loses_nor_doubles_a_job(
    idle_farm, postgres, mode, stored_count
):
    farm, cutter = idle_farm, CommitCutter(postgres.port)
    url = postgres.create_database().replace(f":{postgres.port}/", f":{cutter.port}/")
    farm.start_server("--database", f"{url}?sslmode=disable")

    def submit():
        return farm.api.post("/jobs", json=TEMPLATE, headers={"Idempotency-Key": "once"})

    cutter.mode = mode
    assert submit().status_code == 503
    wait_until(lambda: status_of(farm, "/readyz") == 200, "the server to recover")
    assert farm.get("/jobs")["total"] == stored_count
    job_id = submit().json()["id"]
    assert [job["id"] for job in farm.get("/jobs")["items"]] == [job_id]
    farm.start_worker()
    farm.wait_for_job(job_id)
    assert len(farm.attempts(f"{job_id}.0.0")) == 1
    cutter.close()


def test_a_url_may_list_standbys_and_sigterm_ends_a_server_whose_database_is_frozen(idle_farm):
    with Postgres() as postgres:
        place = f"127.0.0.1:{postgres.port}"
        url = postgres.create_database().replace(place, f"{place},{place}")
        idle_farm.start_server("--database", f"{url}?target_session_attrs=read-write")
        pid = int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0])
        frozen = [psutil.Process(pid), *psutil.Process(pid).children()]
        try:
            for process in frozen:
                process.suspend()
            idle_farm.server.terminate()
            assert idle_farm.server.wait(20) == 0
        finally:
            for process in frozen:
                process.resume()


def test_a_leader_keeps_its_term_through_a_failed_renewal_but_not_a_takeover(tmp_path, postgres):
    url = postgres.create_database()
    with Cluster(tmp_path, url, 1, leader_timeout="60s") as cluster:
        (server,) = cluster.servers
        cluster.start(server)
        server.database_url = url
        server.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE application_name = 'sqi-server' AND datname = current_database()"
        )
        wait_until(lambda: "cannot renew the lease" in server.output("server"), "the failure")
        (lapsing,) = server.sql("SELECT epoch, renewed_at FROM leader")
        wait_until(lambda: server.sql("SELECT epoch, renewed_at FROM leader") != [lapsing], "a try")
        assert server.sql("SELECT epoch FROM leader") == [(1,)]
        assert "not serving" not in server.output("server")

        server.sql("UPDATE leader SET epoch = 2, server_id = 'other', url = 'http://127.0.0.1:0'")
        wait_until(lambda: "another server has taken over" in server.output("server"), "its end")
        assert server.output("server").count("cannot renew the lease") == 1
        assert role_of(server) == "follower"
