import pytest

from sqi.model.states import Outcome
from sqi.scheduler import effects, events
from tests.support.builders import Bench, change, needs


@pytest.fixture
def bench():
    bench = Bench()
    bench.join("worker")
    bench.job = bench.submit("job", (1, needs()))
    [bench.attempt] = bench.running()
    return bench


def test_repeated_result_is_acknowledged_but_saved_once(bench):
    bench.finish(bench.attempt)
    assert bench.sent(effects.SaveAttempt)
    bench.finish(bench.attempt, Outcome.FAILED)
    assert [type(it) for it in bench.effects] == [effects.SendAcknowledgement]
    assert bench.job.status == "completed"


def test_worker_cannot_report_on_the_attempt_of_another(bench):
    other = bench.join("other")
    bench.do(events.AttemptFinished("other", other.connection, bench.attempt.id, Outcome.SUCCEEDED))
    assert bench.running() == [bench.attempt]


def test_attempt_outlives_a_dropped_link(bench):
    bench.join("other")
    bench.drop("worker")
    bench.join("worker", holding=[bench.attempt])
    assert bench.started == bench.running() == [bench.attempt]


def test_assignment_that_never_arrived_costs_nothing(bench):
    bench.join("worker")
    assert bench.attempt.outcome == Outcome.RETURNED
    assert not bench.job.steps[0].retry_states
    assert len(bench.started) == 2


def test_late_success_counts_when_the_task_was_not_reassigned(bench):
    bench.do(events.WorkerLost("worker"))
    bench.join("worker", holding=[bench.attempt])
    bench.finish(bench.attempt)
    assert (bench.job.status, bench.started) == ("completed", [bench.attempt])


def test_superseded_attempt_is_stopped_and_its_success_ignored(bench):
    bench.join("other")
    bench.do(events.WorkerLost("worker"))
    bench.submit("next", (1, needs()))
    bench.join("worker", holding=[bench.attempt])
    assert [it.attempt_id for it in bench.sent(effects.SendStop)] == [bench.attempt.id]
    assert not bench.running("worker")
    bench.finish(bench.attempt)
    assert (bench.attempt.outcome, bench.job.status) == ("lost", "running")
    assert bench.running_jobs("worker") == ["next"]


def test_cancel_made_while_away_is_carried_out(bench):
    bench.drop("worker")
    bench.do(events.JobCanceled("job"))
    bench.join("worker", holding=[bench.attempt])
    assert [it.attempt_id for it in bench.sent(effects.SendStop)] == [bench.attempt.id]


def test_lost_attempts_have_a_cap_of_their_own(bench):
    for restart in range(5):
        assert bench.job.status == "running"
        bench.join("worker", incarnation=str(restart))
    assert (bench.job.status, bench.job.failed_attempts) == ("failed", 0)


@pytest.mark.parametrize("is_deleted", [False, True], ids=["returned without it", "deleted"])
def test_lost_attempt_that_was_given_up_is_not_resumed_after_a_reload(bench, is_deleted):
    bench.do(change("job", paused=True))
    bench.do(events.WorkerLost("worker"))
    if is_deleted:
        bench.do(events.WorkerDeleted("worker"))
    else:
        bench.join("worker")
    assert bench.job.steps[0].retry_states[0].lost_attempt is None
    assert bench.sent(effects.SaveRetryState)


def test_lost_attempt_that_is_told_to_stop_for_want_of_a_seat_is_given_up():
    bench = Bench()
    bench.define_pool("licence", 1)
    bench.join("worker")
    job = bench.submit("job", (1, needs(pools=["licence"])))
    [attempt] = bench.running()
    bench.join("other")
    bench.submit("urgent", (1, needs(pools=["licence"])), priority=90)
    bench.do(events.WorkerLost("worker"))
    bench.join("worker", holding=[attempt])
    assert [it.attempt_id for it in bench.sent(effects.SendStop)] == [attempt.id]
    assert job.steps[0].retry_states[0].lost_attempt is None
    assert bench.sent(effects.SaveRetryState)
