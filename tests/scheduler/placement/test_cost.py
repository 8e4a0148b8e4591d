"""The work of an assignment, counted in calls, as the queue or the farm grows twentyfold."""

import sys
from collections import deque

import pytest
from msgspec.structs import replace

from sqi.model.matching.requirements import AttributeNeed
from sqi.scheduler import machine
from tests.support.builders import Bench, needs, submission

SMALL, LARGE = 25, 500
RESULT_COUNT = 20


class Farm(Bench):
    """Without the invariants, whose cost does grow."""

    def do(self, event=None):
        self.now += 0.001
        if event:
            machine.apply(self.state, event, self.now)
        self.effects = machine.conclude(self.state, self.now)
        self.started += self.sent_attempts()

    def add_workers(self, count, *tags, prefix="node", **hardware):
        for name in (f"{prefix}{number}" for number in range(count)):
            self.join(name, *tags, **hardware)

    def queue(self, count, requirements_of, task_count=1000, prefix="job", **fields_of):
        for number in range(count):
            fields = {name: it(number) for name, it in fields_of.items()}
            step = task_count, requirements_of(number)
            self.do(submission(f"{prefix}{number}", step, now=self.now, **fields))

    def calls_for_results(self, name=None):
        running = deque(self.running(name))
        self._finish_some(running)  # what is kept for later is worked out by now
        count = 0

        def note(_frame, kind, _argument):
            nonlocal count
            count += kind in ("call", "c_call")

        sys.setprofile(note)
        try:
            started_count = self._finish_some(running)
        finally:
            sys.setprofile(None)
        assert started_count >= RESULT_COUNT / 4
        return count

    def _finish_some(self, running):
        started_count = 0
        for _ in range(RESULT_COUNT):
            self.finish(running.popleft())
            running += self.sent_attempts()
            started_count += len(self.sent_attempts())
        return started_count


def whole(number):
    return needs(memory=100 + number)


def licensed(number):
    return needs(vcpu=1, memory=100 + number, pools=["nuke"])


def urgent(_):
    return 90


def one_owner(farm, size):
    farm.queue(size, whole)


def many_owners(farm, size):
    farm.queue(size, whole, owner="artist{}".format)


def many_priorities(farm, size):
    farm.queue(size, whole, priority=lambda it: 1 + it // 5, owner=lambda it: f"a{it % 9}")


def single_tasks(farm, size):
    farm.queue(2 * RESULT_COUNT + size, whole, task_count=1)


def many_attributes(farm, size):
    def any_of(number):
        need = AttributeNeed("attr.worker.tag.maya", ("true", f"other{number}"))
        return replace(needs(), attributes=(need,))

    farm.queue(size, any_of)


def room_too_small_for_any(farm, size):
    farm.queue(size, lambda it: needs(vcpu=1, memory=9000 + it))


def room_only_for_the_last(farm, size):
    farm.queue(size, lambda it: needs(vcpu=3, memory=100 + it), priority=urgent)
    farm.queue(1, lambda _: needs(vcpu=1), prefix="small")


def gpus_in_use(farm, size):
    farm.queue(size, lambda it: needs(vcpu=1, gpu_memory=100 + it))


def too_large_for_most(farm, size):
    farm.add_workers(1, "maya", prefix="large", ram_mb=64000)
    farm.queue(size, lambda it: needs(memory=20000 + it), priority=urgent)
    farm.queue(1, whole, prefix="small")


def for_other_workers(farm, size):
    farm.queue(size, whole, priority=urgent, only=lambda it: (f"desk{it}",))
    farm.queue(1, whole, prefix="plain")


def behind_a_pool(farm, size):
    farm.define_pool("nuke", 2)
    farm.queue(size, licensed, priority=urgent, owner=lambda it: f"a{it % 9}")
    farm.queue(1, lambda _: needs(vcpu=1), prefix="plain")


def behind_held_seats(farm, size):
    farm.define_pool("nuke", 2)
    farm.add_workers(1, "rare", prefix="rare")
    farm.queue(1, lambda _: needs("rare"), prefix="blocker", priority=lambda _: 95)
    both = needs("rare", amounts={"amount.worker.usagepool.nuke": 2})
    farm.queue(1, lambda _: both, prefix="rival", priority=urgent)
    farm.queue(size, licensed, priority=lambda _: 70)
    farm.queue(1, whole, prefix="plain")


def behind_a_cap(farm, size):
    def capped(number):
        return replace(whole(number), queue_id="small")

    farm.define_queue("small", max_concurrent_tasks=1)
    farm.queue(size, capped, priority=urgent, queue_id=lambda _: "small")
    farm.queue(1, whole, prefix="plain")


def idle_for_want_of_seats(farm, size, counted_per="host"):
    farm.define_pool("nuke", 4, counted_per)
    farm.add_workers(size, "maya", prefix="idle")
    farm.queue(1, licensed)


def idle_for_want_of_floating_seats(farm, size):
    idle_for_want_of_seats(farm, size, "task")


def idle_beside_single_tasks(farm, size):
    farm.define_pool("nuke", 4, "host")
    farm.add_workers(size, "maya", prefix="idle")
    farm.queue(3 * RESULT_COUNT + size, licensed, task_count=1)


@pytest.mark.parametrize(
    "fill",
    [
        *(one_owner, many_owners, many_priorities, single_tasks, many_attributes),
        *(room_too_small_for_any, room_only_for_the_last, gpus_in_use),
        *(too_large_for_most, for_other_workers, behind_a_pool, behind_held_seats, behind_a_cap),
        *(idle_for_want_of_seats, idle_for_want_of_floating_seats, idle_beside_single_tasks),
    ],
)
def test_an_assignment_costs_the_same_however_much_waits(fill):
    counts = []
    for size in (SMALL, LARGE):
        farm = Farm()
        farm.add_workers(4, "maya", vram_mb=[8000])
        fill(farm, size)
        counts.append(farm.calls_for_results())
    assert counts[1] < 1.25 * counts[0]


def test_steps_that_have_their_holds_are_not_looked_at_again():
    counts = []
    for size in (SMALL, 4 * SMALL):
        farm = Farm()
        farm.add_workers(size, cpu_count=2)
        farm.queue(1, lambda _: needs(vcpu=1), task_count=10_000, prefix="small")
        farm.queue(size // 2, whole, task_count=1, priority=urgent)
        for number in range(size // 2):
            farm.finish(farm.running(f"node{size - 1 - number}")[0])
        assert sum(bool(it.held_for) for it in farm.state.workers.values()) == size // 2
        counts.append(farm.calls_for_results("node0"))
    assert counts[1] < 1.25 * counts[0]
