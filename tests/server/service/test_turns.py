"""Template reads take fair turns by token, and end with their clients."""

import asyncio
import json
import select
import socket
from urllib.parse import urlencode

import psutil
import pytest

from sqi.errors import ThrottledError
from sqi.server.runtime.requesters import ClientLeftError, Requester, requester
from sqi.server.service.turns import Turns
from tests.support.farm import freeze, job_template, python_step, wait_until


class Client:
    """Asks for a turn, and keeps it until it is told to finish."""

    def __init__(self, turns, token):
        self.has_turn = self.has_left = False
        self._is_done = asyncio.Event()
        self.task = asyncio.create_task(self._run(turns, token))

    async def _run(self, turns, token):
        async def has_left():
            return self.has_left

        requester.set(Requester(token, has_left))
        async with turns.take():
            self.has_turn = True
            await self._is_done.wait()

    async def finish(self):
        self._is_done.set()
        await self.task
        await settle()


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


async def clients_of(turns, tokens):
    clients = [Client(turns, token) for token in tokens]
    await settle()
    return clients


def test_no_token_takes_every_turn_and_one_with_none_goes_first():
    async def play():
        clients = await clients_of(Turns("", at_once=3, per_token=2, most_waiting=9), "aaaabc")
        assert [it.has_turn for it in clients] == [True, True, False, False, True, False]
        await clients[0].finish()
        assert [it.has_turn for it in clients] == [True, True, False, False, True, True]

    asyncio.run(play())


def test_waiting_is_limited_by_token_and_a_client_that_leaves_gives_up_its_place():
    async def play():
        turns = Turns("templates", at_once=1, per_token=1, most_waiting=2)
        first, gone, third, refused, other = await clients_of(turns, "aaaab")
        with pytest.raises(ThrottledError, match="2 templates waiting"):
            await refused.task
        gone.has_left = True
        with pytest.raises(ClientLeftError):
            await gone.task
        await first.finish()
        await third.finish()
        assert (gone.has_turn, other.has_turn) == (False, True)

    asyncio.run(play())


def hang_on(farm, token, path, body):
    host, port = farm.url.removeprefix("http://").split(":")
    head = f"POST {path} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n"
    connection = socket.create_connection((host, int(port)))
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    return connection


def has_input(process):
    with open(f"/proc/{process.pid}/fd/0", "rb") as pipe:
        return bool(select.select([pipe], [], [], 0)[0])


@pytest.mark.own_server
@pytest.mark.parametrize("is_page", [False, True], ids=["api", "page"])
def test_reads_that_never_end_delay_no_other_token_and_end_with_their_clients(farm, is_page):
    template = job_template(python_step("0"))
    path, body = "/api/v1/jobs/check", json.dumps(template)
    farm.api.post("/products", json={"name": "plain", "template": body}).raise_for_status()
    if is_page:
        path, body = "/submit/fit", urlencode({"product": "plain"})
    token = farm.api.post("/tokens", json={"role": "viewer"}).json()["token"]
    server = psutil.Process(farm.server.pid)

    def has_two_idle_readers():
        while len(server.children()) > 2:
            server.children()[-1].kill()
            farm.api.post("/jobs/check", json=template)
        for connection in [hang_on(farm, token, path, body) for _ in range(2)]:
            with connection:
                assert connection.recv(12) == b"HTTP/1.1 200"
        return len(server.children()) == 2

    wait_until(has_two_idle_readers, "two readers")
    frozen = server.children()
    for reader in frozen:
        freeze(reader.pid)
    connections = [hang_on(farm, token, path, body) for _ in range(8)]
    wait_until(lambda: all(map(has_input, frozen)), "both to be given a template")
    farm.submit(template)
    for connection in connections:
        connection.close()
    wait_until(lambda: not any(it.is_running() for it in frozen), "the reads to be dropped")
    assert "Traceback" not in farm.output("server")
