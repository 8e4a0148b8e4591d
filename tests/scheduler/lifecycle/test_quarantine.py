from collections import Counter

import pytest

from sqi.model.states import Outcome
from sqi.scheduler import events
from tests.support.builders import Bench, needs


def play(bench, job, fails, seconds_per_task=2, *, pace=None):
    """Run a job to its end. Failures take no time. With `pace`, so many succeed at a time."""
    for _ in range(5000):
        if job.status.is_terminal:
            return
        failing = [attempt for attempt in bench.running() if fails(attempt)]
        for attempt in failing:
            bench.finish(attempt, Outcome.FAILED, "disk full")
        if not failing:
            bench.wait(seconds_per_task)
            for attempt in sorted(bench.running(), key=lambda it: it.started_at)[:pace]:
                if not fails(attempt):
                    bench.finish(attempt)
    pytest.fail("the job did not end")


def is_bad(attempt):
    return attempt.worker_id.startswith("bad")


def farm_of(*names, **policy):
    bench = Bench(**policy)
    for name in names:
        bench.join(name, "maya", "nuke")
    return bench


def quarantined(bench):
    return [worker.id for worker in bench.state.workers.values() if worker.quarantines]


@pytest.mark.parametrize("bad", [["bad"], ["bad1", "bad2", "bad3"]])
def test_black_holes_are_quarantined_after_a_few_tasks_at_no_cost_to_the_job(bad):
    bench = farm_of(*bad, "a", "b")
    job = bench.submit("job", (100, needs("maya")))
    play(bench, job, is_bad)
    assert (job.status, job.failed_attempts) == ("completed", 0)
    assert quarantined(bench) == bad
    assert sum(map(is_bad, bench.started)) == 3 * len(bad)


def test_quarantine_is_for_one_kind_of_work_and_a_limited_time():
    bench = farm_of("bad", "a", quarantine_s=600)
    play(bench, bench.submit("job", (10, needs("maya"))), is_bad)
    [quarantine] = bench.state.workers["bad"].quarantines
    assert quarantine.last_task_id in [str(it.task_key) for it in bench.started if is_bad(it)]
    bench.drop("a")
    maya = bench.submit("maya", (1, needs("maya", vcpu=2)))
    assert "(disk full): bad" in bench.why(maya)["quarantined"]
    bench.submit("nuke", (1, needs("nuke", vcpu=2)))
    assert bench.running_jobs() == ["nuke"]
    bench.wait(600)
    assert bench.running_jobs() == ["nuke", "maya"]
    assert quarantined(bench) == []


def test_release_ends_a_quarantine():
    bench = farm_of("bad", "a")
    play(bench, bench.submit("job", (10, needs("maya"))), is_bad)
    bench.submit("next", (2, needs("maya")))
    bench.do(events.WorkerReleased("bad"))
    assert bench.running_jobs("bad") == ["next"]


@pytest.mark.parametrize("workers", [["a"], ["a", "b"], ["a", "b", "c", "d", "e"]])
def test_a_job_that_fails_everywhere_fails_promptly_and_costs_no_worker(workers):
    bench = farm_of(*workers)
    job = bench.submit("job", (20, needs("maya")))
    play(bench, job, lambda _: True)
    assert (job.status, job.failed_attempts) == ("failed", 60)
    assert quarantined(bench) == []
    assert job.completed_at - job.created_at < 120


def test_bad_frames_are_not_held_against_the_worker_that_met_them():
    bench = farm_of("a", "b")
    job = bench.submit("job", (30, needs("maya")))
    play(bench, job, lambda attempt: attempt.task_index < 8)
    assert len(job.steps[0].succeeded) == 22
    assert quarantined(bench) == []


def test_a_worker_that_fails_only_now_and_then_keeps_its_place():
    bench = farm_of("bad", "a")
    job = bench.submit("job", (60, needs("maya")))
    play(bench, job, lambda attempt: is_bad(attempt) and attempt.task_index % 5 == 0)
    assert job.status == "completed"
    assert job.failed_attempts > 3
    assert quarantined(bench) == []


def test_quarantine_can_be_turned_off():
    bench = farm_of("bad", "a", quarantine_after=0)
    play(bench, bench.submit("job", (10, needs("maya"))), is_bad)
    assert quarantined(bench) == []


@pytest.mark.parametrize("first_bad", [0, 20])
def test_bad_frames_that_are_not_retried_leave_no_healthy_worker_idle(first_bad):
    bench = farm_of("a", "b", "c", "d", max_attempts=1)
    job = bench.submit("job", (60, needs("maya")))
    play(bench, job, lambda attempt: first_bad <= attempt.task_index < first_bad + 9, pace=1)
    good = Counter(it.worker_id for it in bench.started if it.outcome == Outcome.SUCCEEDED)
    assert good.total() == 51
    assert max(good.values()) <= 15


@pytest.mark.parametrize("seconds_per_task", [2, 600])
def test_a_black_hole_spoils_few_tasks_that_are_not_retried(seconds_per_task):
    bench = farm_of("bad", "a", "b", max_attempts=1)
    job = bench.submit("job", (60, needs("maya")))
    play(bench, job, is_bad, seconds_per_task)
    assert len(job.steps[0].failed) <= (6 if seconds_per_task == 2 else 12)
