import asyncio

import pytest
from websockets.server import ServerProtocol

from sqi.errors import SqiError
from sqi.protocol.api import Enrollment
from sqi.protocol.link import Heartbeat, Refusal, RefusalKind, encode_frame
from sqi.worker.config import WorkerSection
from sqi.worker.identity import Identity
from sqi.worker.link import Link
from sqi.worker.servers import Servers


class Listener:
    hello = Heartbeat  # the server below reads nothing


async def refuse_with_the_handshake(reader, writer):
    protocol = ServerProtocol()
    protocol.receive_data(await reader.readuntil(b"\r\n\r\n"))
    protocol.send_response(protocol.accept(*protocol.events_received()))
    protocol.send_binary(encode_frame([Refusal(RefusalKind.REVOKED, "revoked")]))
    protocol.send_close()
    writer.write(b"".join(protocol.data_to_send()))
    await reader.read(1)
    writer.close()


def test_refusal_that_comes_before_hello_is_sent_is_heard(tmp_path):
    identity = Identity(tmp_path)
    identity.replace(Enrollment(worker_id="worker", credential="old"))

    async def join():
        async with await asyncio.start_server(refuse_with_the_handshake, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            servers = Servers(WorkerSection(server_url=url), identity)
            async with servers.http, asyncio.timeout(5):
                await Link(servers).run(Listener())

    with pytest.raises(SqiError, match="refused this worker: revoked"):
        asyncio.run(join())
