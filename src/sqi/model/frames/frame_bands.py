"""What a set of tasks renders, exactly: which frames, in which variants of the other parameters.

An edit compares these, and makes new tasks from them. All pieces that are asked about must have a
`FrameShape`, with the same variants.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sqi.model.frames.frame_runs import refuse_if_scattered, shared_with, united
from sqi.model.frames.frames import frames_at, shape_of, tasks_by_piece
from sqi.model.ranges import IndexSet
from sqi.model.task_space import Listed, Numbers, TaskSpace, Values


class Band(NamedTuple):
    """Each of the frames, in each of the variants."""

    variants: range
    frames: list[range]  # ordered


def bands_of(space: TaskSpace, tasks: IndexSet, within: range = range(0)) -> list[Band]:
    """In order. Variants `within` that range are there even if they have no frames."""
    frames: dict[range, list[range]] = defaultdict(list)
    frames[within] = []
    for _, piece, own in tasks_by_piece(space, tasks):
        shape = shape_of(piece)
        assert shape is not None
        axis, first = shape.axis, shape.variants.start
        positions: dict[range, list[range]] = defaultdict(list)
        for run in own.runs():
            for variants, places in _blocks(run, axis.stride, axis.values.count):
                positions[range(first + variants.start, first + variants.stop)].append(places)
        for variants, runs in positions.items():
            frames[variants] += frames_at(axis, IndexSet(runs))
    return joined_bands(_swept(frames))


def joined_bands(bands: Iterable[Band]) -> list[Band]:
    """Neighbours with the same frames become one."""
    joined: list[Band] = []
    for band in bands:
        last = joined[-1] if joined else None
        if last and last.variants.stop == band.variants.start and last.frames == band.frames:
            joined[-1] = Band(range(last.variants.start, band.variants.stop), band.frames)
        else:
            joined.append(band)
    return joined


def tasks_in_bands(space: TaskSpace, bands: Sequence[Band], live: IndexSet) -> IndexSet:
    """Those of the `live` tasks that render anything of the bands."""
    runs: list[range] = []
    for start, piece in space.pieces():
        if not bands or live.first_in(range(start, start + piece.count)) is None:
            continue
        shape = shape_of(piece)
        assert shape is not None
        axis, own = shape.axis, shape.variants
        for variants, frames in bands:
            low, high = max(variants.start, own.start), min(variants.stop, own.stop)
            if low < high and (positions := IndexSet(_positions(axis.values, frames))):
                shared = range(low - own.start, high - own.start)
                for run in _tasks(shared, positions, axis.stride, axis.values.count):
                    runs.append(range(start + run.start, start + run.stop))
                    refuse_if_scattered(len(runs))
    runs.sort(key=lambda run: run.start)
    return IndexSet(part for run in runs for part in live.runs_in(run))


def _blocks(tasks: range, stride: int, count: int) -> Iterator[tuple[range, range]]:
    """Neighbouring tasks as at most five blocks, each of some variants and some positions."""
    index = tasks.start
    while left := tasks.stop - index:
        round_number, rest = divmod(index, stride * count)
        position, inner = divmod(rest, stride)
        if inner or left < stride:
            width, height = min(stride - inner, left), 1
        elif position or left < stride * count:
            width, height = stride, min(count - position, left // stride)
        else:
            width, height = left // (stride * count) * stride, count
        first = round_number * stride + inner
        yield range(first, first + width), range(position, position + height)
        index += width * height


def _swept(frames: dict[range, list[range]]) -> Iterator[Band]:
    later = sorted(filter(None, frames), key=lambda it: it.start, reverse=True)
    present: list[range] = []
    work = 0
    for start, stop in pairwise(sorted({end for it in later for end in (it.start, it.stop)})):
        present = [it for it in present if it.stop > start]
        while later and later[-1].start == start:
            present.append(later.pop())
        if present:
            runs = [run for it in present for run in frames[it]]
            refuse_if_scattered(work := work + len(runs))
            yield Band(range(start, stop), united(runs))


def _positions(values: Values, frames: Sequence[range]) -> Iterator[range]:
    """Of the values that are, or hold, one of the frames."""
    if isinstance(values, Listed):
        for position, frame in enumerate(map(int, values.items)):
            if any(shared_with(range(frame, frame + 1), frames)):
                yield range(position, position + 1)
        return
    offset = work = 0
    for run in (values if isinstance(values, Numbers) else values.numbers).runs:
        numbers = run.numbers
        for shared in shared_with(numbers if run.step > 0 else numbers[::-1], frames):
            first, last = sorted(offset + numbers.index(it) for it in (shared[0], shared[-1]))
            step = shared.step // abs(run.step) if len(shared) > 1 else 1
            refuse_if_scattered(work := work + (1 if step == 1 else len(shared)))
            places = range(first, last + 1, step)
            for low, high in [(first, last)] if step == 1 else zip(places, places, strict=True):
                if not isinstance(values, Numbers):
                    low, high = values.index_at(low), values.index_at(high)
                yield range(low, high + 1)
        offset += run.count


def _tasks(variants: range, positions: IndexSet, stride: int, count: int) -> Iterator[range]:
    """The inverse of `_blocks`."""
    first = variants.start
    while left := variants.stop - first:
        round_number, inner = divmod(first, stride)
        start = round_number * stride * count + inner
        if inner or left < stride:
            width = min(stride - inner, left)
            yield from (range(start + it * stride, start + it * stride + width) for it in positions)
        elif len(positions) == count:
            width = left // stride * stride
            yield range(start, start + width * count)
        else:
            width = stride
            for run in positions.runs():
                yield range(start + run.start * stride, start + run.stop * stride)
        first += width
