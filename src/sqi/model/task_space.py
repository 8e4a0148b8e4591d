"""The tasks of a step, held as arithmetic: any task's parameters follow from its index.

Task ids and stored results refer to these indices, so the order must never change. It is the
order of openjd-model 0.14, whose chunks are reproduced here without listing the frames.
"""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from msgspec import Struct

from sqi.model.plan import Parameter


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
    def _stretches(self) -> list[range]:
        return _join_consecutive(run.numbers for run in self.numbers.runs)

    @cached_property
    def _offsets(self) -> list[int]:
        counts = (
            _divide_up(len(stretch), self.size) if stretch.step == 1 else len(stretch)
            for stretch in self._stretches
        )
        return list(accumulate(counts, initial=0))

    @property
    def count(self) -> int:
        return self._offsets[-1]

    def text(self, index: int) -> str:
        position = bisect_right(self._offsets, index) - 1
        stretch = self._stretches[position]
        before, after = self._offsets[position : position + 2]
        start, stop = _even_share(len(stretch), after - before, index - before)
        return f"{stretch[start]}-{stretch[stop - 1]}"


class NoncontiguousChunks(Struct, frozen=True, tag="noncontiguous_chunks"):
    """One task for each range expression, such as `1-5:2,8`, of at most `size` integers."""

    numbers: Numbers
    size: int

    @property
    def count(self) -> int:
        return _divide_up(self.numbers.count, self.size)

    def text(self, index: int) -> str:
        start, stop = _even_share(self.numbers.count, self.count, index)
        return _range_expression(self.numbers.between(start, stop))


Values = Listed | Numbers | ContiguousChunks | NoncontiguousChunks


class Axis(Struct, frozen=True):
    """One task parameter. It takes its next value every `stride` tasks, and wraps around."""

    name: str
    type: str
    values: Values
    stride: int = 1


class TaskSpace(Struct, frozen=True):
    """Without axes, a single task that has no parameters."""

    count: int = 1
    axes: tuple[Axis, ...] = ()

    def parameters(self, index: int) -> dict[str, Parameter]:
        if not 0 <= index < self.count:
            raise IndexError(f"task {index} is outside a step of {self.count} tasks")
        return {
            axis.name: Parameter(
                axis.type, axis.values.text(index // axis.stride % axis.values.count)
            )
            for axis in self.axes
        }


def parameter_text(parameter: Parameter) -> str:
    """The value as it would be typed after `-p Name=`: lists and booleans are JSON."""
    if isinstance(parameter.value, str):
        return parameter.value
    return json.dumps(parameter.value, ensure_ascii=False)


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _even_share(total: int, shares: int, index: int) -> tuple[int, int]:
    """Where one of several shares, equal to within one, starts and stops."""
    return _divide_up(index * total, shares), _divide_up((index + 1) * total, shares)


def _join_consecutive(runs: Iterable[range]) -> list[range]:
    """The same integers, regrouped so that all consecutive ones share a range of step 1."""
    stretches: list[range] = []
    for run in runs:
        # Only the two ends of a stepped run can touch a neighbour.
        pieces = [run] if run.step == 1 else [run[:1], run[1:-1], run[1:][-1:]]
        for piece in filter(None, pieces):
            if len(piece) == 1:
                piece = range(piece[0], piece[0] + 1)
            if stretches and stretches[-1].step == piece.step == 1:
                previous = stretches[-1]
                if previous.stop == piece.start:
                    stretches[-1] = range(previous.start, piece.stop)
                    continue
            stretches.append(piece)
    return stretches


def _range_expression(runs: Iterable[range]) -> str:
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
