"""A task space apart from its frames, from which one with other frames can be made.

A variant is one combination of the values of the other parameters, such as a camera and an eye.
Variants are numbered in the order of the tasks, whatever the frames and their chunks.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from sqi.model.frames.frame_runs import frame_count, shared_with, united
from sqi.model.task_space import (
    Axis,
    Chunking,
    ContiguousChunks,
    Listed,
    NoncontiguousChunks,
    Numbers,
    Run,
    TaskSpace,
    Values,
)


def numbers_of(values: Values) -> Numbers:
    if isinstance(values, Listed):
        return Numbers(tuple(Run(int(item), 1) for item in values.items))
    return values if isinstance(values, Numbers) else values.numbers


class ChunkRule(NamedTuple):
    kind: type[ContiguousChunks | NoncontiguousChunks]
    size: int  # of the first chunk, if they are adaptive
    target_s: float | None  # None for fixed chunks


class FrameShape(Struct, frozen=True):
    source: TaskSpace
    axis: Axis  # of the frames
    others: tuple[Axis, ...]  # with strides that count variants

    @classmethod
    def of(cls, piece: TaskSpace, axis: Axis) -> Self | None:
        others = []
        for other in piece.axes:
            if other is axis:
                continue
            if other.values.count == 1:
                others.append(replace(other, stride=1))
            elif other.stride % (axis.stride * axis.values.count) == 0:
                others.append(replace(other, stride=other.stride // axis.values.count))
            elif axis.stride % (other.stride * other.values.count) == 0:
                others.append(other)
            else:
                return None
        return cls(piece, axis, tuple(others))

    @property
    def all_variants(self) -> range:
        return range(max((it.stride * it.values.count for it in self.others), default=1))

    @property
    def variants(self) -> range:
        """Those that the source has."""
        first = self.source.offset // self.axis.values.count
        return range(first, first + self.source.count // self.axis.values.count)

    @property
    def chunk_rule(self) -> ChunkRule | None:
        values, chunking = self.axis.values, self.source.chunking
        if isinstance(values, Listed | Numbers):
            return None
        if chunking:
            return ChunkRule(type(values), chunking.first_count, chunking.target_s)
        return ChunkRule(type(values), values.size, None)

    @property
    def most_frames_per_task(self) -> int:
        values = self.axis.values
        return 1 if isinstance(values, Listed | Numbers) else values.size

    def has_variants_of(self, other: "FrameShape") -> bool:
        return (self.axis.name, self.others) == (other.axis.name, other.others)

    def piece(self, frames: Sequence[range], variants: range) -> TaskSpace:
        """The tasks of these ordered frames in these variants, chunked as the source is."""
        values = self._values(frames)
        # Only with the frames changing fastest are the tasks of some variants neighbours.
        stride = self.axis.stride if variants == self.all_variants else 1
        others = (
            replace(it, stride=it.stride * values.count) if it.stride >= stride else it
            for it in self.others
        )
        own = replace(self.axis, values=values, stride=stride)
        axes = tuple(own if it is self.axis else next(others) for it in self.source.axes)
        count, offset = values.count * len(variants), values.count * variants.start
        return TaskSpace(count, axes, self._chunking(own), offset=offset)

    def continued_by(self, later: "FrameShape") -> TaskSpace | None:
        """One piece with the tasks of both at their indices, if there is such a piece."""
        values, later_values = self.axis.values, later.axis.values
        if (
            isinstance(values, Listed)
            or isinstance(later_values, Listed)
            or not self.has_variants_of(later)
            or (self.chunk_rule, self.variants) != (later.chunk_rule, later.variants)
            or not self.axis.stride == later.axis.stride == len(self.variants)
            or (self.chunk_rule is None and self.source.chunking != later.source.chunking)
        ):
            return None
        runs = [run.numbers for it in (values, later_values) for run in numbers_of(it).runs]
        if any(run.step < 0 for run in runs) or any(a[-1] >= b[0] for a, b in pairwise(runs)):
            return None
        # Frames are shared out evenly, so a short chunk would move the borders of the others.
        size = 1 if isinstance(values, Numbers) else values.size
        if frame_count(runs) != size * (values.count + later_values.count):
            return None
        return self.piece(united(runs), self.variants)

    def _values(self, frames: Sequence[range]) -> Values:
        values = self.axis.values
        numbers = Numbers(tuple(Run(run.start, len(run), run.step) for run in frames))
        if isinstance(values, Numbers):
            return numbers
        if not isinstance(values, Listed):
            return type(values)(numbers, values.size)
        # A list keeps its order and its spelling, if it has all the frames.
        items = {int(it): it for it in values.items}
        kept = [it for at, it in items.items() if any(shared_with(range(at, at + 1), frames))]
        return Listed(tuple(kept)) if len(kept) == numbers.count else numbers

    def _chunking(self, own: Axis) -> Chunking | None:
        chunking = self.source.chunking
        if chunking and isinstance(own.values, ContiguousChunks | NoncontiguousChunks):
            return replace(chunking, period=own.values.count, spans=own.values.joinable())
        # The chunks are of another parameter, and can be joined only while it changes fastest.
        return chunking if own.stride == self.axis.stride else None
