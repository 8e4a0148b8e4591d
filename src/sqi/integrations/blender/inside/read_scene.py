"""Prints the open file's report. Blender's last argument is the job's parameters, in JSON."""

import json
import os
import re
import sys
from typing import TYPE_CHECKING, Any, NoReturn

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from sqi.integrations.blender.inside import scene_paths, scene_report
else:
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import scene_paths
    import scene_report

RANGE = re.compile(r"(-?\d{1,7})(?:-(-?\d{1,7})(?:[:x](-?[1-9]\d{0,6}))?)?$")
DASH = re.compile(r"(?<=\d)(?:\s*[\u2010-\u2015]\s*|\s+-\s+|\.\.)")
MAX_FRAME = 1048574
MAX_LOG_LINE_BYTES = 60000


def fail(message: str) -> NoReturn:
    print(f"\nopenjd_fail: {message}", flush=True)
    sys.exit(1)


def choose(name: str, kind: str, choices: Any) -> Any:
    for choice in choices:
        if choice.name == name:
            return choice
    known = ", ".join(f"'{choice.name}'" for choice in choices)
    advice = f"Choose from {known}." if known else f"Add a {kind} to the scene."
    fail(f"{bpy.data.filepath} has no {kind} named '{name}'. {advice}")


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


def read(values: "dict[str, str]") -> "dict[str, Any]":
    if not bpy.data.filepath:
        fail("Blender could not open the scene. Check that the file opens in this version.")
    name = values.get("Scene") or bpy.context.scene.name
    saved_output = choose(name, "scene", bpy.data.scenes).render.filepath
    if values.get("PathMapping"):
        with open(values["PathMapping"], encoding="utf-8") as file:
            scene_paths.apply_path_mapping(json.load(file).get("path_mapping_rules", []))
    scene = choose(name, "scene", bpy.data.scenes)
    if values.get("ViewLayer"):
        chosen = choose(values["ViewLayer"], "view layer", scene.view_layers)
        scene.render.use_single_layer = False
        for layer in scene.view_layers:
            layer.use = layer == chosen
    if values.get("Camera"):
        cameras = [it for it in scene.objects if it.type == "CAMERA"]
        scene.camera = choose(values["Camera"], "camera", cameras)
        for marker in scene.timeline_markers:
            marker.camera = None
    if values.get("OutputPath"):
        scene.render.filepath = values["OutputPath"]
    allowed = values.get("AllowScripts", "").lower() == "true"
    frames = frames_of(scene, values.get("Frames", ""))
    report = scene_report.build_report(scene, frames, scripts_allowed=allowed)
    report["output_path"] = saved_output
    return report


if __name__ == "__main__":
    parameters = json.loads(sys.argv[-1])
    is_task = "PathMapping" in parameters
    line = scene_report.report_line(read(parameters), MAX_LOG_LINE_BYTES if is_task else None)
    print(f"\n{line}", flush=True)
