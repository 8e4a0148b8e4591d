"""A mail server and an HTTP listener on loopback, which keep what they are sent."""

import email
import email.policy
import json
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True


class _Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.got.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if verb == b"QUIT" else b"250 ok\r\n")


class _Http(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.may_answer.wait()
        if (status := self.server.status) == 200:
            self.server.got.append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def _listening(handler):
    with _Server(("127.0.0.1", 0), handler) as server:
        server.got, server.status, server.may_answer = [], 200, threading.Event()
        server.place = f"127.0.0.1:{server.server_address[1]}"
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


def mail_server():
    return _listening(_Mail)


def http_listener():
    """It answers with its `status` while `may_answer` is set, and keeps what it accepts."""
    return _listening(_Http)
