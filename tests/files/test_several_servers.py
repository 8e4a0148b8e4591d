"""Files move through any server of a farm, and on through a failover."""

from contextlib import contextmanager

import pytest

from tests.support.cluster import Cluster, status_of
from tests.support.farm import TIMEOUT_S, wait_until
from tests.support.relay import Relay
from tests.support.store_rig import (
    LARGE,
    MARK,
    SIZE_BYTES,
    WRITE_LARGE,
    only_in_folder,
    outcomes,
    wait_until_mostly_stored,
)
from tests.support.uploads import Desk, read_files

pytestmark = [pytest.mark.slow, pytest.mark.farm]


@pytest.fixture
def servers(rig, postgres):
    """The leader and the follower. The commands of each go to itself."""
    root, url = rig.farm.root, postgres.create_database()
    settings = rig.settings or {"file_store": root / "store"}
    with Cluster(root, url, 2, worker_timeout="60s", **settings) as cluster:
        for server in cluster.servers:
            server.database_url = url
            server.env |= rig.farm.env
            cluster.start(server)
            wait_until(lambda it=server: status_of(it, "/readyz") == 200, "the server")
            server.env |= {"SQI_SERVER_URL": server.url, "SQI_TOKEN": server.admin_token}
        leader = cluster.wait_for_leader()
        yield leader, next(it for it in cluster.servers if it is not leader)


@contextmanager
def failing_over(leader, follower):
    """Yields both addresses, and what kills the leader in mid-transfer. Only the rest may move."""
    with Relay(leader.url) as first, Relay(follower.url) as second:
        first.hold_at(MARK)

        def fail():
            wait_until_mostly_stored(leader, first)
            leader.server.kill()
            first.cut()

        yield f"{first.url},{second.url}", fail
        assert 500_000 < second.byte_count < 0.35 * SIZE_BYTES


def test_files_go_up_and_down_through_a_follower(servers):
    _, follower = servers
    follower.start_worker()
    desk = Desk(follower, {"a": LARGE, "b": b"b"})
    job_id = desk.render()["id"]
    assert read_files(desk.out) == read_files(desk.source)
    file = follower.get(f"/jobs/{job_id}/files")["items"][0]
    answer = follower.api.get(f"/jobs/{job_id}/files/{file['id']}", follow_redirects=True)
    assert answer.content == (desk.source / file["name"]).read_bytes()


@only_in_folder
def test_an_upload_goes_on_at_the_next_leader(servers):
    leader, follower = servers
    desk = Desk(follower, {"a": LARGE})
    with failing_over(leader, follower) as (urls, fail):
        client = follower.spawn("upload", "sqi", *desk.arguments(), env={"SQI_SERVER_URL": urls})
        fail()
        assert client.wait(TIMEOUT_S) == 0
    follower.start_worker()
    [job] = follower.get("/jobs")["items"]
    follower.sqi("download", job["id"], "--wait")
    assert read_files(desk.out) == {"a": LARGE}


def test_storing_and_a_waiting_download_go_on_at_the_next_leader(servers):
    leader, follower = servers
    desk = Desk(follower)
    job_id = desk.submit(WRITE_LARGE)["id"]
    urls = {"SQI_SERVER_URL": f"{leader.url},{follower.url}"}
    client = follower.spawn("download", "sqi", "download", job_id, "--wait", env=urls)
    with failing_over(leader, follower) as (urls, fail):
        leader.start_worker(url=urls)
        fail()
        assert client.wait(TIMEOUT_S) == 0
    assert (outcomes(follower, job_id), read_files(desk.out)) == (["succeeded"], {"a": LARGE})
