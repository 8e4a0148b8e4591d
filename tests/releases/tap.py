"""A loopback proxy that notes what passes between a server and its clients or workers."""

import base64
import json
import select
import socket
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from websockets.frames import DATA_OPCODES
from websockets.protocol import Protocol, Side

from tests.releases.recordings import Handler, send, serving


@contextmanager
def tapped(farm):
    """The proxy's URL, and the requests and link frames so far, each noted before it is sent on."""
    events = []

    class Tap(Handler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            headers = {key.lower(): value for key, value in self.headers.items()}
            if "upgrade" in headers:
                self.forward_link(headers)
                return
            headers.pop("content-length", None)
            body = base64.b64encode(self.read_body()).decode()
            request = {"method": self.command, "target": self.path, "headers": headers}
            events.append(event := {"request": request | {"body": body}})
            response = send(farm, event["request"])
            event["status"] = response.status_code
            with suppress(ValueError):
                event["answer"] = response.json()
            self.send_response_only(response.status_code)
            for key, value in response.headers.multi_items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST = do_PUT = forward  # noqa: N815

        def forward_link(self, headers):
            self.close_connection = True
            events.append({"link": self.path, "authorization": headers["authorization"]})
            with socket.create_connection(("127.0.0.1", urlsplit(farm.url).port)) as server:
                lines = [self.requestline, *(f"{key}: {it}" for key, it in headers.items())]
                server.sendall("\r\n".join([*lines, "", ""]).encode())
                self.connection.sendall(server.recv(65536))  # nothing follows before Hello
                _relay_frames(self.connection, server, events)

    with serving(Tap) as url:
        yield url, events


def _relay_frames(worker, server, events):
    ends = {
        worker: ("from worker", Protocol(Side.SERVER), server),
        server: ("from server", Protocol(Side.CLIENT), worker),
    }
    with suppress(OSError):
        while True:
            for source in select.select(ends, [], [])[0]:
                direction, reader, sink = ends[source]
                if not (data := source.recv(65536)):
                    return
                reader.receive_data(data)
                for frame in reader.events_received():
                    if frame.opcode in DATA_OPCODES:
                        events.append({direction: json.loads(bytes(frame.data))})
                sink.sendall(data)
