"""What a Blender scene needs, as `inside/scene_report.py` finds it."""

from typing import Literal

import msgspec

from sqi.errors import InputError

REPORT_PREFIX = "sqi_scene: "


class FileUse(msgspec.Struct, frozen=True):
    path: str
    used_by: str
    exists: bool


class Problem(msgspec.Struct, frozen=True):
    kind: str
    message: str
    is_failure: bool


class SceneReport(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    fingerprint: str  # of the content, so a copy has the same one
    saved_version: str
    read_by_version: str
    scene: str
    scenes: list[str]
    frame_start: int
    frame_end: int
    frame_step: int
    fps: float
    output_path: str  # as saved, so it may start with //
    file_format: str
    is_movie: bool
    movie_path: str  # where Blender would write the movie, or empty
    camera: str
    cameras: list[str]
    view_layers: list[str]  # those that are enabled
    engine: str
    engine_addon: str  # empty if the engine comes with Blender
    device: Literal["CPU", "GPU"]
    resolution_x: int  # after the scene's percentage
    resolution_y: int
    reads: list[FileUse]
    writes: list[FileUse]  # for the first frame
    problems: list[Problem]
    also_reads: list[str] = []  # if they are there, so an upload needs them and no check does


def parse_report(text: str) -> SceneReport:
    """The report in the output of Blender, or of a task of the preset blender-read-scene."""
    lines = [line for line in text.split("\n") if line.startswith(REPORT_PREFIX)]
    if not lines:
        raise InputError("Blender printed no report of the scene.")
    try:
        return msgspec.json.decode(lines[-1].removeprefix(REPORT_PREFIX), type=SceneReport)
    except msgspec.DecodeError as error:
        raise InputError(f"Blender's report of the scene cannot be read: {error}.") from None
