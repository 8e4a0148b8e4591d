"""Which tasks of a step are its scouts."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

from msgspec.structs import replace

from sqi.model.frame_ranges import MAX_INTERLEAVED_FRAMES
from sqi.model.frames import FrameSearch, frame_axis, frame_ranges_of
from sqi.model.ranges import IndexSet
from sqi.model.task_space import TaskSpace

MAX_SCOUT = 1000
MAX_SCOUT_RUNS = 10_000  # of neighbouring tasks, in all steps of a job together


def has_frames(space: TaskSpace) -> bool:
    return any(frame_axis(piece) for _, piece in space.pieces())


def scout_tasks(space: TaskSpace, tasks: IndexSet, count: int, most_runs: int) -> IndexSet:
    """Those of `tasks` that hold `count` frames spread evenly, or that are spread so themselves.

    A frame has a task for each value of the other axes. Past `most_runs` the rest are left out.
    """
    count = min(count, most_runs)
    if not has_frames(space):
        return IndexSet.of(*spread(list(tasks.runs()), count))
    frames = spread(frame_ranges_of(space, tasks), count)
    rounds = max(1, most_runs // max(1, len(frames)))
    runs = []
    for start, piece in space.pieces():
        is_retired = tasks.first_in(range(start, start + piece.count)) is None
        if not is_retired and (axis := frame_axis(piece)):
            cut = replace(piece, count=min(piece.count, rounds * axis.stride * axis.values.count))
            found = FrameSearch(frames).tasks_in(cut)
            runs += [range(start + it.start, start + it.stop) for it in found.runs()]
    return IndexSet(runs) & tasks


def spread(ranges: Sequence[range], count: int) -> list[int]:
    """That many of the numbers, rising: the first, the last, and the others evenly between."""
    parts: list[Sequence[int]] = [it if it.step > 0 else it[::-1] for it in ranges if it]
    parts.sort(key=lambda it: it[0])
    if not parts:
        return []
    last = max(it[-1] for it in parts)
    is_interleaved = any(later[0] <= earlier[-1] for earlier, later in pairwise(parts))
    if is_interleaved and sum(map(len, parts)) <= MAX_INTERLEAVED_FRAMES:
        parts = [sorted(set(chain(*parts)))]
    offsets = list(accumulate(map(len, parts), initial=0))
    count = min(count, offsets[-1])
    if count == 1:
        return [parts[0][0]]
    picked = {last}
    for number in range(count - 1):
        position = number * (offsets[-1] - 1) // (count - 1)
        place = bisect_right(offsets, position) - 1
        picked.add(parts[place][position - offsets[place]])
    return sorted(picked)
