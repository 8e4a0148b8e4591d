"""Which alerts a commit owes, and to whom."""

import json

import pytest

from sqi.model.history import HistoryEntry, SubjectKind
from sqi.model.notifications import WEBHOOK_TYPES, Address, Occasion
from sqi.model.states import Outcome
from sqi.model.task_report import ReportedWarning, TaskReport
from sqi.scheduler import effects, events
from sqi.server.runtime import webhook
from sqi.server.service.notifications.unmatched import untold_steps
from sqi.store import addresses, outbox
from sqi.store.commit import commit
from sqi.store.load import load_jobs
from tests.support.builders import Bench, needs

ENTRY = HistoryEntry(
    at=0, actor="admin", subject_kind=SubjectKind.FARM, subject_id="", subject_name="", action=""
)


class AlertBench(Bench):
    def __init__(self, database, **policy):
        super().__init__(retry_delay_s=0, has_webhook=True, **policy)
        self.database = database
        self.listen("all")
        self.join("worker")

    def do(self, event=None):
        super().do(event)
        commit(self.database, self.sent(effects.Change))

    def listen(self, name, occasions=tuple(Occasion), owner=None, project=None):
        fields = {"owner": owner, "project": project, "occasions": occasions, "proxy_url": ""}
        address = Address(id=name, name=name, service="JSON", created_at=0, **fields)
        addresses.add_address(self.database, address, name, ENTRY)

    def owed(self, name="all"):
        return list(addresses.owed_alerts(self.database, name, 100).values())

    def calls(self):
        return [it.event for it in outbox.next_calls(self.database, 100)[0]]

    def untold(self):
        lanes = self.state.lane_index.lanes.values()
        return [step.job.id for lane in lanes for step in untold_steps(self.state, lane)]


def test_an_end_is_owed_once_to_each_address_that_wants_it(database):
    bench = AlertBench(database, max_attempts=1)
    bench.listen("ana", owner="Ana")
    bench.listen("spring", project="spring")
    bench.listen("doubts", (Occasion.WARNINGS,))
    bench.submit("broken", (1, needs()), owner="ana")
    bench.finish(bench.running()[0], Outcome.FAILED, "no such texture")
    bench.submit("warned", (1, needs()), project="spring")
    report = TaskReport((), (ReportedWarning("blank-frame", "all black", (1,)),))
    done = events.AttemptFinished(
        "worker", 1, bench.running()[0].id, Outcome.SUCCEEDED, report=report
    )
    bench.do(done)
    bench.do(done)
    bench.submit("errand", (1, needs()), is_errand=True)
    bench.finish(bench.running()[0])
    bench.submit("canceled", (1, needs("absent")))
    bench.do(events.JobCanceled("canceled"))

    failed, warned = bench.owed()
    assert "The last failure, on worker: no such texture" in failed.cause
    assert [it.message for it in warned.warnings] == ["all black"]
    assert [bench.owed(it) for it in ("ana", "spring", "doubts")] == [[failed], [warned], [warned]]
    assert [it.job_id for it in bench.calls()] == ["broken", "warned", "canceled"]


@pytest.mark.parametrize("types", [(), WEBHOOK_TYPES.values()])
def test_pauses_reach_only_a_webhook_that_asks_for_them(database, types):
    bench = AlertBench(database, webhook_types=frozenset(types))
    bench.submit("limited", (5, needs()), failure_limit=1)
    bench.finish(bench.running()[0], Outcome.FAILED, "broken")
    bench.submit("held", (5, needs()), scout=1, hold=True)
    bench.finish(bench.running()[0])
    bench.wait(1)
    assert [it.occasion for it in bench.owed()] == ["paused", "approval"]
    calls = [json.loads(webhook._alert_body(it)) for it in bench.calls()]
    expected = [("job.paused", "limited"), ("job.awaits_approval", "held")]
    assert [(it["type"], it["job"]["id"]) for it in calls] == (expected if types else [])


def test_a_quarantine_is_owed_only_to_addresses_of_the_whole_farm(database):
    bench = AlertBench(database, quarantine_after=1)
    bench.listen("own", owner="owner")
    bench.submit("job", (1, needs()))
    bench.join("good")
    bench.finish(bench.running("worker")[0], Outcome.FAILED, "no driver")
    bench.finish(bench.running("good")[0])
    quarantine, end = bench.owed()
    assert (quarantine.path, "no driver" in quarantine.cause) == ("/workers/worker", True)
    assert bench.owed("own") == [end]


def test_a_step_without_a_worker_is_told_of_once(database):
    bench = AlertBench(database)
    bench.submit("queued", (5, needs()))
    bench.submit("stuck", (1, needs("absent")))
    assert bench.untold() == ["stuck"]
    for _ in range(2):
        bench.do(events.StepsFoundUnmatched({"stuck": ((0,), "why"), "gone": ((0,), "why")}))
    assert [(it.subject_id, it.cause) for it in bench.owed()] == [("stuck", "why")]
    assert load_jobs(database, ["stuck"])[0].told_unmatched == (0,)
    bench.drop("worker")
    assert bench.untold() == ["queued"]
