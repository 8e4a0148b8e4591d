"""Real Attempts on a supervisor's bench, with the test in the place of the server and the link."""

import asyncio
from pathlib import Path

from sqi.model.lending.terms import Lending
from sqi.protocol.link import Finished, ProfileChanged, Progress
from sqi.worker.attempts import Attempts
from sqi.worker.config import WorkerConfig, WorkerSection
from sqi.worker.desk import Desk
from sqi.worker.health import Health
from sqi.worker.inventory import Inventory
from sqi.worker.preview_upload import Previewer
from sqi.worker.workstation import Workstation


class Server:
    def __init__(self, bench, data_dir, inventory=None):
        self.bench = bench
        self.logs = {}
        self.heard = []
        self.sent = []  # everything, and never emptied
        self.has_lease = True
        self.takes_logs = asyncio.Event()
        self.takes_logs.set()
        self.journal = data_dir.journal
        self.health = Health(data_dir, data_dir.path, lambda: None)
        config = WorkerConfig(worker=WorkerSection(data_dir=data_dir.path))
        inventory = inventory or Inventory(config, lambda: config)
        previewer = Previewer(None, self, {}, "")  # these tasks announce no image
        workstation = Workstation(Desk(data_dir.path), Lending, lambda: None, lambda: None)
        machine = (self.journal, bench.supervisor, inventory, self.health, workstation)
        parts = (*machine, self, previewer, None, self)  # and none is uploaded
        self.attempts = bench.call(Attempts, *parts, lambda: None)

    async def upload(self, attempt_id, spool, complete, wanted, offset=0, on_read=None):
        await complete.wait()
        await asyncio.sleep(0.01)
        await self.takes_logs.wait()
        text = Path(spool).read_text() if Path(spool).exists() else ""
        self.logs[attempt_id] = self.logs.get(attempt_id, "") + text[offset:]
        return len(self.logs[attempt_id])

    def send(self, message, max_delay_s=0):
        assert isinstance(message, Finished | ProfileChanged | Progress)
        self.sent.append(message)
        if not isinstance(message, Progress):
            self.heard.append(message)

    def say(self, *frame):
        self.bench.call(lambda: [self.attempts.on_message(message) for message in frame])

    def ask(self, *frame):
        self.say(*frame)
        self.bench.until(lambda: self.heard)
        return self.heard.pop(0)
