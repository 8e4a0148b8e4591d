"""Frames whose files are far larger or smaller than those around them.

A frame that lost its textures or its lights compresses differently. So does a frame of another
shot, or of a fade, so each rule below is there to keep quiet about something that was meant.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

_ODD_RATIO = 3
_LEAST_DIFFERENCE_BYTES = 4096  # below this, headers and a few pixels decide the ratio
_LONGEST_RUN = 2  # more frames of one size are a shot of their own
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 2, 3  # on each side
_STEADY_RATIO = 1.5
_FADE_RATIO = 1.08
_TURN_RATIO = 1.01


def odd_frames(sizes_by_frame: Mapping[int, int]) -> list[int]:
    """In order. The time is linear, apart from sorting frames that are not given in order."""
    frames = sorted(sizes_by_frame)
    sizes = [sizes_by_frame[frame] for frame in frames]
    odd: list[int] = []
    for start in range(_FEWEST_NEIGHBOURS, len(frames) - _FEWEST_NEIGHBOURS):
        if not _is_far_apart(sizes[start - 1], sizes[start]):
            continue
        for stop in range(start + 1, start + _LONGEST_RUN + 1):
            step = frames[start] - frames[start - 1]
            inside = range(start, min(stop, len(frames)))
            before = _neighbours(frames, sizes, start, -1, step)
            after = _neighbours(frames, sizes, inside[-1], 1, step)
            is_even = frames[inside[-1]] - frames[start] == step * (len(inside) - 1)
            if is_even and _stands_out(sizes[start:stop], before, after):
                odd += frames[start:stop]
                break
    return odd


def _neighbours(
    frames: Sequence[int], sizes: Sequence[int], index: int, direction: int, step: int
) -> list[int]:
    """The sizes on one side, nearest first. Frames beyond a gap may be of any shot."""
    found = []
    for distance in range(direction, direction * (_MOST_NEIGHBOURS + 1), direction):
        other = index + distance
        if not 0 <= other < len(frames) or frames[other] != frames[index] + distance * step:
            break
        found.append(sizes[other])
    return found


def _stands_out(run: Sequence[int], before: Sequence[int], after: Sequence[int]) -> bool:
    if not all(len(side) >= _FEWEST_NEIGHBOURS and _is_steady(side) for side in (before, after)):
        return False
    around = [*before, *after]
    if len(run) > 1 and not _is_steady(around):
        return False  # a pause between two shots
    if max(run) < min(around):
        is_far, sign = _is_far_apart(max(run), min(around)), 1
    else:
        is_far, sign = min(run) > max(around) and _is_far_apart(min(run), max(around)), -1
    # The last step of a fade is by far its largest, so the steps before it have to tell.
    fades = any(_slopes(side, sign, _FADE_RATIO) for side in (before, after))
    return is_far and not fades and not _turns(before, after)


def _is_far_apart(one: int, other: int) -> bool:
    small, large = (one, other) if one < other else (other, one)
    return large >= small * _ODD_RATIO and large - small >= _LEAST_DIFFERENCE_BYTES


def _is_steady(sizes: Sequence[int]) -> bool:
    return max(sizes) <= min(sizes) * _STEADY_RATIO


def _turns(before: Sequence[int], after: Sequence[int]) -> bool:
    """Whether the sides mirror each other. In 8 bits, a fade barely changes sizes, either way."""
    return any(
        all(
            len(side) == _MOST_NEIGHBOURS and _slopes(side, sign, _TURN_RATIO)
            for side in (before, after)
        )
        for sign in (1, -1)
    )


def _slopes(side: Sequence[int], sign: int, least_ratio: float) -> bool:
    """Whether sizes keep falling towards the run or, for a negative sign, keep rising."""
    is_one_way = all((far - near) * sign > 0 for near, far in pairwise(side))
    return is_one_way and max(side) >= min(side) * least_ratio
