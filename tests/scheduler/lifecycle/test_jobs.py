import pytest

from sqi.errors import ConflictError
from sqi.model.states import Outcome
from sqi.scheduler import effects, events
from tests.support.builders import Bench, change, needs


def statuses(job):
    return [job.status, *(step.status for step in job.steps)]


def test_step_waits_for_the_steps_that_it_depends_on():
    bench = Bench()
    bench.join("worker")
    job = bench.submit("job", (1, needs(vcpu=1), 1), (2, needs(vcpu=1)))
    assert statuses(job) == ["running", "pending", "running"]
    for attempt in bench.running():
        bench.finish(attempt)
    assert [it.step.order for it in bench.running()] == [0]
    bench.finish(bench.running()[0])
    assert statuses(job) == ["completed"] * 3
    assert not bench.state.jobs


def test_failed_task_gets_three_attempts_five_seconds_apart():
    bench = Bench()
    bench.join("worker")
    job = bench.submit("job", (1, needs()))
    for _ in range(3):
        bench.finish(bench.running()[0], Outcome.FAILED)
        bench.wait(4.9)
        assert not bench.running()
        bench.wait(0.2)
    assert (len(bench.started), job.status, job.failed_attempts) == (3, "failed", 3)


def test_failed_task_holds_out_for_another_worker_but_not_for_ever():
    bench = Bench(retry_delay_s=0)
    bench.join("first")
    bench.join("second")
    bench.submit("job", (2, needs()))
    bench.finish(bench.running("first")[0], Outcome.FAILED)
    assert not bench.running("first")
    bench.wait(301)
    assert bench.running("first")


def test_failed_task_returns_to_its_worker_when_the_other_leaves():
    bench = Bench(retry_delay_s=0)
    bench.join("first")
    bench.join("second")
    bench.submit("job", (2, needs()))
    bench.finish(bench.running("first")[0], Outcome.FAILED)
    bench.drop("second")
    assert bench.running("first")


@pytest.mark.parametrize(
    "retry",
    [events.JobRetried("job"), events.TaskRetried("job", 0, 0), events.TaskRetried("job", 2, 0)],
)
def test_failure_cancels_later_steps_and_retry_revives_them(retry):
    bench = Bench(max_attempts=1)
    bench.join("worker")
    job = bench.submit("job", (1, needs()), (1, needs(), 0), (1, needs(), 1))
    bench.finish(bench.running()[0], Outcome.FAILED)
    assert statuses(job) == ["failed", "failed", "canceled", "canceled"]
    bench.ask(job, retry)
    assert statuses(job) == ["running", "running", "pending", "pending"]
    while bench.running():
        bench.finish(bench.running()[0])
    assert job.status == "completed"


def test_canceled_task_keeps_its_worker_until_it_has_stopped():
    bench = Bench()
    bench.join("worker")
    job = bench.submit("job", (2, needs()))
    bench.submit("next", (1, needs()))
    [attempt] = bench.running()
    bench.do(events.JobCanceled("job"))
    assert [it.attempt_id for it in bench.sent(effects.SendStop)] == [attempt.id]
    assert (job.status, bench.running_jobs()) == ("canceled", ["job"])
    bench.finish(attempt, Outcome.SUCCEEDED)
    assert (attempt.outcome, bench.running_jobs()) == ("canceled", ["next"])


def test_retried_task_does_not_start_beside_its_canceled_attempt():
    bench = Bench()
    bench.join("first")
    bench.join("second")
    bench.submit("job", (1, needs()))
    [attempt] = bench.running()
    bench.do(events.JobCanceled("job"))
    assert bench.do(events.JobRetried("job")) == 1
    assert bench.running() == [attempt]
    bench.finish(attempt, Outcome.CANCELED)
    assert len(bench.started) == 2


def test_paused_job_finishes_what_runs_and_starts_nothing():
    bench = Bench()
    bench.join("worker")
    job = bench.submit("job", (2, needs()))
    bench.do(change("job", paused=True))
    bench.finish(bench.running()[0])
    assert (job.status, bench.running()) == ("paused", [])
    bench.do(change("job", paused=False))
    assert (job.status, bench.running_jobs()) == ("running", ["job"])


@pytest.mark.parametrize(
    "request_",
    [
        events.JobCanceled("job"),
        change("job", paused=True),
        events.TaskCanceled("job", 0, 0),
        events.TaskRetried("job", 0, 0),
    ],
)
def test_completed_job_refuses_changes(request_):
    bench = Bench()
    bench.join("worker")
    job = bench.submit("job", (1, needs()))
    bench.finish(bench.running()[0])
    with pytest.raises(ConflictError):
        bench.ask(job, request_)


def test_retrying_a_task_leaves_alone_what_was_canceled_on_purpose():
    bench = Bench(max_attempts=1)
    bench.join("worker")
    job = bench.submit("job", (1, needs()), (3, needs(), 0))
    bench.do(events.TaskCanceled("job", 1, 1))
    bench.finish(bench.running()[0], Outcome.FAILED)
    bench.ask(job, events.TaskRetried("job", 0, 0))
    assert (str(job.steps[1].waiting), str(job.steps[1].canceled)) == ("0,2", "1")


def test_run_time_leaves_out_the_time_before_a_retry():
    bench = Bench(max_attempts=1)
    job = bench.submit("job", (1, needs()))
    assert job.run_seconds(bench.now) is None
    bench.join("worker")
    bench.wait(60)
    bench.finish(bench.running()[0], Outcome.FAILED)
    bench.wait(600)
    assert round(job.run_seconds(bench.now)) == 60
    bench.ask(job, events.JobRetried("job"))
    bench.wait(30)
    assert round(job.run_seconds(bench.now)) == 90
    bench.finish(bench.running()[0])
    assert round(job.run_seconds(bench.now + 600)) == 90
