import pytest

from sqi.formatting import exact_duration
from sqi.model.states import JobStatus, Outcome, TaskStatus
from sqi.model.task_space import Chunking, TaskSpace
from sqi.scheduler import effects, events, machine
from sqi.scheduler.lifecycle.clock import follow_clock_step
from sqi.scheduler.lifecycle.progress import slow_attempts, task_status
from sqi.scheduler.lifecycle.time_limits import limits_of
from tests.support.builders import Bench, change, needs


def started(task_count=1, workers="a", **fields):
    bench = Bench(retry_delay_s=0)
    for name in workers:
        bench.join(name, cpu_count=1)
    job = bench.submit("job", (task_count, needs()), **fields)
    job.steps[0].space = TaskSpace(task_count)
    return bench, job, bench.running()[0]


def stops(bench):
    return [it.attempt_id for it in bench.sent(effects.SendStop)]


def history(bench):
    return [(it.entry.action, it.entry.actor) for it in bench.sent(effects.AddHistory)]


def test_an_overdue_attempt_is_stopped_and_fails():
    bench, job, attempt = started(timeout_seconds=90, max_attempts=1)
    assert machine.next_timer_at(bench.state) == attempt.started_at + 90
    bench.wait(89)
    assert not stops(bench)
    bench.wait(1)
    assert stops(bench) == [attempt.id]
    assert task_status(job.steps[0], 0) == TaskStatus.ASSIGNED
    bench.wait(5)
    assert not stops(bench)
    bench.finish(attempt, Outcome.CANCELED)
    assert (job.status, attempt.outcome) == (JobStatus.FAILED, Outcome.FAILED)
    assert "timeout of 1m30s; `sqi edit JOB --timeout" in attempt.message
    assert ("timed-out", None) in history(bench)


@pytest.mark.parametrize("outcome", [Outcome.SUCCEEDED, Outcome.FAILED, Outcome.RETURNED])
def test_an_attempt_that_ended_before_its_stop_came_keeps_its_result(outcome):
    bench, _, attempt = started(timeout_seconds=10)
    bench.wait(10)
    bench.finish(attempt, outcome, "its own")
    assert (attempt.outcome, attempt.message, attempt.is_timed_out) == (outcome, "its own", False)
    assert ("timed-out", None) not in history(bench)


def test_a_cancel_after_the_timeout_costs_nothing():
    bench, job, attempt = started(timeout_seconds=10)
    bench.wait(10)
    bench.do(events.JobCanceled(job.id))
    bench.finish(attempt, Outcome.CANCELED)
    assert (attempt.outcome, attempt.message) == (Outcome.CANCELED, "the job was canceled")
    assert (job.status, job.failed_attempts) == (JobStatus.CANCELED, 0)


def test_a_worker_that_is_away_is_judged_when_it_is_back():
    bench, _, attempt = started(timeout_seconds=10)
    bench.drop("a")
    bench.wait(20)
    assert machine.next_timer_at(bench.state) is None
    for _ in range(2):  # the first stop may never arrive
        bench.join("a", holding=[attempt], cpu_count=1)
        assert stops(bench) == [attempt.id]
        bench.drop("a")


def test_a_lost_attempt_is_no_failure_and_is_stopped_again_if_it_returns():
    bench, job, attempt = started(timeout_seconds=10)
    bench.wait(10)
    bench.do(events.WorkerLost("a"))
    assert (attempt.outcome, job.failed_attempts) == (Outcome.LOST, 0)
    bench.join("a", holding=[attempt], cpu_count=1)
    assert stops(bench) == [attempt.id]
    bench.finish(attempt, Outcome.CANCELED)
    assert (attempt.outcome, job.failed_attempts) == (Outcome.FAILED, 1)


def test_each_limit_is_the_jobs_else_the_queues_else_the_farms():
    bench = Bench()
    bench.define_farm("film", timeout_seconds=100, stall_timeout_seconds=10)
    bench.define_queue("night", "film-id", timeout_seconds=200)
    place = {"farm_id": "film-id", "queue_id": "night"}
    inheriting = bench.submit("one", (1, needs()), **place)
    own = bench.submit("two", (1, needs()), timeout_seconds=0, stall_timeout_seconds=5, **place)
    assert limits_of(bench.state, inheriting) == (200, 10)
    assert limits_of(bench.state, own) == (0, 5)


