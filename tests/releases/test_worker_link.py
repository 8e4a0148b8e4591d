"""A release's worker, replayed from its recording, is understood and would understand."""

import json
from contextlib import ExitStack

import jsonschema_rs
import pytest
from websockets.sync.client import connect

from tests.releases import recordings
from tests.releases.losses import losses
from tests.releases.recordings import RELEASES
from tests.support.farm import TIMEOUT_S

NEW_EACH_TIME = ("id", "job_id", "attempt_id", "worker_id", "credential")


class Replay:
    def __init__(self, farm, release, stack):
        self.farm = farm
        self.stack = stack
        self.recorded = recordings.read(release, "link")
        self.schema = recordings.read(release, "surface")["link"]["from server"]
        tokens = self.recorded["tokens"].items()
        self.renamed = {old: (farm.server_dir / name).read_text().strip() for name, old in tokens}
        self.socket = None
        self.inbox = []

    def translate(self, value):
        """With this farm's ids and tokens."""
        text = json.dumps(value)
        for old, new in self.renamed.items():
            text = text.replace(old, new)
        return json.loads(text)

    def learn_ids(self, old, new):
        for key in NEW_EACH_TIME:
            if key in old and key in new:
                self.renamed.setdefault(old[key], new[key])

    def compare(self, old, new):
        self.learn_ids(old, new)
        steady = {key: it for key, it in old.items() if key != "pause_s"}  # it follows the load
        assert losses(self.translate(steady), new, old.get("type", "answer")) == []

    def play(self, event):
        if "request" in event:
            self.request(event)
        elif "link" in event:
            url = self.farm.url.replace("http", "ws", 1) + event["link"]
            headers = {"Authorization": self.translate(event["authorization"])}
            link = connect(url, additional_headers=headers, proxy=None)
            self.socket = self.stack.enter_context(link)
        elif "from worker" in event:
            self.socket.send(json.dumps(self.translate(event["from worker"])).encode())
        else:
            for message in event["from server"]:
                self.compare(message, self.receive(message["type"]))

    def request(self, event):
        request = self.translate(event["request"])
        response = recordings.send(self.farm, request)
        assert response.status_code == event["status"], f"{request['target']}: {response.text}"
        if "answer" in event:
            is_from_worker = request["target"].startswith("/api/v1/worker/")
            (self.compare if is_from_worker else self.learn_ids)(event["answer"], response.json())

    def receive(self, kind):
        while kind not in (kinds := [it["type"] for it in self.inbox]):
            assert "Refusal" not in kinds, self.inbox
            frame = json.loads(self.socket.recv(TIMEOUT_S))
            jsonschema_rs.validate(self.schema, frame)
            self.inbox += frame
        return self.inbox.pop(kinds.index(kind))


@pytest.mark.parametrize("release", RELEASES)
def test_a_recorded_worker_joins_ends_a_task_and_stops_another(idle_farm, release):
    farm, recorded = idle_farm, recordings.read(release, "link")
    # Recorded on SQLite. On PostgreSQL, a shorter leader_timeout would shorten the silence limit.
    farm.start_server(**recorded["settings"], leader_timeout="60s")
    with ExitStack() as stack:
        replay = Replay(farm, release, stack)
        for event in recorded["events"]:
            replay.play(event)
    endings = replay.translate(recorded["endings"])
    assert losses(endings, {it: recordings.ending_of(farm, it)[1] for it in endings}) == []
    assert losses(recorded["worker"], farm.worker(recordings.WORKER)) == []
