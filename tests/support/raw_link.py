"""The worker link, spoken by hand, for what no honest worker would send."""

from contextlib import contextmanager

from websockets.sync.client import connect

from sqi.protocol import link as wire
from tests.support.builders import profile
from tests.support.farm import TIMEOUT_S


def enroll(farm):
    response = farm.api.post("/worker/enroll")
    assert response.status_code == 201, response.text
    return response.json()


def hello(worker_profile=None, **fields):
    defaults = {"protocol": wire.PROTOCOL_VERSION, "version": "1", "incarnation": "first"}
    return wire.Hello(profile=worker_profile or profile(), attempts=(), **defaults | fields)


class RawLink:
    def __init__(self, socket):
        self.socket = socket
        self._inbox = []

    def send(self, *messages):
        self.socket.send(wire.encode_frame(messages))

    def receive(self):
        while not self._inbox:
            self._inbox = wire.decode_server_frame(self.socket.recv(TIMEOUT_S))
        return self._inbox.pop(0)


@contextmanager
def open_link(farm, token, greeting=None):
    url = farm.url.replace("http", "ws", 1) + wire.LINK_PATH
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with connect(
        url, additional_headers=headers, proxy=None, max_size=wire.MAX_SERVER_FRAME_BYTES
    ) as socket:
        link = RawLink(socket)
        if greeting:
            link.send(greeting)
        yield link
