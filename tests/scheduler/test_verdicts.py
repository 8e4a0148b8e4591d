"""On random farms `why` agrees with brute force. The bench checks that nobody idles unexplained."""

from collections import Counter
from random import Random

import pytest

from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.scheduler.explain.steps import explain_step, verdict_of
from tests.support.builders import Bench
from tests.support.simulation.random_farms import Machine, Wish

OUTCOMES = [Outcome.SUCCEEDED] * 5 + [Outcome.FAILED, Outcome.DEFERRED]


@pytest.mark.slow
def test_a_step_is_unmatched_exactly_when_no_worker_fits():
    seen = Counter()
    for seed in range(150):
        play(Random(seed), seen)
    expected = {"unmatched", "queued", "conflict", "version", "pool", "busy", "held", "offline"}
    assert expected | {"disabled", "deferred", "quarantined", "other_worker_first"} <= set(seen)


def play(random, seen):
    bench, machines, wishes = Bench(), {}, {}
    bench.define_pool("floating", 2)
    bench.define_pool("node-locked", 1, "host")
    for turn in range(80):
        name, dice = f"worker{random.randrange(5)}", random.random()
        worker = bench.state.workers.get(name)
        if turn < 3 or (dice < 0.05 and not (worker and worker.attempts)):
            machines[name] = Machine.draw(random)
            profile = machines[name].profile(name)
            hello = {"connection": turn, "incarnation": str(turn), "profile": profile}
            bench.do(events.WorkerConnected(worker_id=name, **hello))
        elif dice < 0.15:
            wish = wishes[f"job{turn}"] = Wish.draw(random)
            fields = {"owner": random.choice("ab"), "priority": random.choice([50, 50, 70])}
            bench.submit(f"job{turn}", (random.randint(1, 12), wish.requirements()), **fields)
        elif dice < 0.18 and worker:
            bench.do(events.WorkerSwitched(name, not worker.disabled))
        elif dice < 0.2 and worker:
            bench.do(events.WorkerLost(name))
        elif dice > 0.3 and (running := bench.running()):
            attempt = random.choice(running)
            is_bad = attempt.worker_id == "worker0"
            bench.finish(attempt, Outcome.FAILED if is_bad else random.choice(OUTCOMES))
        else:
            bench.wait(random.choice([1, 6, 60]))
        for attempt in bench.sent_attempts():
            assert wishes[attempt.step.job.id].is_met_by(machines[attempt.worker_id])
        for job in bench.state.jobs.values():
            check_verdict(bench, job.steps[0], wishes[job.id], machines.values(), seen)


def check_verdict(bench, step, wish, machines, seen):
    verdict = verdict_of(bench.state, step)
    kinds = [reason.kind for reason in explain_step(bench.state, step, bench.now)]
    if step.ended_count + len(step.running) == step.task_count:
        assert (verdict, kinds) in [("none", []), ("none", ["slow"])]
    else:
        assert verdict == ("queued" if any(map(wish.is_met_by, machines)) else "unmatched")
        assert kinds
    seen.update([verdict, *kinds])
