"""A fleet keeps up with bursts of jobs, and idles little."""

import pytest

from tests.support.builders import needs
from tests.support.fleets.bursts import compare
from tests.support.fleets.model_farm import ModelFarm


@pytest.mark.parametrize(
    ("seed", "worker_count"), [(3, 100), pytest.param(1, 5000, marks=pytest.mark.slow)]
)
def test_jobs_end_nearly_as_soon_as_on_a_standing_fleet(seed, worker_count):
    found = compare(seed, worker_count, round_s=10)
    assert found.most_workers == worker_count
    assert 0 < found.idle_share < 0.1
    assert 0.9 < found.slowest <= 1.2


def test_a_trickle_after_a_burst_keeps_only_the_workers_that_it_needs():
    farm = ModelFarm(lambda it: 300 if it.step.job.id == "burst" else 9, is_checked=False)
    farm.add_fleet("cpu", max_workers=30)
    farm.learn()
    farm.submit("burst", (30, needs()))
    farm.run_until(lambda: not farm.state.jobs)
    for number in range(100):
        farm.submit(f"small{number}", (1, needs()))
        farm.run(2)
    assert len(farm.state.workers) == 5


def test_the_farms_own_workers_are_used_before_a_fleets():
    farm = ModelFarm(lambda _: 20)
    farm.add_fleet("cpu", "blender")
    farm.start_controller()
    farm.run_until(lambda: farm.state.workers)
    farm.join("own", "blender", "maya")
    farm.submit("job", (1, needs("blender")))
    assert farm.running_jobs("own") == ["job"]
