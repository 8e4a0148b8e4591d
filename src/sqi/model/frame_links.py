"""A step that depends on another one frame by frame."""

from msgspec import Struct

from sqi.errors import InputError


class FrameLink(Struct, frozen=True):
    """Frame f needs the other step's frames from f + `first_offset` to f + `last_offset`."""

    step_order: int
    first_offset: int = 0
    last_offset: int = 0


def split_offsets(text: str) -> tuple[str, int, int]:
    """An entry of `depends_on_frames`, such as `3f9a -1 1`, as its job and its two offsets."""
    job_id, *offsets = text.split() or [""]
    try:
        numbers = [int(it) for it in offsets] or [0]
    except ValueError:
        raise InputError(f"depends_on_frames: write {text!r} like 'JOB' or 'JOB -1 1'") from None
    return job_id, min(numbers), max(numbers)
