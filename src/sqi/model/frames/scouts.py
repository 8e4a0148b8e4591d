"""Which tasks of a step are its scouts."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import replace

from sqi.model.frames.frames import FrameSearch, frame_axis, frame_ranges_of, tasks_by_piece
from sqi.model.ranges import IndexSet
from sqi.model.task_space import Listed, Numbers, TaskSpace

MAX_SCOUT = 1000
MAX_SCOUT_RUNS = 10_000  # of neighbouring tasks, in all steps of a job together


def scout_tasks(space: TaskSpace, tasks: IndexSet, count: int, most_runs: int) -> IndexSet:
    """Those of `tasks` that hold `count` frames spread evenly, or that are spread so themselves.

    A frame has a task for each value of the other axes. Past `most_runs` the rest are left out.
    """
    count = min(count, most_runs)
    if frame_axis(space) is None:
        return IndexSet.of(*spread(list(tasks.runs()), count))
    frames = spread(frame_ranges_of(space, tasks), count)
    rounds = max(1, most_runs // max(1, len(frames)))
    runs = []
    for start, piece, _ in tasks_by_piece(space, tasks):
        if axis := frame_axis(piece):
            cut = replace(piece, count=min(piece.count, rounds * axis.stride * axis.values.count))
            found = FrameSearch(frames).tasks_in(cut)
            runs += [range(start + it.start, start + it.stop) for it in found.runs()]
    return IndexSet(runs) & tasks


def rough_frame_count(space: TaskSpace, tasks: IndexSet) -> float:
    """Each chunk counts as the mean of its piece's, and each task without frames as one."""
    total = 0.0
    for _, piece, own in tasks_by_piece(space, tasks):
        axis = frame_axis(piece)
        if axis is None or isinstance(axis.values, Listed | Numbers):
            total += len(own)
        else:
            total += len(own) * axis.values.numbers.count / axis.values.count
    return total


def spread(runs: Sequence[range], count: int) -> list[int]:
    """That many of the rising numbers: the first, the last, and the others evenly between."""
    offsets = list(accumulate(map(len, runs), initial=0))
    count, picked = min(count, offsets[-1]), []
    for number in range(count):
        position = number * (offsets[-1] - 1) // max(1, count - 1)
        place = bisect_right(offsets, position) - 1
        picked.append(runs[place][position - offsets[place]])
    return picked
