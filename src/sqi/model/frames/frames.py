"""From frame numbers to the tasks that render them, and back, by arithmetic on runs."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from sqi.errors import InputError
from sqi.formatting import some_of
from sqi.model.frames.frame_ranges import read_ranges
from sqi.model.frames.frame_runs import united, without
from sqi.model.frames.frame_shapes import FrameShape, numbers_of
from sqi.model.ranges import IndexSet
from sqi.model.task_space import Axis, Listed, Numbers, TaskSpace, spell_numbers

MAX_FRAMES = 100_000
MAX_TASK_RUNS = 100_000  # of neighbouring tasks, in all steps together

_PARTS_SHOWN = 10
_RUNS_SPELLED = 200  # many runs may make one part, such as 1-399:2


def parse_frames(text: str) -> list[int]:
    try:
        ranges = read_ranges(text, MAX_FRAMES + 1)
    except InputError as error:
        raise InputError(f"frames: {error}") from error
    if sum(map(len, ranges)) > MAX_FRAMES:
        raise InputError(f"frames: that is more than {MAX_FRAMES:,} frames; name fewer at a time")
    return list(dict.fromkeys(chain.from_iterable(ranges)))


def frame_axis(space: TaskSpace) -> Axis | None:
    """The integer parameter with `frame` in its name, or else the only integer parameter.

    For a space with parts it is that of the last, whose values say nothing of the other parts.
    """
    axes = space.parts[-1].axes if space.parts else space.axes
    integers = [axis for axis in axes if "INT" in axis.type]
    named = [axis for axis in integers if "frame" in axis.name.lower()]
    return named[0] if named else integers[0] if len(integers) == 1 else None


def shape_of(piece: TaskSpace) -> FrameShape | None:
    """None without frames, or if another parameter is paired with them."""
    axis = frame_axis(piece)
    return FrameShape.of(piece, axis) if axis else None


def tasks_by_piece(space: TaskSpace, tasks: IndexSet) -> Iterator[tuple[int, TaskSpace, IndexSet]]:
    """Each piece that has some of the tasks: its first index, itself, and their indices in it."""
    for start, piece in space.pieces():
        runs = tasks.runs_in(range(start, start + piece.count))
        if own := IndexSet(range(run.start - start, run.stop - start) for run in runs):
            yield start, piece, own


def frame_ranges_of(space: TaskSpace, tasks: IndexSet | None = None) -> list[range]:
    """The frames of these tasks, each once and rising. By default of all, retired ones too."""
    return united(frames_of(space, IndexSet([range(space.count)]) if tasks is None else tasks))


def with_more_frames(space: TaskSpace, ranges: list[range]) -> TaskSpace:
    """A space without parts, as it would be if its template had named these frames too."""
    own = frame_ranges_of(space)
    if frame_axis(space) is None or not without(united(ranges), own):
        return space
    if (shape := shape_of(space)) is None:
        raise InputError(
            "add_frames: the step pairs each frame with a value of another parameter; "
            "submit another job for these frames"
        )
    return shape.piece(united([*own, *ranges]), shape.all_variants)


def extended(space: TaskSpace, piece: TaskSpace) -> TaskSpace:
    """With the piece's tasks at its end. Where they continue its last part, that one grows."""
    *earlier, last = space.parts or (space,)
    one, other = shape_of(last), shape_of(piece)
    if one and other and (both := one.continued_by(other)):
        return TaskSpace(space.count + piece.count, parts=(*earlier, both)) if earlier else both
    return space.appended(piece)


def run_count_of(space: TaskSpace) -> int:
    """How many runs of frames it stores."""
    axes = filter(None, map(frame_axis, space.parts or (space,)))
    return sum(len(numbers_of(axis.values).runs) for axis in axes)


