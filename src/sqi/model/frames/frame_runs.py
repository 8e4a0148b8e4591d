"""Sets of frames as evenly spaced runs, so that a million frames on twos are still one run.

A list that is returned here is ordered: each run rises, and ends before the next one starts.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import gcd

from sqi.errors import InputError

MAX_FRAME_RUNS = 100_000

_MOST_ROUNDS = 8


def united(runs: Iterable[range]) -> list[range]:
    """The runs may fall, overlap and interleave."""
    rest = sorted((run if run.step > 0 else run[::-1] for run in runs if run), key=_first)
    if all(earlier[-1] < later[0] for earlier, later in pairwise(rest)):
        return _joined(rest)
    # The widest steps first: two runs on fours make one on twos, which then meets its like.
    merged: list[range] = []
    for step in sorted({run.step for run in rest if len(run) > 2}, reverse=True)[:_MOST_ROUNDS]:
        merged = _joined(_merged([*merged, *(run for run in rest if run.step == step)]))
        rest = [run for run in rest if run.step != step]
    return _joined(_merged([*merged, *rest])) if rest else merged


def common(one: Sequence[range], other: Sequence[range]) -> list[range]:
    """Both must be ordered."""
    few, many = sorted((one, other), key=len)
    return _joined(part for run in few for part in shared_with(run, many))


def without(runs: Sequence[range], removed: Sequence[range]) -> list[range]:
    """Both must be ordered."""
    return _joined(part for run in runs for part in _rest_of(run, removed))


def shared_with(run: range, ordered: Sequence[range]) -> Iterator[range]:
    """What a rising run has in common with each of the others."""
    for place in range(bisect_left(ordered, run[0], key=_last), len(ordered)):
        if ordered[place][0] > run[-1]:
            return
        if shared := _shared(run, ordered[place]):
            yield shared


def frame_count(runs: Iterable[range]) -> int:
    return sum(map(len, runs))


def contiguous(runs: Iterable[range]) -> Iterator[range]:
    """The same frames in runs with a step of 1, in the same order. There may be very many."""
    for run in runs:
        if run.step == 1:
            yield run
        else:
            yield from (range(frame, frame + 1) for frame in run)


def refuse_if_scattered(run_count: int) -> None:
    if run_count > MAX_FRAME_RUNS:
        raise InputError(
            f"frames: they would lie in more than {MAX_FRAME_RUNS:,} separate runs; "
            "use simpler ranges, or submit another job for them"
        )


def _first(run: range) -> int:
    return run[0]


def _last(run: range) -> int:
    return run[-1]


def _from(run: range, frame: int) -> range:
    return run[max(0, -((run.start - frame) // run.step)) :]


def _before(run: range, frame: int) -> range:
    return range(run.start, min(run.stop, frame), run.step)


def _shared(one: range, other: range) -> range:
    divisor = gcd(one.step, other.step)
    distance, remainder = divmod(other.start - one.start, divisor)
    if remainder:
        return range(0)
    period = other.step // divisor
    place = distance * pow(one.step // divisor, -1, period) % period
    return _before(_from(one[place::period], other.start), other[-1] + 1)


def _rest_of(run: range, removed: Sequence[range]) -> Iterator[range]:
    rest = run
    for shared in shared_with(run, removed):
        yield _before(rest, shared[0])
        if shared.step == 2 * run.step:
            yield range(shared[0] + run.step, shared[-1], shared.step)
        elif shared.step > run.step:
            refuse_if_scattered(len(shared))
            yield from (range(it + run.step, it + shared.step, run.step) for it in shared[:-1])
        rest = _from(rest, shared[-1] + 1)
    yield rest


def _merged(runs: list[range]) -> Iterator[range]:
    """Rising runs, cut where they overlap or interleave, in order."""
    heap = [(run.start, run.step, run.stop) for run in runs]
    heapq.heapify(heap)

    def put_back(*parts: range) -> None:
        for part in filter(None, parts):
            heapq.heappush(heap, (part.start, part.step, part.stop))

    def take() -> range:
        start, step, stop = heapq.heappop(heap)
        return range(start, stop, step)

    turns = -3 * len(runs)
    while heap:
        refuse_if_scattered(turns := turns + 1)
        run = take()
        if not heap or run[-1] < heap[0][0]:
            yield run
            continue
        other = take()
        if other.start in run and (len(other) == 1 or other.step % run.step == 0):
            put_back(run, _from(other, run[-1] + 1))
        elif other.start == run.start:
            put_back(run, other[1:])
        elif run.step == other.step == 2 * (other.start - run.start):
            count = min(len(run), len(other))
            put_back(range(run.start, other[count - 1] + 1, run.step // 2))
            put_back(run[count:], other[count:])
        else:
            yield _before(run, other.start)
            put_back(_from(run, other.start), other)


def _joined(ordered: Iterable[range]) -> list[range]:
    """Runs that continue each other become one."""
    runs: list[range] = []
    for run in filter(None, ordered):
        if runs:
            last = runs[-1]
            gap = run[0] - last[-1]
            if (len(last) == 1 or last.step == gap) and (len(run) == 1 or run.step == gap):
                runs[-1] = range(last[0], run[-1] + 1, gap)
                continue
        runs.append(range(run[0], run[-1] + 1, run.step if len(run) > 1 else 1))
        refuse_if_scattered(len(runs))
    return runs
