"""The order in which a step's tasks are shown: by frame, although edits only append them."""

import heapq
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from sqi.model.frames.frames import frame_axis
from sqi.model.ranges import IndexSet
from sqi.model.task_space import TaskSpace, parameter_text

MAX_FRAMES_LOOKED_UP = 10_000  # for one ordering; past it, the tasks keep their own order


def first_frame(space: TaskSpace, index: int) -> int:
    piece, index = space.locate(index)
    axis = frame_axis(piece)
    text = parameter_text(piece.parameters(index)[axis.name]) if axis else ""
    return int(found[0]) if (found := re.match(r"-?[0-9]+", text)) else 0


class FrameOrder:
    """Between a task's index and its place on show. `tasks` leaves out the retired ones."""

    def __init__(self, space: TaskSpace, tasks: IndexSet) -> None:
        self._space, self._lookup_count = space, 0
        self._runs = list(tasks.runs())
        self._run_starts = [run.start for run in self._runs]
        self._run_ranks = list(accumulate(map(len, self._runs), initial=0))
        # A task's rank is its place by index. These are ranges of ranks, in the order on show.
        self._stretches = self._merge_parts() or [range(len(tasks))]
        self._places = list(accumulate(map(len, self._stretches), initial=0))
        self._by_rank = sorted(
            zip((it.start for it in self._stretches), self._places, strict=False)
        )

    def place_of(self, index: int) -> int:
        """For a retired task, that of the next one, or else of the last."""
        rank = min(self._rank_of(index), max(0, self._run_ranks[-1] - 1))
        found = bisect_right(self._by_rank, rank, key=lambda it: it[0]) - 1
        first_rank, first_place = self._by_rank[found]
        return first_place + rank - first_rank

    def index_at(self, place: int) -> int:
        found = bisect_right(self._places, place) - 1
        return self._index_at(self._stretches[found][place - self._places[found]])

    def indices_at(self, places: range) -> Iterator[range]:
        """In the order on show. Retired tasks may lie within each."""
        found = bisect_right(self._places, places.start) - 1
        while found < len(self._stretches) and (before := self._places[found]) < places.stop:
            if ranks := self._stretches[found][
                max(0, places.start - before) : places.stop - before
            ]:
                yield range(self._index_at(ranks[0]), self._index_at(ranks[-1]) + 1)
            found += 1

    def _merge_parts(self) -> list[range]:
        """Empty if that is too much work, or if frames are not all that the tasks differ in."""
        if not self._space.parts or any(len(it.axes) != 1 for it in self._space.parts):
            return []
        parts = (
            range(self._rank_of(start), self._rank_of(start + piece.count))
            for start, piece in self._space.pieces()
        )
        heap = sorted((self._frame_at(it.start), it.start, it.stop) for it in parts if it)
        stretches = []
        while heap and self._lookup_count <= MAX_FRAMES_LOOKED_UP:
            _, start, stop = heapq.heappop(heap)
            end = self._first_past(heap[0][0], range(start, stop)) if heap else stop
            stretches.append(range(start, end))
            if end < stop:
                heapq.heappush(heap, (self._frame_at(end), end, stop))
        return [] if heap else stretches

    def _first_past(self, frame: int, ranks: range) -> int:
        """Never the first of them. It looks ever further ahead, since many stretches are short."""
        far = 1
        while far < len(ranks) and self._frame_at(ranks[far]) <= frame:
            far *= 2
        bounds = far // 2 + 1, min(far, len(ranks))
        return ranks.start + bisect_right(ranks, frame, *bounds, key=self._frame_at)

    def _frame_at(self, rank: int) -> int:
        self._lookup_count += 1
        return first_frame(self._space, self._index_at(rank))

    def _index_at(self, rank: int) -> int:
        run = bisect_right(self._run_ranks, rank) - 1
        return self._run_starts[run] + rank - self._run_ranks[run]

    def _rank_of(self, index: int) -> int:
        """How many tasks have a lower index."""
        if (run := bisect_right(self._run_starts, index) - 1) < 0:
            return 0
        return self._run_ranks[run] + min(index - self._run_starts[run], len(self._runs[run]))
