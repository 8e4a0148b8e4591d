"""A follower between a client and a leader that never answers."""

import asyncio

import pytest

from sqi.server.cluster.forwarding import Forwarder
from tests.support.farm import TIMEOUT_S


@pytest.mark.parametrize("body", [b"", b"a template"])
def test_a_clients_hang_up_reaches_the_leader(body):
    async def run():
        from_client, seen_by_leader, answers = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()
        from_client.put_nowait({"type": "http.request", "body": body})

        async def lead(reader, writer):
            await reader.readuntil(b"\r\n\r\n" + body)
            from_client.put_nowait({"type": "http.disconnect"})
            seen_by_leader.put_nowait(await reader.read())
            writer.close()

        scope = {
            "type": "http",
            "method": "POST" if body else "GET",
            "scheme": "http",
            "raw_path": b"/",
            "query_string": b"",
            "headers": [(b"content-length", b"%d" % len(body))] if body else [],
        }
        scope["headers"].append((b"host", b"farm"))
        async with asyncio.timeout(TIMEOUT_S), await asyncio.start_server(lead, "127.0.0.1") as far:
            forwarder = Forwarder(f"http://127.0.0.1:{far.sockets[0].getsockname()[1]}", None, "s")
            await forwarder(scope, from_client.get, answers.put)
            assert await seen_by_leader.get() == b""
            await forwarder.close()
        assert answers.empty()

    asyncio.run(run())
