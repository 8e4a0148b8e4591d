from sqi.model.lending.availability import Availability, Unavailable
from sqi.model.lending.terms import Lending
from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.scheduler.effects import SendStop
from tests.support.builders import Bench, needs

OWN = Lending(schedule=("19:00-08:00",))


def tell(bench, name, in_s, cause=None, text="08:00"):
    told = Availability(cause=cause, changes_at=bench.now + in_s, changes_text=text, own=OWN)
    connection = bench.state.workers[name].connection
    bench.do(events.WorkerAvailabilityChanged(name, connection, told))


def test_a_long_task_waits_for_a_worker_with_the_time_but_only_while_there_is_one():
    bench = Bench()
    bench.join("desk")
    tell(bench, "desk", 5400)
    bench.join("rack")
    job = bench.submit("job", (9, needs()))
    bench.wait(3600)
    bench.finish(bench.running("desk")[0])
    assert not bench.running("desk")
    assert "longer than the hours that are left on desk" in bench.why(job)["hours_end"]

    short = bench.submit("short", (1, needs()))
    bench.finish(bench.running("desk")[0])
    assert (short.status, bench.running("desk")) == ("completed", [])

    bench.do(events.WorkerSwitched("rack", True))
    assert bench.running_jobs("desk") == ["job"]


def test_why_counts_the_workers_that_come_on_together():
    bench = Bench()
    for number in range(13):
        bench.join(name := f"desk-{number:02}")
        tell(bench, name, 600, Unavailable.OUTSIDE_HOURS if number else Unavailable.PAUSED, "19:00")
    reasons = bench.why(bench.submit("job", (1, needs())))
    assert reasons["come_on"].startswith("12 fitting workers come on at 19:00: desk-01")
    assert reasons["unavailable"] == "paused at the machine, but would fit: desk-00"


def test_handing_back_every_morning_is_not_held_against_a_workstation():
    bench = Bench(max_attempts=1)
    worker = bench.join("desk")
    job = bench.submit("job", (1, needs()))
    for _ in range(5):
        tell(bench, "desk", 600, Unavailable.OUTSIDE_HOURS)
        bench.finish(bench.running()[0], Outcome.RETURNED)
        tell(bench, "desk", 600)
    assert (worker.problem, job.failed_attempts, len(bench.running())) == (None, 0, 1)


def test_only_silence_is_excused_and_an_eviction_outlasts_it():
    bench = Bench(max_lost_attempts=2)
    bench.join("desk")
    tell(bench, "desk", 600)
    job = bench.submit("job", (1, needs()))
    for _ in range(3):
        bench.do(events.WorkerLost("desk"))
        bench.join("desk")
        tell(bench, "desk", 600)
    for _ in range(2):
        bench.finish(bench.running()[0], Outcome.LOST)
    assert job.status == "failed"

    bench.submit("next", (1, needs()))
    (attempt,) = bench.running()
    bench.do(events.WorkerLost("desk"))
    bench.do(events.WorkerEvicted("desk"))
    bench.join("desk", holding=[attempt])
    assert [(it.attempt_id, it.is_urgent) for it in bench.sent(SendStop)] == [(attempt.id, True)]
