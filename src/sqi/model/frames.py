"""From frame numbers to the tasks that render them."""

from collections.abc import Iterator

from sqi.errors import InputError
from sqi.model.frame_ranges import read_ranges
from sqi.model.ranges import IndexSet
from sqi.model.task_space import Axis, Listed, Numbers, TaskSpace

MAX_FRAMES = 100_000

_TOO_MANY = f"frames: that is more than {MAX_FRAMES:,} frames or tasks; name fewer at a time"


def parse_frames(text: str) -> list[int]:
    try:
        ranges = read_ranges(text)
    except InputError as error:
        raise InputError(f"frames: {error}") from error
    if sum(map(len, ranges)) > MAX_FRAMES:
        raise InputError(_TOO_MANY)
    return list(dict.fromkeys(frame for part in ranges for frame in part))


def frame_axis(space: TaskSpace) -> Axis | None:
    """The integer parameter with `frame` in its name, or else the only integer parameter."""
    integers = [axis for axis in space.axes if "INT" in axis.type]
    named = [axis for axis in integers if "frame" in axis.name.lower()]
    return named[0] if named else integers[0] if len(integers) == 1 else None


def tasks_of_frames(space: TaskSpace, axis: Axis, frames: list[int]) -> tuple[IndexSet, set[int]]:
    """The tasks, and those of the frames that the step has."""
    positions, found = IndexSet(), set()
    for frame, position in _positions(axis, frames):
        positions.add(position)
        found.add(frame)
    starts = range(0, space.count, axis.stride * axis.values.count)
    runs = list(positions.runs())
    if len(starts) * len(runs) > MAX_FRAMES:
        raise InputError(_TOO_MANY)
    return IndexSet(
        range(start + run.start * axis.stride, start + run.stop * axis.stride)
        for start in starts
        for run in runs
    ), found


def _positions(axis: Axis, frames: list[int]) -> Iterator[tuple[int, int]]:
    values = axis.values
    if isinstance(values, Listed):
        wanted = set(frames)
        yield from ((int(it), at) for at, it in enumerate(values.items) if int(it) in wanted)
        return
    numbers = values if isinstance(values, Numbers) else values.numbers
    if len(frames) * len(numbers.runs) > 50 * MAX_FRAMES:
        raise InputError(_TOO_MANY)
    for frame in frames:
        for position in numbers.positions_of(frame):
            yield frame, position if isinstance(values, Numbers) else values.index_at(position)
