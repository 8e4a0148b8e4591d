import json
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sqi.client import Client, InputError, Template, UnavailableError
from tests.support.farm import job_template, python_step
from tests.support.relay import Relay

TEMPLATE = Template(json.dumps(job_template(python_step("pass"))))


class AnswerLosingRelay(Relay):
    """Hangs up in place of passing on the first answer."""

    lost = b""

    def _pump(self, source, sink):
        if self.lost or source.getpeername() != self._target:
            return super()._pump(source, sink)
        self.lost = source.recv(65536)
        with self._lock:
            sink.shutdown(socket.SHUT_RDWR)
        return None


def test_a_submission_whose_answer_is_lost_makes_one_job(farm):
    with AnswerLosingRelay(farm.url) as relay, Client(relay.url, farm.admin_token) as client:
        job = client.submit(TEMPLATE)
        assert relay.lost.startswith(b"HTTP/1.1 201")
        assert [each.id for each in client.jobs()] == [job.id]

        keyed = client.submit(TEMPLATE, idempotency_key="shot-10")
        assert client.submit(TEMPLATE, idempotency_key="shot-10").id == keyed.id
        assert client.submit(TEMPLATE).id not in (job.id, keyed.id)
        with pytest.raises(InputError, match="another submission"):
            client.submit(TEMPLATE, name="Other", idempotency_key="shot-10")
        with pytest.raises(InputError, match="ASCII"):
            client.submit(TEMPLATE, idempotency_key="é\n")


def test_an_edited_preset_is_no_repeat_of_the_preset(farm):
    preset = Template.from_preset("blender-batch-render")
    edited = replace(preset, text=preset.text + "# edited\n")
    values = {"SceneFile": "/shots/a.blend", "Frames": "1", "OutputPath": "/shots/a_#"}
    with Client(farm.url, farm.admin_token) as client:
        job = client.submit(preset, values, idempotency_key="edited")
        assert client.submit(preset, values, idempotency_key="edited").id == job.id
        with pytest.raises(InputError, match="another submission"):
            client.submit(edited, values, idempotency_key="edited")


def test_a_503_is_repeated_with_one_key_which_the_last_error_names(monkeypatch):
    keys = []

    class Overloaded(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            keys.append(self.headers["Idempotency-Key"])
            self.send_error(503)

    monkeypatch.setattr("sqi.client.transport._LEAST_TIMEOUT_IN_DOUBT_S", 0.3)
    with HTTPServer(("127.0.0.1", 0), Overloaded) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        with Client(url, "token") as client, pytest.raises(UnavailableError) as caught:
            client.submit(TEMPLATE)
        server.shutdown()
    assert len(keys) > 1
    assert len(set(keys)) == 1
    assert keys[0] in str(caught.value)
