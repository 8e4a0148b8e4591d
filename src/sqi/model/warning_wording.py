"""A job's warnings in the words that commands and pages share."""

from sqi.formatting import counted
from sqi.model.frames.frame_sets import read_frames
from sqi.model.states import JobStatus


def status_with_warnings(status: str, warning_count: int) -> str:
    if not warning_count:
        return status
    # "Failed with 2 warnings" would name them as the cause.
    joint = " with" if status == JobStatus.COMPLETED else ","
    return f"{status}{joint} {counted(warning_count, 'warning')}"


def where_warned(frames: str, count: int) -> str:
    """Such as `frames 1-3,7`. The count shows where the frames do not account for it."""
    listed = len(read_frames(frames))
    if not listed:
        return f"{count:,} times" if count > 1 else ""
    text = f"frame {frames}" if listed == 1 else f"frames {frames}"
    return f"{text}; {count:,} times in all" if count > listed else text
