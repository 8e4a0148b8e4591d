"""Allocations that end."""

from sqi.model.task_space import Chunking
from tests.support.builders import needs
from tests.support.fleets.model_farm import ModelFarm


def test_a_worker_takes_no_frame_that_it_cannot_finish_and_is_replaced():
    farm = ModelFarm(lambda _: 400)
    cluster = farm.add_fleet("cpu", max_workers=1, lifetime_s=1000)
    farm.learn()
    job = farm.submit("job", (5, needs()))
    farm.run_until(lambda: len(job.steps[0].succeeded) == 2)
    assert "allocations_end" in farm.why(job)
    farm.run_until(lambda: not farm.state.jobs)
    assert (job.status, len(cluster.started), farm.handed_back) == ("completed", 3, [])


def test_an_idle_worker_without_the_time_holds_up_no_launch():
    farm = ModelFarm(lambda _: 400)
    farm.add_fleet("cpu", lifetime_s=700, idle_timeout_s=600)
    farm.learn()
    farm.submit("capped", (2, needs()), max_workers=1)
    farm.run_until(lambda: farm.state.jobs["capped"].steps[0].succeeded)
    farm.run(20)
    assert farm.running_jobs() == ["capped"]


def test_a_chunk_is_cut_to_the_time_that_is_left():
    farm = ModelFarm(lambda attempt: 100 * attempt.task_count)
    farm.add_fleet("cpu", max_workers=1, lifetime_s=1000)
    farm.learn()
    job = farm.submit("job", (40, needs()), chunking=Chunking("Frame", 2, 3000, 40, ((0, 40),)))
    farm.run_until(lambda: not farm.state.jobs)
    assert (job.status, farm.handed_back) == ("completed", [])


def test_a_frame_that_outlasts_every_allocation_is_tried_twice_and_then_explained():
    farm = ModelFarm(lambda attempt: 5000 if attempt.task_index == 1 else 50, max_attempts=1)
    cluster = farm.add_fleet("cpu", lifetime_s=1000)
    farm.learn()
    job = farm.submit("job", (3, needs()))
    farm.run(4000)
    assert (len(farm.handed_back), len(job.steps[0].succeeded), cluster.launches) == (2, 2, {})
    assert "raise its time_limit" in farm.why(job)["fleet_time_limit"]
    farm.join("own")
    farm.run_until(lambda: not farm.state.jobs)
    assert job.status == "completed"


def test_a_step_whose_frames_all_outlast_it_is_not_tried_frame_by_frame():
    farm = ModelFarm(lambda _: 5000)
    farm.add_fleet("cpu", max_workers=2, lifetime_s=1000)
    farm.learn()
    job = farm.submit("job", (100, needs()))
    farm.run(4000)
    assert (len(farm.handed_back), list(farm.why(job))) == (4, ["fleet_time_limit"])


def test_frames_that_only_just_fit_an_allocation_are_all_rendered():
    farm = ModelFarm(lambda _: 290)
    farm.add_fleet("cpu", max_workers=1, lifetime_s=300)
    farm.learn()
    job = farm.submit("job", (3, needs()))
    farm.run_until(lambda: job.status == "completed", 2000)
    assert not farm.handed_back


def test_one_short_allocation_does_not_rule_a_fleet_out():
    farm = ModelFarm(lambda _: 200)
    cluster = farm.add_fleet("cpu", max_workers=1, lifetime_s=300)
    farm.learn()
    job = farm.submit("job", (3, needs()))
    farm.run_until(farm.running)
    cluster.lifetime_s = 70
    farm.run_until(lambda: len(cluster.started) == 2 and farm.state.workers)
    cluster.lifetime_s = 300
    farm.run_until(lambda: job.status == "completed", 2000)
