"""The tasks of a step, held as arithmetic: any task's parameters follow from its index.

Task ids and stored results refer to these indices, so the order must never change. It is the
order of openjd-model 0.14, whose chunks are reproduced here without listing the frames.
"""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, pairwise

from msgspec import Struct
from msgspec.structs import replace

from sqi.model.plan import Parameter

MAX_TASKS_PER_ATTEMPT = 1000


class Run(Struct, frozen=True, array_like=True):
    """Evenly spaced integers. A negative step counts down."""

    first: int
    count: int
    step: int = 1

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + self.count * self.step, self.step)


class Listed(Struct, frozen=True, tag="listed"):
    """One task for each item."""

    items: tuple[str, ...]

    @property
    def count(self) -> int:
        return len(self.items)

    def text(self, index: int) -> str:
        return self.items[index]


class Numbers(Struct, frozen=True, dict=True, tag="numbers"):
    """One task for each integer."""

    runs: tuple[Run, ...]

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate((run.count for run in self.runs), initial=0))

    @property
    def count(self) -> int:
        return self._offsets[-1]

    def text(self, index: int) -> str:
        position = bisect_right(self._offsets, index) - 1
        return str(self.runs[position].numbers[index - self._offsets[position]])

    def between(self, start: int, stop: int) -> Iterator[range]:
        """The integers from index `start` up to index `stop`."""
        position = bisect_right(self._offsets, start) - 1
        while (offset := self._offsets[position]) < stop:
            yield self.runs[position].numbers[max(start - offset, 0) : stop - offset]
            position += 1


class ContiguousChunks(Struct, frozen=True, dict=True, tag="contiguous_chunks"):
    """One task for each `first-last` of at most `size` integers. No chunk spans a gap."""

    numbers: Numbers
    size: int

    @cached_property
    def _spans(self) -> list[range]:
        return _join_consecutive(run.numbers for run in self.numbers.runs)

    @cached_property
    def _offsets(self) -> list[int]:
        counts = (
            _divide_up(len(stretch), self.size) if stretch.step == 1 else len(stretch)
            for stretch in self._spans
        )
        return list(accumulate(counts, initial=0))

    @property
    def count(self) -> int:
        return self._offsets[-1]

    def text(self, index: int) -> str:
        position = bisect_right(self._offsets, index) - 1
        stretch = self._spans[position]
        before, after = self._offsets[position : position + 2]
        start, stop = _even_share(len(stretch), after - before, index - before)
        return f"{stretch[start]}-{stretch[stop - 1]}"

    def joined_text(self, start: int, stop: int) -> str:
        """The range expression of several neighbouring chunks. Each must have size 1."""
        return f"{self.numbers.text(start)}-{self.numbers.text(stop - 1)}"

    def joinable(self) -> tuple[tuple[int, int], ...]:
        bounds = zip(self._spans, pairwise(self._offsets), strict=True)
        return tuple(pair for stretch, pair in bounds if stretch.step == 1 and len(stretch) > 1)

    def index_at(self, position: int) -> int:
        """The chunk that holds the number at that position."""
        found = bisect_right(self._positions, position) - 1
        before, after = self._offsets[found : found + 2]
        share = (position - self._positions[found]) * (after - before)
        return before + share // len(self._spans[found])

    def position_of(self, index: int) -> int:
        """That of the chunk's first number. For `count`, the position after the last number."""
        if index == self.count:
            return self.numbers.count
        found = bisect_right(self._offsets, index) - 1
        before, after = self._offsets[found : found + 2]
        share = (index - before) * len(self._spans[found])
        return self._positions[found] + _divide_up(share, after - before)

    @cached_property
    def _positions(self) -> list[int]:
        return list(accumulate(map(len, self._spans), initial=0))


class NoncontiguousChunks(Struct, frozen=True, tag="noncontiguous_chunks"):
    """One task for each range expression, such as `1-5:2,8`, of at most `size` integers."""

    numbers: Numbers
    size: int

    @property
    def count(self) -> int:
        return _divide_up(self.numbers.count, self.size)

    def text(self, index: int) -> str:
        start, stop = _even_share(self.numbers.count, self.count, index)
        return spell_numbers(self.numbers.between(start, stop))

    def joined_text(self, start: int, stop: int) -> str:
        return spell_numbers(self.numbers.between(start, stop))

    def joinable(self) -> tuple[tuple[int, int], ...]:
        return ((0, self.count),)

    def index_at(self, position: int) -> int:
        return position * self.count // self.numbers.count

    def position_of(self, index: int) -> int:
        return _divide_up(index * self.numbers.count, self.count)


Values = Listed | Numbers | ContiguousChunks | NoncontiguousChunks


class Axis(Struct, frozen=True):
    """One task parameter. It takes its next value every `stride` tasks, and wraps around."""

    name: str
    type: str
    values: Values
    stride: int = 1

    def frame_count(self, task_index: int) -> int:
        """How many numbers the task's chunk holds."""
        values, position = self.values, task_index // self.stride % self.values.count
        if isinstance(values, Listed | Numbers) or values.size == 1:
            return 1
        return values.position_of(position + 1) - values.position_of(position)


class Chunking(Struct, frozen=True):
    """Adaptive chunks: each task is one number, and an attempt takes several neighbouring tasks."""

    axis_name: str  # this axis has stride 1
    first_count: int
    target_s: float
    period: int  # the axis's count of numbers
    spans: tuple[tuple[int, int], ...]  # positions that may share a chunk, as start and stop

    def room_from(self, index: int) -> int:
        position = index % self.period
        found = bisect_right(self.spans, position, key=lambda stretch: stretch[0])
        stop = self.spans[found - 1][1] if found else 0
        return min(max(1, stop - position), MAX_TASKS_PER_ATTEMPT)


