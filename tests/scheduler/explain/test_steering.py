"""The reasons of tasks that take too long, and how much of the farm a prediction assumes."""

import pytest

from sqi.model.states import Outcome
from sqi.scheduler.explain.capacity import capacity_for
from sqi.scheduler.explain.steps import headline, verdict_of
from tests.support.builders import Bench, needs


def test_a_slow_task_has_a_reason_although_nothing_waits():
    bench = Bench()
    bench.join("ash")
    job = bench.submit("job", (4, needs()))
    for _ in range(3):
        bench.wait(10)
        bench.finish(bench.running()[0])
    assert headline(bench.state, job, bench.now) is None
    bench.wait(60)
    assert verdict_of(bench.state, job.steps[0]) == "none"
    assert "task job.0.3 has run for 1 min 0 s on ash, where 10 s" in bench.why(job)["slow"]
    assert headline(bench.state, job, bench.now).kind == "slow"


def test_a_timeout_is_told_until_its_task_has_ended():
    bench = Bench()
    bench.join("ash")
    job = bench.submit("job", (1, needs()), timeout_seconds=60)
    bench.wait(61)
    bench.finish(bench.running()[0], Outcome.CANCELED)
    assert list(bench.why(job)) == ["timed_out", "retry_delay"]
    bench.wait(6)
    assert bench.why(job)["timed_out"].endswith("longer than the timeout of 1m")
    assert headline(bench.state, job, bench.now).kind == "timed_out"
    bench.finish(bench.running()[0])
    assert not bench.why(job)


@pytest.mark.parametrize(
    ("requirements", "options", "expected"),
    [
        (needs(), {}, (2, 2, 6)),
        (needs(vcpu=2), {}, (2, 6, 2)),
        (needs(vcpu=1, memory=8000), {}, (2, 4, 1)),
        (needs(vcpu=2), {"max_workers": 1}, (1, 4, 2)),
        (needs(vcpu=2), {"exclude": ("elm",)}, (1, 2, 2)),
        (needs(vcpu=2, pools=["seats"]), {}, (2, 3, 2)),
        (needs(vcpu=2, pools=["hosts"]), {}, (1, 4, 2)),
        (needs("maya"), {}, (1, 1, 1)),
    ],
)
def test_capacity_is_what_the_job_could_have_at_once(requirements, options, expected):
    bench = Bench()
    for name, cpu_count in (("ash", 4), ("elm", 8), ("oak", 64)):
        bench.join(name, cpu_count=cpu_count)
    bench.drop("oak")
    bench.define_pool("seats", 3)
    bench.define_pool("hosts", 1, "host")
    job = bench.submit("job", (1, requirements), **options)
    assert capacity_for(bench.state, job, job.steps[0].requirements) == expected
