"""Frame ranges as artists write them."""

import re
from itertools import chain, pairwise

from sqi.errors import InputError

MAX_INTERLEAVED_FRAMES = 100_000

_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
_PART = re.compile(
    r"(-?[0-9]{1,18})"
    r"(?:\s*(?:-|\.\.|to)\s*(-?[0-9]{1,18})(?:\s*(?::|x|by|step)\s*-?([1-9][0-9]{0,17}))?)?"
    r"(?:[\s,;]+|$)",
    re.IGNORECASE,
)


def read_ranges(text: str, most_parts: int | None = None) -> list[range]:
    """The parts in the order typed, each rising. What follows `most_parts` is not read."""
    text = text.translate(_DASHES).strip().strip("\"'\u201c\u201d").strip()
    ranges: list[range] = []
    position = 0
    while (position < len(text) or not ranges) and len(ranges) != most_parts:
        match = _PART.match(text, position)
        if match is None:
            part = text[position:].partition(",")[0][:40]
            raise InputError(f"{part!r} is no frame or range; write 12,40-45,1-9x2")
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        is_rising = first <= last
        ranges.append(
            range(first, last + 1, step) if is_rising else range(first, last - 1, -step)[::-1]
        )
        position = match.end()
    return ranges


def range_expression(text: str) -> str:
    """The same frames, each once and rising, in OpenJD's spelling."""
    ranges = _joined(sorted(set(read_ranges(text)), key=lambda it: (it.start, it.step)))
    if any(later[0] <= earlier[-1] for earlier, later in pairwise(ranges)):
        if sum(map(len, ranges)) > MAX_INTERLEAVED_FRAMES:
            raise InputError(
                f"the ranges overlap, and have more than {MAX_INTERLEAVED_FRAMES:,} frames; "
                "write ranges that do not overlap"
            )
        ranges = _evenly_spaced(sorted(set(chain(*ranges))))
    return ",".join(map(_spelled, ranges))


def _joined(ranges: list[range]) -> list[range]:
    """Unbroken ranges that touch become one, however long they are."""
    joined = ranges[:1]
    for part in ranges[1:]:
        last = joined[-1]
        if last.step == part.step == 1 and part.start <= last.stop:
            joined[-1] = range(last.start, max(last.stop, part.stop))
        else:
            joined.append(part)
    return joined


def _evenly_spaced(frames: list[int]) -> list[range]:
    ranges: list[range] = []
    for frame in frames:
        if ranges and (len(last := ranges[-1]) == 1 or frame - last[-1] == last.step):
            ranges[-1] = range(last.start, frame + 1, frame - last[-1])
        else:
            ranges.append(range(frame, frame + 1))
    return ranges


def _spelled(part: range) -> str:
    if len(part) == 1:
        return str(part[0])
    return f"{part[0]}-{part[-1]}" + (f":{part.step}" if part.step > 1 else "")