def test_a_change_of_the_queue_reaches_running_tasks():
    bench, _, attempt = started()
    bench.wait(60)
    bench.define_queue("default", stall_timeout_seconds=5)
    assert [it.attempt for it in bench.sent(effects.SendStallLimit)] == [attempt]
    bench.define_queue("default", timeout_seconds=30)
    assert stops(bench) == [attempt.id]


def test_an_edit_reaches_running_tasks():
    bench, job, attempt = started(timeout_seconds=10)
    bench.do(change(job.id, timeout_seconds=100))
    bench.wait(50)
    assert not stops(bench)
    bench.do(change(job.id, timeout_seconds=20))
    assert stops(bench) == [attempt.id]


def test_an_adaptive_chunk_has_the_time_of_all_its_tasks():
    chunking = Chunking("Frame", 4, 60.0, 8, ((0, 8),))
    bench, _, attempt = started(8, timeout_seconds=10, chunking=chunking)
    bench.wait(39)
    assert (attempt.task_count, stops(bench)) == (4, [])
    bench.wait(1)
    assert "10s for each of its 4 tasks" in attempt.message


def test_short_tasks_leave_no_timers_and_a_later_one_has_its_full_time():
    bench, _, _ = started(50, timeout_seconds=100)
    for _ in range(49):
        bench.wait(1)
        bench.finish(*bench.running())
    assert not bench.state.timers
    bench.wait(99)
    assert not stops(bench)
    bench.wait(1)
    assert stops(bench)


@pytest.mark.parametrize("step_s", [3600, -600])
def test_a_step_of_the_clock_changes_no_timeout(step_s):
    bench, _, attempt = started(timeout_seconds=10)
    follow_clock_step(bench.state, step_s)
    bench.wait(step_s + 9)
    assert not stops(bench)
    bench.wait(1)
    assert stops(bench) == [attempt.id]


def time_out_everything(bench):
    bench.wait(10)
    for attempt in bench.running():
        bench.finish(attempt, Outcome.CANCELED)


def test_frames_that_hang_everywhere_quarantine_nobody():
    bench, job, _ = started(6, "ab", timeout_seconds=10)
    while bench.running():
        time_out_everything(bench)
    assert job.status == JobStatus.FAILED
    assert not any(worker.quarantines for worker in bench.state.workers.values())


@pytest.mark.parametrize("later_timeout_s", [10, 60])
def test_a_worker_is_blamed_only_if_another_kept_the_same_limit(later_timeout_s):
    bench, job, _ = started(3, timeout_seconds=10)
    bench.do(change(job.id, retry_delay_seconds=100))
    for _ in range(3):
        time_out_everything(bench)
    bench.drop("a")
    bench.do(change(job.id, timeout_seconds=later_timeout_s))
    bench.join("b", cpu_count=1)
    bench.wait(100)
    for _ in range(3):
        bench.finish(*bench.running())
    assert job.status == JobStatus.COMPLETED
    assert bool(bench.state.workers["a"].quarantines) == (later_timeout_s == 10)


def test_a_stall_is_told_of_and_so_is_the_pause_at_the_failure_limit():
    bench, _, attempt = started(2, failure_limit=1)
    origin = "a", bench.state.workers["a"].connection
    bench.do(events.AttemptFinished(*origin, attempt.id, Outcome.FAILED, is_stalled=True))
    assert history(bench) == [("timed-out", None), ("paused", None)]


@pytest.mark.parametrize(
    ("task_count", "done_count", "usual_s", "options", "slow_after_s"),
    [
        (9, 3, 100, {}, 400),
        (9, 3, 1, {}, 16),
        (2, 1, 1, {}, 16),
        (9, 2, 1, {}, None),
        (9, 3, 1, {"timeout_seconds": 10**6}, None),
        (9, 3, 1, {"stall_timeout_seconds": 60}, None),
    ],
)
def test_slow_tasks(task_count, done_count, usual_s, options, slow_after_s):
    bench, job, _ = started(task_count, **options)
    for _ in range(done_count):
        bench.wait(usual_s)
        bench.finish(*bench.running())

    def slow_at(seconds):
        return slow_attempts(bench.state, job.steps[0], bench.now + seconds)

    if slow_after_s is None:
        assert not slow_at(10**5)
    else:
        assert (slow_at(slow_after_s - 1), slow_at(slow_after_s + 1)) == ([], bench.running())


def test_limits_are_spelt_as_flags_take_them():
    assert [exact_duration(it) for it in (5, 60, 3661, 172800)] == ["5s", "1m", "1h1m1s", "48h"]
