"""What the scheduler records of workers and settings, and what it leaves out."""

from sqi.model.catalog import FarmRecord, Product, Queue, StorageLocation, UsagePool
from sqi.model.history import MAX_DETAIL_CHARS
from sqi.model.plan import TemplateText
from sqi.model.states import Outcome
from sqi.scheduler import effects, events, machine
from sqi.scheduler.lifecycle.history import record_job
from tests.support.builders import Bench, needs, profile

TIMES = {"created_at": 0, "updated_at": 0}


class Recorded(Bench):
    def __init__(self, **policy):
        super().__init__(**policy)
        self._entries = []

    def do(self, event=None):
        answer = super().do(event)
        self._entries += [it.entry for it in self.sent(effects.AddHistory)]
        return answer

    def by(self, actor, event):
        machine.apply(self.state, event, self.now, actor)
        self.do()

    def news(self, *kinds):
        """The entries since the last call."""
        entries, self._entries = self._entries, []
        return [
            (it.actor, it.action, it.subject_name, it.detail)
            for it in entries
            if not kinds or it.subject_kind in kinds
        ]


def test_a_worker_joins_once_however_often_it_connects():
    bench = Recorded()
    bench.join("oak")
    bench.drop("oak")
    bench.join("oak")
    bench.join("oak", "maya", incarnation="second")
    assert bench.news() == [(None, "joined", "oak", "")]


def test_a_lost_worker_is_told_of_once_and_so_is_each_job_that_it_ran():
    bench = Recorded()
    bench.join("oak")
    bench.submit("job", (2, needs(vcpu=1)))
    bench.drop("oak")
    bench.news()
    bench.do(events.WorkerLost("oak"))
    bench.do(events.WorkerLost("oak"))
    (lost, interrupted) = bench.news()
    assert lost == (None, "lost", "oak", "it stopped answering while it ran 2 tasks")
    assert interrupted[:3] == (None, "interrupted", "job")
    assert interrupted[3].endswith("of Step0: worker oak stopped answering")
    bench.join("oak", holding=bench.started)
    assert [it[1:3] for it in bench.news()] == [("returned", "oak"), ("recovered", "job")]
    bench.join("oak", incarnation="second")
    [(_, action, _, detail)] = bench.news()
    assert (action, detail.split(": ")[1]) == ("interrupted", "worker oak was restarted")


def test_a_worker_that_is_shut_down_or_sent_away_is_not_called_lost():
    bench = Recorded()
    bench.do(events.WorkerDraining("oak", bench.join("oak").connection))
    bench.drop("oak")
    bench.do(events.WorkerLost("oak"))
    bench.join("elm")
    bench.do(events.WorkerLost("elm", "its credential is void"))
    assert [it[1] for it in bench.news()] == ["joined", "left", "joined", "disconnected"]


def test_a_short_lived_worker_is_forgotten_by_the_farm():
    bench = Recorded()
    bench.join("cloud", is_short_lived=True)
    bench.do(events.WorkerLost("cloud"))
    assert [it[:2] for it in bench.news()] == [(None, it) for it in ("joined", "lost", "forgotten")]


def test_only_what_changes_a_worker_is_recorded():
    bench = Recorded()
    connection = bench.join("oak").connection
    bench.news()
    for disabled in (False, True, True, False):
        bench.by("ann", events.WorkerSwitched("oak", disabled))
    bench.by("ann", events.WorkerReleased("oak"))
    bench.do(events.WorkerChanged("oak", connection, profile(name="elm")))
    bench.drop("oak")
    bench.by("bob", events.WorkerDeleted("oak"))
    assert bench.news() == [
        ("ann", "disabled", "oak", ""),
        ("ann", "enabled", "oak", ""),
        (None, "renamed", "elm", "oak -> elm"),
        ("bob", "removed", "elm", ""),
    ]


