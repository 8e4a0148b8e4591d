"""Sets of task indices, whose size in memory follows their gaps and not their count."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, compress, islice
from operator import lt, sub
from typing import Self

# Up to this many runs are set one by one. For more, whole lists are merged, with no Python loop.
_FEW_RUNS = 8


class IndexSet:
    """A mutable set of non-negative integers, kept as sorted runs."""

    __slots__ = ("_count", "_edges")

    def __init__(self, runs: Iterable[range] = ()) -> None:
        # Starts and stops alternate, so a number is a member when an odd count of edges
        # lies at or below it.
        self._edges: list[int] = []
        self._count = 0
        for run in runs:
            self._set_run(run, present=True)

    @classmethod
    def of(cls, *indices: int) -> Self:
        if len(indices) <= _FEW_RUNS:
            return cls(range(index, index + 1) for index in indices)
        result = cls()
        edges = [edge for index in indices for edge in (index, index + 1)]
        result._take(_union(edges, edges[:2]))
        return result

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`."""
        bounds = (part.partition("-") for part in text.split(",") if part)
        return cls(range(int(first), int(last or first) + 1) for first, _, last in bounds)

    def __str__(self) -> str:
        if not (edges := self._edges):
            return ""
        runs = zip(edges[::2], edges[1::2], strict=True)
        return ",".join(
            [f"{start}-{stop - 1}" if stop - start > 1 else str(start) for start, stop in runs]
        )

    def __repr__(self) -> str:
        return f"IndexSet({self})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IndexSet) and self._edges == other._edges

    def __len__(self) -> int:
        return self._count

    def __contains__(self, index: int) -> bool:
        return bisect_right(self._edges, index) % 2 == 1

    def __iter__(self) -> Iterator[int]:
        for run in self.runs():
            yield from run

    def __or__(self, other: "IndexSet") -> "IndexSet":
        result = self.copy()
        result.update(other)
        return result

    def __sub__(self, other: "IndexSet") -> "IndexSet":
        result = self.copy()
        result.subtract(other)
        return result

    def __and__(self, other: "IndexSet") -> "IndexSet":
        return self - (self - other)

    @property
    def run_count(self) -> int:
        return len(self._edges) // 2

    def copy(self) -> "IndexSet":
        result = IndexSet()
        result._edges, result._count = self._edges.copy(), self._count
        return result

    def runs(self) -> Iterator[range]:
        edges = iter(self._edges)
        return map(range, edges, edges)

    def runs_in(self, run: range) -> Iterator[range]:
        """The runs, cut to that one."""
        edges = iter(self._edges_in(run)[0])
        return filter(None, map(range, edges, edges))

    def add(self, index: int) -> None:
        if self._edges and self._edges[-1] == index:  # tasks mostly succeed in order
            self._edges[-1] += 1
            self._count += 1
        else:
            self._set_run(range(index, index + 1), present=True)

    def discard(self, index: int) -> None:
        edges = self._edges
        if edges and edges[0] == index < edges[1] - 1:  # and they start in order
            edges[0] += 1
            self._count -= 1
        elif index in self:
            self._set_run(range(index, index + 1), present=False)

    def update(self, other: "IndexSet") -> None:
        if other.run_count > _FEW_RUNS:
            self._take(_union(self._edges, other._edges))
            return
        for run in list(other.runs()):
            self._set_run(run, present=True)

    def subtract(self, other: "IndexSet") -> None:
        if not self._edges:
            return
        if other.run_count > _FEW_RUNS:
            # What is left is the gaps between the other's runs and this set's own gaps.
            low = min(self._edges[0], other._edges[0]) - 1
            high = max(self._edges[-1], other._edges[-1]) + 1
            self._take(_union([low, *self._edges, high], other._edges)[1:-1])
            return
        for run in list(other.runs()):
            self._set_run(run, present=False)

    def first_in(self, run: range) -> int | None:
        position = bisect_right(self._edges, run.start)
        first = (
            run.start
            if position % 2
            else next(iter(self._edges[position : position + 1]), run.stop)
        )
        return first if first < run.stop else None

    def window(self, offset: int, limit: int) -> list[int]:
        """`list(self)[offset : offset + limit]`, without walking what is skipped."""
        edges = self._edges
        counts = [0, *accumulate(map(sub, edges[1::2], edges[::2]))]  # before each run
        place = bisect_right(counts, offset) - 1
        if place == self.run_count:
            return []
        rest = iter([edges[2 * place] + offset - counts[place], *edges[2 * place + 1 :]])
        return list(islice(chain.from_iterable(map(range, rest, rest)), limit))

    def _take(self, edges: list[int]) -> None:
        self._edges, self._count = edges, sum(edges[1::2]) - sum(edges[::2])

    def _edges_in(self, run: range) -> tuple[list[int], int, int]:
        """The edges of what the set has of that run, and where its own edges among them lie."""
        low = bisect_left(self._edges, run.start)
        high = bisect_right(self._edges, run.stop)
        covered = self._edges[low:high]
        if low % 2:
            covered.insert(0, run.start)
        if high % 2:
            covered.append(run.stop)
        return covered, low, high

    def _set_run(self, run: range, *, present: bool) -> None:
        if not run:
            return
        if not self._edges or self._edges[-1] < run.start:  # sets are mostly built in order
            if present:
                self._edges += run.start, run.stop
                self._count += len(run)
            return
        covered, low, high = self._edges_in(run)
        self._count += (len(run) if present else 0) - (sum(covered[1::2]) - sum(covered[::2]))
        ends = ((run.start, low), (run.stop, high))
        self._edges[low:high] = [edge for edge, position in ends if position % 2 != present]


def _union(one: list[int], other: list[int]) -> list[int]:
    """With starts and stops sorted apart, a gap is wherever a stop lies before the next start."""
    if not (one and other):
        return one + other
    starts, stops = sorted(one[::2] + other[::2]), sorted(one[1::2] + other[1::2])
    gaps = compress(zip(stops, starts[1:], strict=False), map(lt, stops, starts[1:]))
    return [starts[0], *chain.from_iterable(gaps), stops[-1]]
