"""Prints the open file's report. Blender's last argument is the job's parameters, in JSON."""

import json
import os
import re
import sys
from typing import TYPE_CHECKING, Any, NoReturn

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from sqi.integrations.blender.inside import overrides, scene_paths, scene_report
else:
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import overrides
    import scene_paths
    import scene_report

RANGE = re.compile(r"(-?\d{1,7})(?:-(-?\d{1,7})(?:[:x](-?[1-9]\d{0,6}))?)?$")
DASH = re.compile(r"(?<=\d)(?:\s*[\u2010-\u2015]\s*|\s+-\s+|\.\.)")
MOVIE_FORMATS = ("FFMPEG", "AVI_JPEG", "AVI_RAW")
MAX_FRAME = 1048574
MAX_LOG_LINE_BYTES = 60000


def fail(message: str) -> NoReturn:
    print(f"\nopenjd_fail: {message}", flush=True)
    sys.exit(1)


def frames_of(scene: Any, text: str) -> "list[int]":
    """The frames named, or else the scene's. It is for the template to refuse a bad range."""
    frames: set[int] = set()
    for part in DASH.sub("-", text).replace(",", " ").split():
        match = RANGE.match(part)
        if match is None:
            frames.clear()
            break
        first, last = int(match[1]), int(match[2] or match[1])
        step = abs(int(match[3] or 1)) * (1 if last >= first else -1)
        if max(abs(first), abs(last)) <= MAX_FRAME:
            frames.update(range(first, last + (1 if step > 0 else -1), step))
    return sorted(frames) or list(range(scene.frame_start, scene.frame_end + 1, scene.frame_step))


def override(scene: Any, values: "dict[str, str]") -> "overrides.Warnings":
    """As a task will, except that a movie may be asked for: the job then renders its frames."""
    # A relative path stays so, and is reported. Samples changes nothing that is checked.
    values = dict(values, TaskFolder="", Samples="0")
    if values.get("Format", "").strip().upper() in MOVIE_FORMATS:
        del values["Format"]
    if overrides.MOVIE_EXTENSION.search(values.get("OutputPath", "")):
        scene.render.filepath = values.pop("OutputPath")
    return overrides.apply(scene, values)


def read(values: "dict[str, str]") -> "dict[str, Any]":
    if not bpy.data.filepath:
        fail("Blender could not open the scene. Check that the file opens in this version.")
    name = values.get("Scene") or bpy.context.scene.name
    saved_output = overrides.choose(name, "scene", bpy.data.scenes).render.filepath
    if values.get("PathMapping"):
        with open(values["PathMapping"], encoding="utf-8") as file:
            scene_paths.apply_path_mapping(json.load(file).get("path_mapping_rules", []))
    scene = overrides.choose(name, "scene", bpy.data.scenes)
    is_movie = scene.render.is_movie_format
    warnings = override(scene, values)
    allowed = values.get("AllowScripts", "").lower() == "true"
    frames = frames_of(scene, values.get("Frames", ""))
    report = scene_report.build_report(scene, frames, scripts_allowed=allowed)
    report.update(output_path=saved_output, is_movie=is_movie)
    report["problems"] += [
        {"kind": kind, "message": text, "is_failure": False} for kind, text in warnings
    ]
    return report


if __name__ == "__main__":
    parameters = json.loads(sys.argv[-1])
    is_task = "PathMapping" in parameters
    try:
        found = read(parameters)
    except overrides.ParameterError as error:
        fail(str(error))
    line = scene_report.report_line(found, MAX_LOG_LINE_BYTES if is_task else None)
    print(f"\n{line}", flush=True)
