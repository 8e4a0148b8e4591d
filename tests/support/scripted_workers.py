"""Workers on a real link whose tasks end when and how a test says."""

from contextlib import ExitStack

from sqi.model.states import Outcome
from sqi.protocol import link as wire
from tests.support.builders import profile
from tests.support.raw_link import enroll, hello, open_link


class ScriptedWorker:
    def __init__(self, link, worker_id):
        self.link = link
        self.id = worker_id

    def next(self, kind):
        while not isinstance(message := self.link.receive(), kind):
            pass
        return message

    def finish_next(self, outcome=Outcome.SUCCEEDED, message=""):
        """Wait for a task, and end it. Returns the assignment."""
        assigned = self.next(wire.Assign)
        self.finish(assigned, outcome, message)
        return assigned

    def finish(self, assigned, outcome=Outcome.SUCCEEDED, message=""):
        self.link.send(wire.Finished(assigned.attempt_id, outcome, message=message))
        self.next(wire.Acknowledge)


class ScriptedWorkers(ExitStack):
    def __init__(self, farm):
        super().__init__()
        self._farm = farm

    def join(self, name, *tags, problem="", **more):
        enrolled = enroll(self._farm)
        greeting = hello(profile(*tags, name=name, **more), problem=problem)
        link = self.enter_context(open_link(self._farm, enrolled["credential"], greeting))
        worker = ScriptedWorker(link, enrolled["worker_id"])
        worker.next(wire.Welcome)
        return worker