class FrameSearch:
    """Finds the tasks of some frames, in one step after another."""

    def __init__(self, frames: Iterable[int]) -> None:
        self.missing = set(frames)  # those that no step so far has
        self._frames = IndexSet.of(*sorted(self.missing))
        self._runs_left = MAX_TASK_RUNS
        self._known: dict[object, IndexSet] = {}  # most steps of a job have the same frames

    def tasks_in(self, space: TaskSpace, retired: IndexSet | None = None) -> IndexSet:
        if not space.parts and not retired:
            return self._tasks_in_piece(space)
        # A retired task may have a frame that the step no longer has.
        missing, self.missing = self.missing, set()
        tasks = IndexSet(
            range(start + run.start, start + run.stop)
            for start, piece in space.pieces()
            for run in self._tasks_in_piece(piece).runs()
        ) - (retired or IndexSet())
        self._known.clear()  # what it has learned here has not been struck off `missing`
        for run in frames_of(space, tasks) if missing else ():
            rising = run if run.step > 0 else run[::-1]
            for wanted in self._frames.runs_in(range(rising[0], rising[-1] + 1)):
                start, stop = bisect_left(rising, wanted.start), bisect_left(rising, wanted.stop)
                missing.difference_update(rising[start:stop])
        self.missing = missing
        return tasks

    def refuse_missing(self) -> None:
        """Raises if none of the steps so far has one of the frames."""
        if self.missing:
            shown = some_of(list(map(str, sorted(self.missing)[:5])), 5, len(self.missing))
            raise InputError(f"frames: no task renders {shown}; `sqi tasks` lists what there is")

    def _tasks_in_piece(self, space: TaskSpace) -> IndexSet:
        if (axis := frame_axis(space)) is None:
            return IndexSet()
        if axis.values not in self._known:
            self._known[axis.values] = IndexSet(self._positions(axis))
        positions, stride = self._known[axis.values], axis.stride
        starts = range(0, space.count if positions else 0, stride * axis.values.count)
        is_whole = len(positions) == axis.values.count
        self._runs_left -= 1 if is_whole else len(starts) * positions.run_count
        if self._runs_left < 0:
            raise InputError(
                f"frames: their tasks lie in more than {MAX_TASK_RUNS:,} separate runs; "
                "name fewer frames at a time, or one step"
            )
        if is_whole:
            return IndexSet([range(space.count)])
        return IndexSet(
            range(start + run.start * stride, start + run.stop * stride)
            for start in starts
            for run in positions.runs()
        )

    def _positions(self, axis: Axis) -> Iterator[range]:
        values = axis.values
        if isinstance(values, Listed):
            for position, frame in enumerate(map(int, values.items)):
                if frame in self._frames:
                    self.missing.discard(frame)
                    yield range(position, position + 1)
            return
        offset = 0
        for run in (values if isinstance(values, Numbers) else values.numbers).runs:
            rising = run.numbers if run.step > 0 else run.numbers[::-1]
            for wanted in self._frames.runs_in(range(rising[0], rising[-1] + 1)):
                start, stop = bisect_left(rising, wanted.start), bisect_left(rising, wanted.stop)
                if start == stop:
                    continue
                if self.missing:
                    self.missing.difference_update(rising[start:stop])
                if run.step < 0:
                    start, stop = run.count - stop, run.count - start
                first, last = offset + start, offset + stop - 1
                if not isinstance(values, Numbers):
                    first, last = values.index_at(first), values.index_at(last)
                yield range(first, last + 1)
            offset += run.count


def spell_frames_of(space: TaskSpace, tasks: IndexSet) -> str:
    """All frames of these tasks, such as `1-10,21-30 and more`. Empty for a step without frames."""
    runs = list(islice(frames_of(space, tasks), _RUNS_SPELLED + 1))
    if space.parts:  # they may interleave, and have the same frames for different cameras
        with suppress(InputError):
            runs = united(frames_of(space, tasks) if len(runs) > _RUNS_SPELLED else runs)
    return spell_runs(runs)


def spell_runs(runs: list[range]) -> str:
    """The first few, such as `1-10,21-30 and more`."""
    parts = spell_numbers(runs[:_RUNS_SPELLED]).split(",")
    is_cut = len(runs) > _RUNS_SPELLED or len(parts) > _PARTS_SHOWN
    return ",".join(parts[:_PARTS_SHOWN]) + (" and more" if is_cut else "")


def frames_of(space: TaskSpace, tasks: IndexSet) -> Iterator[range]:
    """In the order of the tasks. The runs may fall, and repeat frames."""
    for _, piece, own in tasks_by_piece(space, tasks):
        if axis := frame_axis(piece):
            yield from frames_at(axis, _positions_of(axis, own))


def _positions_of(axis: Axis, tasks: IndexSet) -> IndexSet:
    count, runs = axis.values.count, []
    for run in tasks.runs():
        first, last = run.start // axis.stride, run[-1] // axis.stride
        start = first % count
        stop = start + min(last - first + 1, count)
        runs += [range(start, min(stop, count)), range(stop - count)]  # the second wraps around
    return IndexSet(runs)


def frames_at(axis: Axis, positions: IndexSet) -> Iterator[range]:
    """The frames that are, or are in, the axis's values at these positions."""
    values = axis.values
    if isinstance(values, Listed):
        yield from IndexSet.of(*(int(values.items[it]) for it in positions)).runs()
    elif isinstance(values, Numbers):
        for run in positions.runs():
            yield from values.between(run.start, run.stop)
    else:
        for run in positions.runs():
            yield from values.numbers.between(*map(values.position_of, (run.start, run.stop)))
