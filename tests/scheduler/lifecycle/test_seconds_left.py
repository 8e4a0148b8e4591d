import pytest

from sqi.scheduler.lifecycle.progress import seconds_left
from tests.support.builders import Bench, needs


def after_first_tasks(*steps, workers):
    """Each worker has finished one task in 10 s, and has just begun another."""
    bench = Bench()
    for name in workers:
        bench.join(name, name[0], cpu_count=1)
    job = bench.submit("job", *steps)
    assert seconds_left(job, bench.now) is None
    bench.wait(10)
    for attempt in bench.running():
        bench.finish(attempt)
    return bench, job


def about(seconds):
    return pytest.approx(seconds, abs=0.1)


def test_the_work_left_is_shared_between_the_running_attempts():
    bench, job = after_first_tasks((10, needs()), workers=["a1", "a2"])
    assert seconds_left(job, bench.now) == about(40)
    assert seconds_left(job, bench.now + 4) == about(36)


def test_a_task_that_overruns_does_not_count_for_the_tasks_after_it():
    bench, job = after_first_tasks((4, needs()), workers=["a"])
    assert seconds_left(job, bench.now + 1000) == about(20)


def test_the_slowest_running_step_decides():
    steps = (3, needs("a")), (6, needs("b")), (100, needs(), 0)
    bench, job = after_first_tasks(*steps, workers=["a", "b"])
    assert seconds_left(job, bench.now) == about(50)


def test_an_overdue_job_has_no_time_left_and_an_ended_one_no_estimate():
    bench, job = after_first_tasks((2, needs()), workers=["a"])
    assert seconds_left(job, bench.now + 1000) == 0
    bench.finish(*bench.running())
    assert seconds_left(job, bench.now) is None
