"""What a render of the open file needs, and what is wrong with it. report.py has the types.

A preset that embeds this file also embeds compositor, scene_engine, scene_files, scene_nodes,
scene_outputs, scene_paths, scene_scripts, scene_simulations and scene_usage.
"""

import json
import os
import sys
import zlib
from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from collections.abc import Sequence

    from sqi.integrations.blender.inside import (
        scene_engine,
        scene_files,
        scene_outputs,
        scene_paths,
        scene_scripts,
        scene_simulations,
        scene_usage,
    )
else:
    import scene_engine
    import scene_files
    import scene_outputs
    import scene_paths
    import scene_scripts
    import scene_simulations
    import scene_usage

MAX_PROBLEMS_OF_A_KIND = 50
SAMPLES, SAMPLE_BYTES = 128, 65536


class Checks:
    """Checks the frames of one task after another, while neither the scene nor its files change."""

    def __init__(self, scene: Any, scripts_allowed: bool) -> None:
        self.usage: scene_usage.Usage | None = None  # None if the checks stopped early
        self._scene, self._scripts_allowed = scene, scripts_allowed
        self._file_faults: dict[str, str] = {}
        self._scene_problems: list[dict[str, Any]] = []
        self._script_problems: list[dict[str, Any]] = []

    def run(self, frames: "list[int]") -> "tuple[list[dict[str, Any]], list[dict[str, Any]]]":
        """The files that these frames read, and the problems."""
        reads: list[dict[str, Any]] = []
        problems = _problems("newer-file", scene_engine.version_problems())
        try:
            usage = self._usage_of(frames)
            problems += self._scene_problems
            reads, missing = scene_files.check_files(usage, self._file_faults)
            problems += _problems("missing-file", missing) + self._script_problems
            unbaked = scene_simulations.unbaked_simulations(usage)
            problems += _problems("unbaked-simulation", unbaked, is_failure=False)
        except Exception as error:
            # Blender's API changes with each release. That must not stop a scene that can render.
            sys.__excepthook__(type(error), error, error.__traceback__)
            self.usage = None
            text = (
                f"the checks of the scene stopped early in Blender {bpy.app.version_string} "
                f"({type(error).__name__}: {error}), so missing files may go unnoticed."
            )
            problems += _problems("unchecked-scene", [text], is_failure=False)
        return reads, problems + scene_outputs.output_problems(self._scene, frames)

    def _usage_of(self, frames: "list[int]") -> "scene_usage.Usage":
        if self.usage and not self.usage.is_timed:
            self.usage.move_to(frames)
            return self.usage
        usage = self.usage = scene_usage.Usage(self._scene, frames)
        engines = scene_engine.engine_problems(usage.rendered_scenes)
        self._scene_problems = _problems("missing-engine", engines)
        self._scene_problems += _problems("missing-camera", _camera_problems(usage))
        if not self._scripts_allowed:
            skipped = scene_scripts.skipped_scripts(usage)
            self._script_problems = _problems("script-skipped", skipped)
        return usage


