"""Which tasks of one step need which tasks of another, frame by frame.

Frame f needs the other step's frames from f + the first offset to f + the last. If that window
falls into a gap between two of them, it needs the earlier. The work follows the number of runs in
the question and in its answer, never the number of frames.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from math import gcd, lcm
from operator import attrgetter

from sqi.model.frames.frame_shapes import numbers_of
from sqi.model.frames.frames import frame_axis
from sqi.model.ranges import IndexSet
from sqi.model.task_space import (
    Axis,
    Listed,
    Numbers,
    TaskSpace,
)

Offsets = tuple[int, int]
Windows = tuple[range, int]  # where each starts, ascending, and their width in frames

_START = attrgetter("start")


class _Piece:
    """A space without parts. A position counts its frames, and a value its chunks of frames."""

    def __init__(self, start: int, count: int, axis: Axis) -> None:
        values = axis.values
        self.tasks = range(start, start + count)
        self.stride, self.value_count = axis.stride, values.count
        self.repeats = self.tasks[:: self.stride * self.value_count]  # for the slower axes
        self.numbers = numbers_of(values)
        self.chunks = None if isinstance(values, Listed | Numbers) or values.size == 1 else values

    def positions_of(self, tasks: IndexSet) -> Iterator[range]:
        count, start, runs = self.value_count, self.tasks.start, []
        for run in tasks.runs_in(self.tasks):
            first, last = (run.start - start) // self.stride, (run[-1] - start) // self.stride
            low = first % count
            high = low + min(last - first + 1, count)
            runs.append(range(low, min(high, count)))
            if high > count:  # it wraps around
                runs.append(range(high - count))
        for run in _joined(runs):
            if self.chunks:
                run = range(self.chunks.position_of(run.start), self.chunks.position_of(run.stop))
            yield run

    def value_at(self, position: int) -> int:
        return self.chunks.index_at(position) if self.chunks else position

    def tasks_at(self, values: list[range]) -> Iterable[range]:
        if values == [range(self.value_count)]:
            return [self.tasks]
        return (
            range(start + run.start * self.stride, start + run.stop * self.stride)
            for start in self.repeats
            for run in values
        )


@dataclass(frozen=True, slots=True, eq=False)
class _Segment:
    """Evenly spaced frames at neighbouring positions of one piece."""

    frames: range  # ascending
    piece: _Piece
    positions: range  # of each of `frames`

    def bounds_of(self, values: range) -> tuple[int, int]:
        """The first and last frame of these, in a segment that is the whole of its piece."""
        if chunks := self.piece.chunks:
            values = range(chunks.position_of(values.start), chunks.position_of(values.stop))
        return self.frames[values.start], self.frames[values.stop - 1]

    def values_between(self, low: int, stop: int) -> range:
        within = _places(self.frames, low, stop)
        return self._values(within) if within and self.piece.chunks else within

    def values_in(self, windows: Windows) -> Iterator[range]:
        starts, width = windows
        frames = self.frames
        within = _places(frames, starts.start, starts[-1] + width)
        if not within:
            return
        if len(starts) == 1 or width >= starts.step:
            yield self._values(within)
            return
        # Hits and misses repeat after this many frames.
        period = starts.step // gcd(starts.step, frames.step)
        touching = _places(starts, frames[within[0]] - width + 1, frames[within[-1]] + 1)

        def is_hit(place: int) -> bool:
            return (frames[place] - starts.start) % starts.step < width

        if period < len(touching):
            hits = list(filter(is_hit, within[:period]))
            if not hits:
                return
            is_in_every_chunk = len(within) // len(self._values(within)) > period + 1
            if len(hits) == min(period, len(within)) or is_in_every_chunk:
                yield self._values(range(hits[0], next(filter(is_hit, reversed(within))) + 1))
                return
        if len(within) < len(touching):
            found = (range(place, place + 1) for place in filter(is_hit, within))
        else:
            found = (_places(frames, starts[at], starts[at] + width) for at in touching)
        yield from map(self._values, filter(None, found))

    def _values(self, places: range) -> range:
        low, high = self.positions[places.start], self.positions[places[-1]]
        if low > high:
            low, high = high, low
        return range(self.piece.value_at(low), self.piece.value_at(high) + 1)


class FrameMap:
    """Where the frames of a step lie among its tasks. Retired tasks have none."""

    def __init__(self, space: TaskSpace, retired: IndexSet) -> None:
        self.space, self.retired = space, retired.copy()
        self._pieces = [
            _Piece(start, piece.count, axis)
            for start, piece in space.pieces()
            if (axis := frame_axis(piece))
        ]
        self._piece_stops = [piece.tasks.stop for piece in self._pieces]
        segments = list(self._segments_of(IndexSet([range(space.count)]) - retired))
        segments.sort(key=lambda segment: segment.frames.start)
        self._firsts = [segment.frames.start for segment in segments]
        self._lasts = sorted(segment.frames[-1] for segment in segments)
        # Between two edges the same segments are present. Several may interleave.
        self._edges = sorted({*self._firsts, *(last + 1 for last in self._lasts)})
        self._present: list[list[_Segment]] = [[] for _ in self._edges]
        for segment in segments:
            for place in self._stretches(segment.frames.start, segment.frames[-1]):
                self._present[place].append(segment)
        # The usual step: one rising range, and no other parameter. It is spared all searching.
        self._sole: _Segment | None = None
        if len(segments) == 1 and not retired and segments[0].positions.step == 1:
            self._sole = segments[0] if segments[0].piece.value_count == space.count else None

    @property
    def has_frames(self) -> bool:
        return bool(self._firsts)

    @property
    def runs_per_frame(self) -> int:
        """In how many separate places the tasks of one frame lie, at most."""
        return max((len(piece.repeats) for piece in self._pieces), default=0)

    def frames_of(self, tasks: IndexSet) -> list[range]:
        return [segment.frames for segment in self._segments_of(tasks)]

    def tasks_holding(self, frames: Iterable[range]) -> IndexSet:
        """`frames` must ascend."""
        return self._tasks_in((run, 1) for run in frames)

    def dependents(self, tasks: IndexSet, offsets: Offsets, target: "FrameMap") -> IndexSet:
        """The target's tasks that need any of these."""
        if (sole := self._sole) and target._sole:
            first, last = offsets
            found, final, step = [], sole.frames[-1], sole.frames.step
            for low, high in map(sole.bounds_of, tasks.runs()):
                gap = step if high < final else 1
                stop = max(high - first + 1, high + gap - last)
                found.append(target._sole.values_between(low - last, stop))
            return IndexSet(found)
        runs = self.frames_of(tasks)
        return target._tasks_in(it for run in runs for it in self._served_by(run, offsets))

    def needed_by(self, tasks: IndexSet, offsets: Offsets, target: "FrameMap") -> IndexSet:
        """The tasks here that any of those of the target needs."""
        runs = target.frames_of(tasks) if self.has_frames else []
        return self._tasks_in(windows for run in runs for windows in self._needs(run, offsets))

    def around(self, tasks: IndexSet, offsets: Offsets, target: "FrameMap") -> IndexSet:
        """`needed_by`, and the tasks between those where the target steps over frames."""
        if (sole := self._sole) and target._sole:
            first, last = offsets
            earliest = min(first, last - sole.frames.step + 1)
            bounds = map(target._sole.bounds_of, tasks.runs())
            return IndexSet(sole.values_between(it + earliest, to + last + 1) for it, to in bounds)
        spans = [range(it.start, it[-1] + 1) for it in target.frames_of(tasks) if self.has_frames]
        return self._tasks_in(windows for span in spans for windows in self._needs(span, offsets))

    def _served_by(self, frames: range, offsets: Offsets) -> Iterator[Windows]:
        """A frame serves the windows that cover it, and those in the gap after it."""
        first, last = offsets
        for place, run in self._cut(frames):
            count = self._repeat_count(place, run) if len(run) > 1 else 0
            repeating = run[:-1]  # the gap after the last may reach into the next stretch
            for alike in (
                *(repeating[at::count] for at in range(min(count, len(repeating)))),
                run[-1:],
            ):
                width = max(last - first + 1, self._after(alike.start) - alike.start)
                yield _moved(alike, -last), width

    def _needs(self, frames: range, offsets: Offsets) -> Iterator[Windows]:
        """Each window, and the latest frame up to its end, which lies in it unless it is empty."""
        first, last = offsets
        yield _moved(frames, first), last - first + 1
        for place, ends in self._cut(_moved(frames, last)):
            steps = {segment.frames.step for segment in self._present[place]}
            if 1 in steps:
                continue
            if ends.step == 1 or not steps or ends.step <= self._only_step(place):
                low = self._up_to(ends.start)
                yield range(low, low + 1), ends[-1] - low + 1
                continue
            count = self._repeat_count(place, ends)
            for at in range(min(count, len(ends))):
                # Only the first can find its frame in an earlier stretch.
                for alike in filter(None, (ends[at : at + 1], ends[at + count :: count])):
                    yield _moved(alike, self._up_to(alike.start) - alike.start), 1

    def _tasks_in(self, wanted: Iterable[Windows]) -> IndexSet:
        values: dict[_Piece, list[range]] = {}
        for windows in wanted:
            starts, width = windows
            places = self._stretches(starts.start, starts[-1] + width - 1)
            present = self._present[places.start : places.stop]
            for segment in present[0] if len(present) == 1 else dict.fromkeys(chain(*present)):
                values.setdefault(segment.piece, []).extend(segment.values_in(windows))
        runs = [run for piece, its in values.items() for run in piece.tasks_at(_joined(its))]
        tasks = IndexSet(_joined(runs))
        if self.retired:  # one may hold a frame that another task of its piece still has
            tasks.subtract(IndexSet(it for run in tasks.runs() for it in self.retired.runs_in(run)))
        return tasks

    def _segments_of(self, tasks: IndexSet) -> Iterator[_Segment]:
        for piece in self._pieces_of(tasks):
            for run in piece.positions_of(tasks):
                position = run.start
                for frames in piece.numbers.between(run.start, run.stop):
                    positions = range(position, position := position + len(frames))
                    if frames.step < 0:
                        frames, positions = frames[::-1], positions[::-1]
                    yield _Segment(frames, piece, positions)

    def _pieces_of(self, tasks: IndexSet) -> Iterator[_Piece]:
        place, stops = 0, self._piece_stops
        for run in tasks.runs():
            place = max(place, bisect_right(stops, run.start))
            while place < len(stops) and self._pieces[place].tasks.start < run.stop:
                yield self._pieces[place]
                place += 1

    def _stretches(self, low: int, high: int) -> range:
        """Those that have any frame from `low` to `high`, each by the place of its first edge."""
        edges = self._edges
        return range(
            max(bisect_right(edges, low) - 1, 0), min(bisect_right(edges, high), len(edges) - 1)
        )

    def _cut(self, frames: range) -> Iterator[tuple[int, range]]:
        for place in self._stretches(frames.start, frames[-1]):
            if within := _places(frames, self._edges[place], self._edges[place + 1]):
                yield place, frames[within.start : within.stop]

    def _repeat_count(self, place: int, run: range) -> int:
        """After how many of the run's members the frames around them look the same again."""
        steps = {segment.frames.step for segment in self._present[place]}
        return 1 if 1 in steps else lcm(run.step, *steps) // run.step

    def _only_step(self, place: int) -> int:
        """0 if several segments are present."""
        present = self._present[place]
        return present[0].frames.step if len(present) == 1 else 0

    def _after(self, frame: int) -> int:
        """The next frame of the step. After its last frame, the next integer."""
        place = bisect_right(self._firsts, frame)
        found = self._firsts[place : place + 1]
        for segment in self._present[bisect_right(self._edges, frame) - 1]:
            run = segment.frames
            if frame < run[-1]:
                found.append(frame + run.step - (frame - run.start) % run.step)
        return min(found, default=frame + 1)

    def _up_to(self, frame: int) -> int:
        """The step's latest frame that is not after this one, which is not before its first."""
        place = bisect_right(self._lasts, frame)
        found = self._lasts[max(place - 1, 0) : place]
        for segment in self._present[bisect_right(self._edges, frame) - 1]:
            found.append(frame - (frame - segment.frames.start) % segment.frames.step)
        return max(found)


def _places(run: range, low: int, stop: int) -> range:
    """Where an ascending run has its members from `low` up to `stop`."""
    start, step = run.start, run.step
    return range(max(-((start - low) // step), 0), min(-((start - stop) // step), len(run)))


def _moved(run: range, by: int) -> range:
    return range(run.start + by, run.stop + by, run.step)


def _joined(runs: list[range]) -> list[range]:
    """In order, and with no two that touch."""
    if len(runs) < 2:
        return runs
    joined: list[range] = []
    for run in sorted(runs, key=_START):
        if joined and run.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(run.stop, joined[-1].stop))
        else:
            joined.append(run)
    return joined
