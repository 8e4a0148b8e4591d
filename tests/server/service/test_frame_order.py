import random

from sqi.model.ranges import IndexSet
from sqi.model.task_space import Axis, Numbers, Run, TaskSpace
from sqi.server.service.results.frame_order import FrameOrder, first_frame


def space_of(*ranges):
    axes = (Axis("Frame", "INT", Numbers((Run(it.start, len(it), it.step),))) for it in ranges)
    first, *more = (TaskSpace(it.values.count, (it,)) for it in axes)
    return first.appended(*more)


def test_tasks_that_are_not_retired_stand_in_frame_order():
    for rng in map(random.Random, range(200)):
        starts = rng.choices(range(-20, 40), k=rng.randint(1, 4))
        space = space_of(*(range(it, it + rng.randint(1, 40), rng.randint(1, 3)) for it in starts))
        tasks = IndexSet.of(*sorted(rng.sample(range(space.count), rng.randint(1, space.count))))
        order, places = FrameOrder(space, tasks), range(len(tasks))
        shown = [order.index_at(it) for it in places]
        frames = [first_frame(space, it) for it in shown]
        assert (sorted(shown), sorted(frames)) == (list(tasks), frames)
        assert [order.place_of(it) for it in shown] == list(places)
        assert [it for run in order.indices_at(places[1:]) for it in run if it in tasks] == shown[
            1:
        ]


def test_a_million_frames_are_ordered_unless_they_alternate():
    tasks = IndexSet([range(1_000_000)])
    assert FrameOrder(space_of(range(10, 1_000_000), range(10)), tasks).index_at(0) == 999_990
    on_twos = space_of(range(0, 1_000_000, 2), range(1, 1_000_000, 2))
    assert FrameOrder(on_twos, tasks).index_at(1) == 1
