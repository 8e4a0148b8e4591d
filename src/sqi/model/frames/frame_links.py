"""A step that depends on another one frame by frame."""

import re

from msgspec import Struct

from sqi.errors import InputError

LARGEST_OFFSET = 1_000_000
MAX_FRAME_JOBS = 100  # whose frames one job needs
MAX_FRAME_TIES = 1000  # pairs of one of its steps and one of theirs
MAX_RUNS_PER_FRAME = 1000  # separate runs of tasks that share a frame, in a step with such a tie

OFFSET_PATTERN = re.compile(r"[-+]?[0-9]{1,18}")


class FrameLink(Struct, frozen=True):
    """Frame f needs the other step's frames from f + `first_offset` to f + `last_offset`."""

    step_order: int
    first_offset: int = 0
    last_offset: int = 0


def split_offsets(text: str) -> tuple[str, int, int]:
    """An entry of `depends_on_frames`, such as `3f9a -1 1`, as its job and its two offsets."""
    job_id, *offsets = text.strip().strip("\"'").split(maxsplit=3) or [""]
    if len(offsets) > 2 or not all(map(OFFSET_PATTERN.fullmatch, offsets)):
        raise InputError(f"depends_on_frames: write {text[:80]!r} like 'JOB' or 'JOB -1 1'")
    numbers = list(map(int, offsets)) or [0]
    if max(map(abs, numbers)) > LARGEST_OFFSET:
        raise InputError(
            f"depends_on_frames: an offset in {text[:80]!r} is too large; "
            f"keep within {LARGEST_OFFSET:,} frames"
        )
    return job_id, min(numbers), max(numbers)