def quarantine(bench, job_id):
    job = bench.submit(job_id, (10, needs("maya")))
    while not job.status.is_terminal:
        for attempt in bench.running():
            bench.finish(
                attempt, Outcome.FAILED if attempt.worker_id == "bad" else Outcome.SUCCEEDED
            )
        bench.wait(2)


def test_a_quarantine_ends_by_hand_or_by_time():
    bench = Recorded(quarantine_s=600)
    bench.join("bad", "maya")
    bench.join("good", "maya")
    bench.news()
    quarantine(bench, "first")
    bench.by("ann", events.WorkerReleased("bad"))
    quarantine(bench, "second")
    bench.now += 600
    bench.by("ann", events.Tick())
    news = bench.news("worker")
    assert [it[:2] for it in news] == [
        (None, "quarantined"),
        ("ann", "released"),
        (None, "quarantined"),
        (None, "released"),
    ]
    assert news[0][3].startswith("from tasks that require maya, for 10 min 0 s: it failed 3 tasks")


def test_a_setting_is_told_with_its_old_and_new_values():
    bench = Recorded()
    for is_new, seats, hint in [(True, 2, None), (False, 2, None), (False, 5, "27000@licences")]:
        pool = UsagePool(id="1", name="nuke", max_concurrent=seats, server_hint=hint, **TIMES)
        bench.by("ann", events.RecordSaved(pool, is_new))
    bench.by("bob", events.RecordDeleted(UsagePool, "1"))
    assert bench.news("pool") == [
        ("ann", "created", "nuke", "max_concurrent: 2"),
        ("ann", "changed", "nuke", "max_concurrent: 2 -> 5; server_hint: unset -> 27000@licences"),
        ("bob", "deleted", "nuke", ""),
    ]


def test_a_farm_takes_its_queues_with_it():
    bench = Recorded()
    bench.define_farm("east")
    bench.define_queue("comp", "east-id", paused=True)
    bench.by("ann", events.RecordDeleted(FarmRecord, "east-id"))
    assert bench.news()[1:] == [
        (None, "created", "east/comp", "paused: yes"),
        ("ann", "deleted", "east/comp", "with its farm"),
        ("ann", "deleted", "east", ""),
    ]


def test_templates_and_passwords_stay_out():
    bench = Recorded()
    for is_new, secret in [(True, "hush"), (False, "hush more")]:
        named = {"id": "it", "name": "it", **TIMES}
        environments = (TemplateText(secret, "licence.yaml"),)
        for record in (
            Product(template=secret, format="yaml", **named),
            Queue(farm_id="default", environments=environments, **named),
            StorageLocation(roots={"sky": f"s3://key:{secret[::-1][:3]}/hush@bucket"}, **named),
        ):
            bench.by("ann", events.RecordSaved(record, is_new))
    assert [it[3] for it in bench.news()] == [
        "format: yaml",
        "environments: licence.yaml",
        "roots: sky=s3://***@bucket",
        "template: a new value",
        "environments: a new value",
        "root at sky: a new value",
    ]


def test_the_end_of_a_canceled_job_is_told_once():
    bench = Recorded()
    bench.join("oak")
    bench.submit("whole", (1, needs("absent")))
    bench.submit("part", (2, needs()))
    bench.news()
    bench.by("ann", events.JobCanceled("whole"))
    bench.by("ann", events.TaskCanceled("part", 0, 1))
    bench.finish(bench.started[0])
    assert bench.news() == [
        ("ann", "canceled", "whole", ""),
        ("ann", "canceled", "part", "1 task of Step0"),
        (None, "canceled", "part", "1 canceled task"),
    ]


def test_a_long_detail_is_cut():
    bench = Recorded()
    record_job(bench.state, bench.submit("job", (1, needs())), "edited", bench.now, "x" * 5000)
    bench.do()
    assert bench.news()[-1][3] == "x" * (MAX_DETAIL_CHARS - 1) + "…"