class TaskSpace(Struct, frozen=True, dict=True):
    """The tasks of one step. Without axes or parts, it is a single task with no parameters."""

    count: int = 1
    axes: tuple[Axis, ...] = ()
    chunking: Chunking | None = None
    # Once an edit has appended tasks: spaces without parts, end to end. It then has no axes itself.
    parts: tuple["TaskSpace", ...] = ()
    # A part may leave out this many tasks at the start of its axes' product, and any at the end.
    # They are whole rounds of its frame axis, so only the other axes are affected.
    offset: int = 0

    @property
    def is_adaptive(self) -> bool:
        """Whether an attempt may take several of its tasks."""
        return any(piece.chunking for piece in self.parts or (self,))

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((part.count for part in self.parts), initial=0))

    def pieces(self) -> Iterator[tuple[int, "TaskSpace"]]:
        """Each space without parts that this one consists of, after its first task's index."""
        return zip(self._starts, self.parts or (self,), strict=False)

    def locate(self, index: int) -> tuple["TaskSpace", int]:
        """The piece that has the task, and the task's index within it."""
        if not self.parts:
            return self, index
        place = bisect_right(self._starts, index) - 1
        return self.parts[place], index - self._starts[place]

    def appended(self, *more: "TaskSpace") -> "TaskSpace":
        parts = tuple(piece for space in (self, *more) for _, piece in space.pieces())
        return TaskSpace(sum(part.count for part in parts), parts=parts)

    def parameters(self, index: int, task_count: int = 1) -> dict[str, Parameter]:
        if not 0 <= index < self.count:
            raise IndexError(f"task {index} is outside a step of {self.count} tasks")
        if self.parts:
            piece, index = self.locate(index)
            return piece.parameters(index, task_count)
        parameters = {}
        index += self.offset
        for axis in self.axes:
            position, values = index // axis.stride % axis.values.count, axis.values
            if task_count > 1 and self.chunking and axis.name == self.chunking.axis_name:
                assert isinstance(values, ContiguousChunks | NoncontiguousChunks)
                text = values.joined_text(position, position + task_count)
            else:
                text = values.text(position)
            parameters[axis.name] = Parameter(axis.type, text)
        return parameters


def with_adaptive_chunks(space: TaskSpace, axis_name: str, target_s: float) -> TaskSpace:
    """Split an axis's chunks into single numbers, and make it the axis that changes fastest."""
    chunked = next(axis for axis in space.axes if axis.name == axis_name)
    chunks = chunked.values
    assert isinstance(chunks, ContiguousChunks | NoncontiguousChunks)
    singles = type(chunks)(chunks.numbers, 1)

    def moved(axis: Axis) -> Axis:
        if axis is chunked:
            return replace(axis, values=singles, stride=1)
        is_slower = axis.stride >= chunked.stride * chunks.count
        stride = axis.stride // chunks.count if is_slower else axis.stride
        return replace(axis, stride=stride * singles.count)

    chunking = Chunking(axis_name, chunks.size, target_s, singles.count, singles.joinable())
    count = space.count // chunks.count * singles.count
    return TaskSpace(count, tuple(map(moved, space.axes)), chunking)


def parameter_text(parameter: Parameter) -> str:
    """The value as it would be typed after `-p Name=`: lists and booleans are JSON."""
    if isinstance(parameter.value, str):
        return parameter.value
    return json.dumps(parameter.value, ensure_ascii=False)


def parameter_texts(space: TaskSpace, index: int, task_count: int = 1) -> dict[str, str]:
    return {name: parameter_text(it) for name, it in space.parameters(index, task_count).items()}


def task_name(step_name: str, space: TaskSpace, index: int, task_count: int = 1) -> str:
    texts = parameter_texts(space, index, task_count)
    return " ".join([step_name, *(f"{name}={text}" for name, text in texts.items())])


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _even_share(total: int, shares: int, index: int) -> tuple[int, int]:
    """Where one of several shares, equal to within one, starts and stops."""
    return _divide_up(index * total, shares), _divide_up((index + 1) * total, shares)


def _join_consecutive(runs: Iterable[range]) -> list[range]:
    """The same integers, regrouped so that all consecutive ones share a range of step 1."""
    spans: list[range] = []
    for run in runs:
        # Only the two ends of a stepped run can touch a neighbour.
        pieces = [run] if run.step == 1 else [run[:1], run[1:-1], run[1:][-1:]]
        for piece in filter(None, pieces):
            if len(piece) == 1:
                piece = range(piece[0], piece[0] + 1)
            if spans and spans[-1].step == piece.step == 1:
                previous = spans[-1]
                if previous.stop == piece.start:
                    spans[-1] = range(previous.start, piece.stop)
                    continue
            spans.append(piece)
    return spans


def spell_numbers(runs: Iterable[range]) -> str:
    """Spell integers in ascending order, each group as long as its first two members allow."""
    ascending = {run if run.step > 0 else run[::-1] for run in runs}
    groups: list[range] = []
    for run in sorted(ascending, key=lambda run: run.start):
        while run:
            taken = run[:1]
            if groups and len(groups[-1]) == 1:
                first = groups[-1].start
                groups[-1] = range(first, run.start + 1, run.start - first)
            elif groups and groups[-1][-1] + groups[-1].step == run.start:
                if run.step == groups[-1].step:
                    taken = run
                groups[-1] = range(groups[-1].start, taken[-1] + 1, groups[-1].step)
            else:
                groups.append(taken)
            run = run[len(taken) :]
    return ",".join(map(_spell_group, groups))


def _spell_group(group: range) -> str:
    if len(group) <= 2:
        return ",".join(map(str, group))
    return f"{group[0]}-{group[-1]}" + (f":{group.step}" if group.step > 1 else "")
