"""Sets of frames as text, such as `-2--1,4-6,9`."""

import re
from itertools import islice

from sqi.model.ranges import IndexSet

_RUN = re.compile(r"(-?[0-9]+)(?:-(-?[0-9]+))?")


def read_frames(text: str) -> IndexSet:
    runs = _RUN.findall(text)
    return IndexSet(range(int(first), int(last or first) + 1) for first, last in runs)


def spell_frames(frames: IndexSet, most_runs: int) -> str:
    """The lowest `most_runs` runs of consecutive frames."""
    return str(IndexSet(islice(frames.runs(), most_runs)))