def build_report(scene: Any, frames: "Sequence[int]", *, scripts_allowed: bool) -> "dict[str, Any]":
    frames = sorted(frames) or [scene.frame_start]
    render = scene.render
    engine = scene_engine.saved_engine(scene)
    checks = Checks(scene, scripts_allowed)
    reads, problems = checks.run(frames)
    writes = scene_outputs.expected_outputs(scene, frames[0])
    return {
        "path": bpy.data.filepath,
        "fingerprint": fingerprint(bpy.data.filepath),
        "saved_version": "{}.{}".format(*bpy.data.version),
        "read_by_version": "{}.{}".format(*bpy.app.version),
        "scene": scene.name,
        "scenes": [it.name for it in bpy.data.scenes],
        "frame_start": scene.frame_start,
        "frame_end": scene.frame_end,
        "frame_step": scene.frame_step,
        "fps": round(render.fps / render.fps_base, 5),
        "output_path": render.filepath,
        "file_format": render.image_settings.file_format,
        "is_movie": render.is_movie_format,
        "movie_path": os.path.normpath(render.frame_path()) if render.is_movie_format else "",
        "camera": scene.camera.name if scene.camera else "",
        "cameras": [it.name for it in scene.objects if it.type == "CAMERA"],
        "view_layers": [layer.name for layer in scene.view_layers if layer.use],
        "engine": engine,
        "engine_addon": scene_engine.addon_of(engine),
        "device": scene.cycles.device if engine == render.engine == "CYCLES" else "CPU",
        "resolution_x": render.resolution_x * render.resolution_percentage // 100,
        "resolution_y": render.resolution_y * render.resolution_percentage // 100,
        "reads": reads,
        "writes": [
            {"path": path, "used_by": writer, "exists": os.path.exists(path)}
            for path, writer in writes
        ],
        "problems": problems,
        "also_reads": sorted(_also_read(checks.usage) - {it["path"] for it in reads}),
    }


def _also_read(usage: "scene_usage.Usage | None") -> "set[str]":
    # Every library, since one may be the only way to another.
    paths = {scene_paths.library_path(it) for it in bpy.data.libraries if not it.packed_file}
    try:
        if usage:
            return paths.union(scene_files.companion_files(usage))
    except Exception as error:  # as in the checks
        sys.__excepthook__(type(error), error, error.__traceback__)
    return paths.union(bpy.utils.blend_paths(absolute=True))


def fingerprint(path: str) -> str:
    """The size, and a checksum of all of a small file or of evenly spaced parts of a large one."""
    checksum = 0
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            for offset in range(0, size, max(SAMPLE_BYTES, size // SAMPLES)):
                file.seek(offset)
                checksum = zlib.crc32(file.read(SAMPLE_BYTES), checksum)
    except OSError:
        return ""
    return f"{size}-{checksum:08x}"


def report_line(report: "dict[str, Any]", max_bytes: "int | None" = None) -> str:
    """The report as one line. To fit `max_bytes`, its long lists lose their ends."""
    report = dict(report)
    while True:
        # Names that are not UTF-8 hold lone surrogates, which JSON readers refuse.
        text = json.dumps(report, ensure_ascii=False).encode("utf-8", "replace")
        line = "sqi_scene: " + json.dumps(json.loads(text), separators=(",", ":"))
        lists = [key for key, value in report.items() if isinstance(value, list) and value[1:]]
        if max_bytes is None or len(line) <= max_bytes or not lists:
            return line
        longest = max(lists, key=lambda key: len(str(report[key])))
        key = next((it for it in ("also_reads", "reads") if it in lists), longest)
        report[key] = report[key][: len(report[key]) // 2]


def _camera_problems(usage: "scene_usage.Usage") -> "list[str]":
    messages = []
    for scene in usage.rendered_scenes:
        is_lent = scene in usage.scenes_with_strip_camera
        if not (scene.camera or is_lent or any(it.camera for it in scene.timeline_markers)):
            cameras = ", ".join(f"'{it.name}'" for it in scene.objects if it.type == "CAMERA")
            fix = f"Set Camera to one of {cameras}." if cameras else "Add one in Blender."
            which = "active camera" if cameras else "camera"
            messages.append(f"the scene '{scene.name}' has no {which}. {fix}")
    return messages


def _problems(kind: str, messages: "list[str]", is_failure: bool = True) -> "list[dict[str, Any]]":
    messages = list(dict.fromkeys(messages))
    extra = len(messages) - MAX_PROBLEMS_OF_A_KIND
    if extra > 1:
        messages[MAX_PROBLEMS_OF_A_KIND:] = [f"{extra} more of the same kind are not listed."]
    return [{"kind": kind, "message": it, "is_failure": is_failure} for it in messages]
