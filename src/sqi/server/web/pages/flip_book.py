"""Sorting previews into sequences that can be played."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqi.protocol.api import Preview

MAX_PICTURES = 2000

# The hyphen of `shot-0001` is a separator; that of `shot_-0001` is a sign.
_NUMBER = re.compile(r"((?:(?<![^._/-])-)?[0-9]+)")


@dataclass(frozen=True)
class PictureSequence:
    name: str  # such as beauty.#.exr
    pictures: list[Preview]


def sequences_of(previews: Iterable[Preview]) -> list[PictureSequence]:
    """One for each pass or view, in frame order, which need not be the order of the tasks.

    Pictures that belong to no sequence come last, together, in the order given.
    """
    previews = list(previews)
    numbered: dict[str, list[tuple[int, Preview]]] = defaultdict(list)
    for pattern, frame, preview in _patterns_and_frames(previews):
        numbered[pattern].append((frame, preview))
    sequences = [
        PictureSequence(pattern, [it for _, it in sorted(found, key=lambda pair: pair[0])])
        for pattern, found in numbered.items()
        if len(found) > 1
    ]
    placed = {it.id for sequence in sequences for it in sequence.pictures}
    if others := [it for it in previews if it.id not in placed]:
        sequences.append(PictureSequence("Other pictures", others))
    return sequences


def _patterns_and_frames(previews: list[Preview]) -> Iterator[tuple[str, int, Preview]]:
    """Of the numbers in names that are otherwise alike, the frame is the one that varies most."""
    alike: dict[tuple[str, ...], list[tuple[list[str], Preview]]] = defaultdict(list)
    for preview in previews:
        parts = _NUMBER.split(preview.name)  # every second part is a number
        alike[tuple(parts[::2])].append((parts, preview))
    for words, group in alike.items():
        variety = {
            place: len({parts[place] for parts, _ in group})
            for place in range(1, 2 * len(words) - 1, 2)
        }
        frame_place = max(reversed(variety), key=variety.__getitem__, default=None)
        if frame_place is None:
            yield from ((preview.name, 0, preview) for _, preview in group)
            continue
        # A folder may repeat the frame's number.
        places = {
            place
            for place in variety
            if all(int(parts[place]) == int(parts[frame_place]) for parts, _ in group)
        }
        for parts, preview in group:
            pattern = "".join("#" if place in places else it for place, it in enumerate(parts))
            yield pattern, int(parts[frame_place]), preview
