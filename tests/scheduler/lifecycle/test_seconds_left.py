import pytest

from sqi.model.frames.frame_links import FrameLink
from sqi.scheduler.lifecycle.progress import seconds_left
from tests.support.builders import Bench, change, needs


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


def test_an_overdue_job_has_no_time_left_and_a_hung_or_ended_one_no_estimate():
    bench, job = after_first_tasks((2, needs()), workers=["a"])
    assert seconds_left(job, bench.now + 30) == 0
    assert seconds_left(job, bench.now + 1000) is None
    bench.finish(*bench.running())
    assert seconds_left(job, bench.now) is None


def test_steps_that_take_turns_on_the_same_workers_add_up():
    bench = Bench()
    bench.join("a", cpu_count=1)
    job = bench.submit("job", (3, needs()), (5, needs()))
    for step in job.steps:
        step.seconds_per_task = 10
    assert seconds_left(job, bench.now) == about(80)


def test_a_later_step_counts_once_its_time_is_known():
    bench, job = after_first_tasks((6, needs()), (1, needs("a"), 0), workers=["a1", "a2"])
    assert seconds_left(job, bench.now) == about(20)
    job.steps[1].seconds_per_task = 100  # as after a requeue; one task cannot be shared out
    assert seconds_left(job, bench.now) == about(120)


def test_a_step_that_follows_frame_by_frame_overlaps():
    bench, job = after_first_tasks((6, needs("a")), (6, needs("b"), 0), workers=["a"])
    job.steps[1].seconds_per_task, job.steps[1].frame_links = 2, (FrameLink(0),)
    assert seconds_left(job, bench.now) == about(52)


def test_a_paused_job_has_no_estimate():
    bench, job = after_first_tasks((9, needs()), workers=["a"])
    bench.do(change(job.id, paused=True))
    assert seconds_left(job, bench.now) is None
