"""The outputs and warnings that one attempt has announced. They travel with its result."""

from typing import Annotated

from msgspec import Meta, Struct

from sqi.model.frames.frame_sets import read_frames
from sqi.model.frames.frames import frame_axis
from sqi.model.ranges import IndexSet
from sqi.model.task_space import TaskSpace

MAX_OUTPUTS = 10_000
MAX_OUTPUT_BYTES = 1024 * 1024  # of all the paths together
MAX_PATH_CHARS = 4096
MAX_WARNINGS = 50  # different ones
MAX_WARNED_FRAMES = 10_000  # over all the warnings
LARGEST_FRAME = 10**15 - 1
MAX_WRITTEN_RUNS = 500  # in SQI_WRITTEN_FRAMES, which must fit in a variable on any system

MISSING_OUTPUT = "missing-output"

Frame = Annotated[int, Meta(ge=-LARGEST_FRAME, le=LARGEST_FRAME)]


class ReportedOutput(Struct, frozen=True):
    frame: Frame | None
    path: Annotated[str, Meta(max_length=MAX_PATH_CHARS)]
    size_bytes: Annotated[int, Meta(ge=0, le=2**63 - 1)]


class ReportedWarning(Struct, frozen=True):
    kind: str
    message: str
    frames: tuple[Frame | None, ...]  # None for the task as a whole


class TaskReport(Struct, frozen=True):
    outputs: tuple[ReportedOutput, ...] = ()
    warnings: tuple[ReportedWarning, ...] = ()

    def announced_frames(self) -> set[int | None]:
        return {output.frame for output in self.outputs} | self._incomplete_frames()

    def written_frames(self) -> IndexSet:
        """The frames that have outputs, and lack none that they announced."""
        frames = {output.frame for output in self.outputs} - self._incomplete_frames()
        return IndexSet.of(*sorted(frame for frame in frames if frame is not None))

    def _incomplete_frames(self) -> set[int | None]:
        return {frame for it in self.warnings if it.kind == MISSING_OUTPUT for frame in it.frames}


def only_frame(space: TaskSpace, task_index: int) -> int | None:
    """The task's frame, if it has exactly one."""
    piece, task_index = space.locate(task_index)
    axis = frame_axis(piece)
    if axis is None or axis.frame_count(task_index) != 1:
        return None
    text = axis.values.text(task_index // axis.stride % axis.values.count)
    frame = next(iter(read_frames(text)), None)
    return frame if frame is not None and abs(frame) <= LARGEST_FRAME else None
