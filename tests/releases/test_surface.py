"""All that programs could use in a release is still there, and takes what it took."""

import re
from functools import cache

import pytest
from websockets.sync.client import connect

from tests.releases import recordings
from tests.releases.losses import losses, outline_input, outline_openapi, outline_output
from tests.releases.recordings import RELEASES
from tests.releases.surface import describe_installation
from tests.support.farm import Farm

pytestmark = [pytest.mark.parametrize("release", RELEASES), pytest.mark.xdist_group("surface")]

installed = cache(describe_installation)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Farm(tmp_path_factory.mktemp("farm")) as farm:
        farm.start_server(announce="false")
        yield farm


@pytest.fixture(scope="module")
def served(server):
    return recordings.describe_server(server)


@pytest.mark.parametrize("part", ["commands", "settings", "client", "migrations"])
def test_the_package_has_lost_nothing(release, part):
    assert losses(recordings.read(release, "surface")[part], installed()[part]) == []


def test_link_messages_have_lost_nothing(release):
    def outline(link):
        sent, received = link["from worker"], link["from server"]
        return {
            "protocol": link["protocol"],
            "from worker": outline_input(sent, sent["$defs"]),
            "from server": outline_output(received, received["$defs"]),
        }

    recorded = recordings.read(release, "surface")["link"]
    assert losses(outline(recorded), outline(installed()["link"])) == []


@pytest.mark.farm
def test_the_openapi_description_has_lost_nothing(release, served):
    recorded = recordings.read(release, "surface")["openapi"]
    assert losses(outline_openapi(recorded), outline_openapi(served["openapi"])) == []


@pytest.mark.farm
@pytest.mark.parametrize("part", ["metrics", "presets"])
def test_the_server_has_lost_nothing(release, served, part):
    assert losses(recordings.read(release, "surface")[part], served[part]) == []


@pytest.mark.farm
def test_every_page_still_takes_its_methods(release, server):
    def methods(path):
        response = server.api.request("TRACE", server.url + re.sub(r"{\w+}", "1", path))
        return response.headers.get("allow", "").split(", ")

    pages = recordings.read(release, "surface")["pages"]
    assert [f"{it} {path}" for path in pages for it in pages[path] if it not in methods(path)] == []


@pytest.mark.farm
def test_every_websocket_still_opens(release, server):
    headers = {"Authorization": f"Bearer {server.admin_token}"}
    for path in recordings.read(release, "surface")["sockets"]:
        url = server.url.replace("http", "ws", 1) + path
        with connect(url, additional_headers=headers, proxy=None) as socket:
            assert socket.response.status_code == 101, path
