import pytest

from sqi.errors import ConflictError
from sqi.model.states import Outcome
from sqi.scheduler import events
from tests.support.builders import Bench, change, needs, usage_pool

NUKE = needs(vcpu=1, pools=["nuke"])


def test_an_undefined_pool_is_a_reason_until_it_is_defined():
    bench = Bench()
    bench.join("a")
    job = bench.submit("job", (4, NUKE))
    assert "sqi pools set nuke" in bench.why(job)["undefined_pool"]
    bench.define_pool("nuke", 2)
    assert len(bench.running()) == 2
    assert bench.why(job) == {
        "pool": "the usage pool nuke has 2 of 2 seats in use, counted per task"
    }
    bench.define_pool("nuke", 3)
    assert len(bench.running()) == 3


def test_a_pool_counted_per_host_lets_one_host_run_many():
    bench = Bench()
    bench.define_pool("nuke", 1, "host")
    bench.join("a")
    bench.join("b")
    bench.submit("job", (6, NUKE))
    assert [attempt.worker_id for attempt in bench.running()] == ["a"] * 4


def test_a_freed_seat_goes_to_the_higher_priority_on_another_kind_of_worker():
    bench = Bench()
    bench.define_pool("nuke", 1)
    bench.join("a", "maya")
    bench.join("b", "houdini")
    bench.submit("low", (9, needs("maya", pools=["nuke"])))
    bench.submit("high", (1, needs("houdini", pools=["nuke"])), priority=90)
    bench.finish(bench.running()[0])
    assert bench.running_jobs() == ["high"]


def test_a_full_pool_delays_no_other_work():
    bench = Bench()
    bench.define_pool("nuke", 1)
    bench.join("a")
    bench.submit("licensed", (9, NUKE), priority=90)
    bench.submit("free", (9, needs(vcpu=1)))
    assert bench.running_jobs() == ["licensed", "free", "free", "free"]


def test_a_lost_attempt_is_not_resumed_once_its_seat_is_taken():
    bench = Bench()
    bench.define_pool("nuke", 1)
    bench.join("a", "maya")
    bench.join("b", "houdini")
    bench.submit("first", (1, needs("maya", pools=["nuke"])))
    bench.submit("second", (1, needs("houdini", pools=["nuke"])))
    lost = bench.running()
    bench.do(events.WorkerLost("a"))
    assert bench.join("a", "maya", holding=lost).stray_attempt_ids == {lost[0].id}
    assert bench.running_jobs() == ["second"]


def test_pool_names_differ_in_more_than_case():
    bench = Bench()
    bench.define_pool("nuke", 1)
    with pytest.raises(ConflictError, match="named 'nuke' already"):
        bench.do(events.RecordSaved(usage_pool("Nuke", 1), is_new=True))


def test_a_deferred_task_backs_its_step_off_and_spends_nothing():
    bench = Bench(max_attempts=1, retry_delay_s=5)
    bench.join("a")
    job = bench.submit("job", (3, needs()))
    for length_s in (5, 10, 20, 40):
        bench.finish(bench.running()[0], Outcome.DEFERRED, "no licence")
        assert bench.why(job)["deferred"].endswith("after: no licence")
        bench.wait(length_s - 1)
        assert not bench.running()
        bench.wait(1.1)
    while bench.running():
        bench.finish(bench.running()[0])
    assert (job.status, job.failed_attempts) == ("completed", 0)


def test_a_success_ends_the_backoff():
    bench = Bench()
    bench.join("a", cpu_count=2)
    bench.submit("job", (9, needs(vcpu=1)))
    first, second = bench.running()
    bench.finish(first, Outcome.DEFERRED)
    assert bench.running() == [second]
    bench.finish(second)
    assert len(bench.running()) == 2


def test_a_host_gives_its_seat_up_to_a_higher_priority_elsewhere():
    bench = Bench()
    bench.define_pool("nuke", 1, "host")
    bench.join("a", "maya")
    bench.join("b", "houdini")
    low = bench.submit("low", (70, needs("maya", vcpu=1, pools=["nuke"])))
    bench.submit("high", (1, needs("houdini", pools=["nuke"])), priority=90)
    assert bench.why(low)["seats_held"] == "seats of its pool are held for high"
    for attempt in bench.running():
        bench.finish(attempt)
    assert bench.running_jobs() == ["high"]
    bench.finish(bench.running()[0])
    assert bench.running_jobs() == ["low"] * 4


@pytest.mark.parametrize("rival", [{"priority": 90}, {"owner": "other"}])
def test_seats_add_up_for_a_task_that_needs_several(rival):
    bench = Bench()
    bench.define_pool("nuke", 2)
    bench.join("a")
    bench.submit("small", (70, NUKE))
    bench.submit("large", (1, needs(vcpu=1, amounts={"amount.worker.usagepool.nuke": 2})), **rival)
    for attempt in bench.running():
        bench.finish(attempt)
    assert bench.running_jobs() == ["large"]


def test_seats_are_no_longer_held_for_a_step_whose_workers_have_gone():
    bench = Bench()
    bench.define_pool("nuke", 1, "host")
    bench.join("a", "maya")
    bench.join("b", "houdini")
    bench.submit("low", (70, needs("maya", vcpu=1, pools=["nuke"])))
    bench.submit("high", (1, needs("houdini", pools=["nuke"])), priority=90)
    bench.finish(bench.running()[0])
    assert len(bench.running()) == 3
    bench.drop("b")
    assert len(bench.running()) == 4


def test_a_job_that_is_deferred_for_a_day_pauses_itself_until_it_is_resumed():
    bench = Bench()
    bench.join("a")
    job = bench.submit("job", (3, needs()))
    for _ in range(400):
        if bench.running():
            bench.finish(bench.running()[0], Outcome.DEFERRED, "no licence")
            bench.wait(job.steps[0].backoff.length_s)
    assert 24 < (bench.now - job.created_at) / 3600 < 25
    assert "step Step0 was deferred 300 times in a row (no licence)" in bench.why(job)["parked"]
    bench.do(change("job", paused=False))
    bench.finish(bench.running()[0], Outcome.DEFERRED, "no licence")
    assert (job.status, job.failed_attempts, job.steps[0].backoff.length_s) == ("running", 0, 5)
