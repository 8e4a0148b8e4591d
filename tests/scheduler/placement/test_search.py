"""The index gives what a look at every step would, on random farms with long queues."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from sqi.model.matching.capacity import Usage, allot
from sqi.model.matching.requirements import MEMORY_MIB, AmountNeed
from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.scheduler.placement import placement
from sqi.scheduler.placement.checks import check_limits, check_step
from sqi.scheduler.placement.choice import may_hold
from sqi.scheduler.placement.classes import has_amounts
from sqi.scheduler.placement.index import dispatch_key
from sqi.scheduler.placement.outlook import step_after
from sqi.scheduler.placement.scouts import startable_count
from tests.support import builders
from tests.support.builders import Bench, change, needs


def plain_choice(state, worker, now):
    """The step that starts and the one that holds the worker, or None if it can start nothing."""

    def fits(step, usage=worker.usage):
        return allot(step.requirements, worker.offer, usage) is not None

    def wants_hold(step):
        return len(step.held_workers) < startable_count(step) and may_hold(step.job, worker)

    steps = [
        step
        for step_class in state.step_classes.values()
        if worker.worker_class in step_class.worker_classes
        and has_amounts(step_class.requirements, worker.offer)
        and worker.is_available_for(step_class.requirements)
        and not check_limits(state, step_class, worker.id)
        for step in step_class.steps
        if step.job.choice.allows(worker.profile.name) and not check_step(state, step, worker, now)
    ]
    steps.sort(key=lambda step: dispatch_key(state, step))
    if (first := next(filter(fits, steps), None)) is None:
        return None
    ahead, held = next(filter(wants_hold, steps[: steps.index(first)]), None), worker.held_for
    if held in steps and held.job.effective_priority >= (ahead or first).job.effective_priority:
        first, ahead = (held, None) if fits(held) else (first, held)
    if ahead:
        claim = allot(ahead.requirements, worker.offer, Usage())
        usage = Usage.of([claim, *(it.allotment for it in worker.attempts.values())])
        first = next((it for it in steps if fits(it) and fits(it, usage)), None)
    return first, ahead


class RandomFarm(Bench):
    def __init__(self, seed):
        super().__init__(quarantine_after=1, retry_delay_s=0, other_worker_wait_s=0)
        random = self.random = Random(seed)
        self.names = [f"node{number}" for number in range(10)]
        self.pool_chance = random.choice([0, 0.4, 1])
        self.option_chance = random.choice([0, 0.2])
        self.priorities = random.choice([[50], [50, 60], range(40, 60)])
        self.owners = random.choice(["a", "abc", "abcdefghijklmnopqrst"])
        self.define_pool("locked", random.randint(1, 4), "host")
        self.define_pool("floating", random.randint(2, 6))
        self.define_queue("small", max_concurrent_tasks=3)
        for name in self.names:
            self.join(
                name,
                *random.choice([(), ("maya",)]),
                cpu_count=random.choice([2, 4, 8]),
                ram_mb=random.choice([4000, 16000]),
                vram_mb=random.choice([(), (8000,), (8000, 24000)]),
            )

    def add_job(self, job_id):
        random = self.random
        choices = {
            "vcpu": [0, 0, 0.5, 1, 1, 2, 3, 6],
            "memory": [0, 2000, random.randint(1, 17000)],
            "gpu": [0] * 12 + [1, 2],
            "gpu_memory": [0] * 8 + [random.randint(1, 25000)],
        }
        amounts = {name: it for name, its in choices.items() if (it := random.choice(its))}
        pools = {
            f"amount.worker.usagepool.{name}": random.choice([1, 1, 1, 2])
            for name in random.choice([["locked"], ["floating"], ["locked", "floating"]])
            if random.random() < self.pool_chance
        }
        wanted = needs(*random.choice([(), (), ("maya",)]), amounts=pools, **amounts)
        if random.random() < 0.1:
            measured = AmountNeed(MEMORY_MIB, random.randint(1, 17000), is_measured=True)
            wanted = replace(wanted, amounts=(*wanted.amounts, measured))
        queue_id = random.choice(["default", "default", "small"])
        step = random.randint(1, 6), replace(wanted, queue_id=queue_id)
        self.submit(
            job_id, step, owner=random.choice(self.owners), queue_id=queue_id, **self.draw()
        )

    def draw(self):
        choices = {
            "max_workers": [1, 2],
            "only": [(it,) for it in self.names],
            "exclude": [("node[0-4]",)],
            "tasks_per_worker": ["2", "3"],
        }
        names = [name for name in choices if self.random.random() < self.option_chance]
        options = {name: self.random.choice(choices[name]) for name in names}
        return options | {"priority": self.random.choice(self.priorities)}

    def turn(self, number):
        random, dice, jobs = self.random, self.random.random(), list(self.state.jobs)
        if dice < 0.2 or number < 40 or not self.running():
            self.add_job(f"job{number}")
        elif dice < 0.25:
            job = self.state.jobs[random.choice(jobs)]
            self.do(None if job.status.is_terminal else change(job.id, **self.draw()))
        elif dice < 0.28:
            self.do(events.WorkerSwitched(random.choice(self.names), random.random() < 0.4))
        else:
            outcome = Outcome.FAILED if dice < 0.35 else Outcome.SUCCEEDED
            self.finish(random.choice(self.running()), outcome)


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 30), marks=pytest.mark.slow)])
def test_each_choice_is_that_of_a_look_at_every_step(seeds, monkeypatch):
    seen, choose = Counter(), placement.choose

    def compare(state, worker, now):
        expected, verdict = plain_choice(state, worker, now), choose(state, worker, now)
        work, ahead = verdict or (None, None)
        assert (verdict and (work and work[0], ahead)) == expected
        assert not work or work[1] == allot(work[0].requirements, worker.offer, worker.usage)
        seen.update(start=bool(work), hold=bool(ahead), nothing=not verdict)
        return verdict

    def check_nobody_was_passed_over(state, now):
        for worker in state.workers.values():
            if worker.takes_work and not worker.attempts:
                assert plain_choice(state, worker, now) is None

    monkeypatch.setattr(placement, "choose", compare)
    monkeypatch.setattr(builders, "check_invariants", check_nobody_was_passed_over)
    for seed in seeds:
        farm = RandomFarm(seed)
        for number in range(150):
            farm.turn(number)
    assert min(seen[it] for it in ("start", "hold", "nothing")) > 20


def test_the_step_after_an_attempt_is_the_one_that_comes_when_it_ends():
    bench = Bench()
    bench.define_pool("nuke", 1)
    bench.join("worker")
    for owner in "abcdef":
        bench.submit(owner, (9, needs(memory=ord(owner), pools=["nuke"])), owner=owner)
    for _ in range(12):
        (attempt,) = bench.running()
        foreseen = step_after(bench.state, attempt, bench.now)
        bench.finish(attempt)
        assert [it.step for it in bench.running()] == [foreseen] != [attempt.step]
