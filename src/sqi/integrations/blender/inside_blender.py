"""Runs inside Blender, around its own rendering of the frames.

Left alone, Blender exits 0 after a wrong scene name, a Python error or a frame that it could not
render. Its last argument is the task's parameters, in JSON. launch_blender.py reads what it prints.
Under a keeper, it goes on to render the frames of the session's later tasks.
"""

import json
import os
import re
import sys
import time
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from sqi.integrations.blender.inside import (
        blank_frames,
        devices,
        image_files,
        overrides,
        scene_engine,
        scene_outputs,
        scene_paths,
        scene_report,
        scene_state,
    )
    from sqi.integrations.keeping.stay_loaded import Stay, say
else:
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import blank_frames
    import devices
    import image_files
    import overrides
    import scene_engine
    import scene_outputs
    import scene_paths
    import scene_report
    import scene_state
    from stay_loaded import Stay, say

    del sys.path[0]  # the file's own scripts may import modules with the same names

MAX_FAILURES_NAMED = 5
EMPTY_SCENE = "sqi-empty"


def fail(message: str) -> NoReturn:
    say(f"openjd_fail: {message}")
    sys.exit(1)


class Task:
    def __init__(self, values: dict[str, str]) -> None:
        self.values = values
        self.allowed = set(re.split(r"[\s,]+", values.get("Allow", "")))
        self.stay = Stay(values["SceneFile"])
        self.load_warnings: list[tuple[str, str]] = []  # that hold for every task
        self.script_error = ""
        self.has_raised = False
        self.marks_before: dict[str, object] = {}
        self._begin([int(frame) for frame in values["Frames"].split(",")])
        sys.excepthook = self._on_python_error

    def _begin(self, frames: list[int]) -> None:
        self.frames = frames
        self.warnings = list(self.load_warnings)  # that hold for each of these frames
        self.finished: set[int] = set()
        self.written_count = 0

    def find_scene(self) -> None:
        """Called once Blender has opened the file."""
        if not bpy.data.filepath:
            sys.exit(1)  # the launcher quotes Blender's own error
        if self.values.get("PathMapping"):
            with open(self.values["PathMapping"], encoding="utf-8") as file:
                scene_paths.apply_path_mapping(json.load(file).get("path_mapping_rules", []))
        if self.values.get("Scene"):
            try:
                scene = overrides.choose(self.values["Scene"], "scene", bpy.data.scenes)
            except overrides.ParameterError as error:
                fail(str(error))
            if self.values["SceneAlias"] != scene.name:
                scene.name = self.values["SceneAlias"]

    def prepare(self) -> None:
        """Called once Blender has selected the scene."""
        scene = bpy.context.scene
        if self.values.get("SceneAlias") != self.values.get("Scene"):
            scene.name = self.values["Scene"]
        scene_engine.enable_engine(scene)
        try:
            self.warnings += overrides.apply(scene, self.values)
            overrides.require_images(scene)
        except overrides.ParameterError as error:
            fail(str(error))
        self.device, fallback = devices.select(scene, self.values.get("Device", "scene"))
        if fallback:
            self.warnings.append(("cpu-fallback", fallback))
        self.warnings += self._change_warnings()
        self.load_warnings = list(self.warnings)
        self.runs_scripts = bpy.context.preferences.filepaths.use_scripts_auto_execute
        self.runs_scripts |= self.values.get("AllowScripts") == "true"
        self.checks = scene_report.Checks(scene, self.runs_scripts and not bpy.app.autoexec_fail)
        self.scene, self.camera = scene, scene.camera
        self.failed_drivers = scene_state.failed_drivers()
        self.stay.watch(map(scene_paths.library_path, bpy.data.libraries), are_read=True)
        self._check_scene(is_first=True)
        bpy.app.handlers.render_pre.append(self._on_frame_started)
        bpy.app.handlers.render_write.append(self._on_frame_written)

    def finish(self) -> None:
        """Called once Blender has been through the frames of its command line."""
        self._conclude()
        obstacle = self._lasting_state() if self.stay.is_wanted else ""
        while True:
            frames = self.stay.next_order(obstacle or self._new_state(), self._refusal)
            if frames is None:
                return
            self._begin(frames)
            scene_state.free_render_data()
            if self.scene.camera != self.camera:  # a marker has switched it
                self.scene.camera = self.camera
            self._check_scene(is_first=False)
            for frame in frames:
                self._render(frame)
            self._conclude()

    def _conclude(self) -> None:
        say("Went through every frame")
        if self.script_error:
            fail(self.script_error)
        if not self.finished.issuperset(self.frames):
            sys.exit(1)  # the launcher quotes Blender's own last error

    def _lasting_state(self) -> str:
        if self.frames[0] < 0:
            return "negative frames have moved the scene's start"
        if self.checks.usage is None:
            return ""
        try:
            return next(scene_state.lasting_state(self.checks.usage, self.runs_scripts, self), "")
        except Exception as error:  # Blender's API changes with each release
            return f"it cannot be checked in this Blender ({type(error).__name__}: {error})"

    def _new_state(self) -> str:
        if self.checks.usage is None:
            return "the checks stopped early, so the files that it reads are not known"
        if self.has_raised:
            return "a Python script has raised an error"
        failed = scene_state.failed_drivers() - self.failed_drivers
        return f"{min(failed)} has failed" if failed else ""

    @staticmethod
    def _refusal(frames: list[int]) -> str:
        return "only Blender's command line can name negative frames" if frames[0] < 0 else ""

    def _render(self, frame: int) -> None:
        """As `-f` does. The operator obeys settings that `-f` ignores, and the frame may read."""
        scene = self.scene
        saved = scene.frame_start, scene.frame_end, scene.render.use_single_layer

        def restore(*_: object) -> None:
            scene.frame_start, scene.frame_end, scene.render.use_single_layer = saved

        # It also evaluates the current scene for the viewport, which can take as long as the frame.
        empty = bpy.data.scenes.get(EMPTY_SCENE) or bpy.data.scenes.new(EMPTY_SCENE)
        scene.frame_start, scene.frame_end, scene.render.use_single_layer = frame, frame, False
        bpy.app.handlers.render_init.append(restore)
        try:
            with bpy.context.temp_override(scene=empty, view_layer=empty.view_layers[0]):
                bpy.ops.render.render(animation=True, scene=scene.name)
        except RuntimeError as error:
            say(str(error).strip())
        finally:
            bpy.app.handlers.render_init.remove(restore)
            restore()

    def _check_scene(self, is_first: bool) -> None:
        reads, problems = self.checks.run(self.frames)
        # Loading reads some of them, such as the textures of modifiers.
        self.stay.watch((scene_paths.as_opened(it["path"]) for it in reads), are_read=is_first)
        failures = [("script-error", self.script_error)] if self.script_error else []
        for problem in problems:
            is_failure = problem["is_failure"] and problem["kind"] not in self.allowed
            (failures if is_failure else self.warnings).append(
                (problem["kind"], problem["message"])
            )
        if failures:
            say(*(f"Problem: [{kind}] {message}" for kind, message in failures))
            fail(self._summary(failures))
        say(f"Device: {self.device}", "Checked the scene")

    def _change_warnings(self) -> list[tuple[str, str]]:
        submitted = self.values.get("SceneFingerprint")
        found = scene_report.fingerprint(bpy.data.filepath) if submitted else submitted
        if found == submitted:
            return []
        saved = time.gmtime(os.path.getmtime(bpy.data.filepath))
        text = (
            "the scene changed after submission. These frames come from the file saved at "
            f"{time.strftime('%Y-%m-%d %H:%M:%S UTC', saved)} ({found}), "
            f"not from the one submitted ({submitted})."
        )
        return [("scene-changed", text)]

    @staticmethod
    def _summary(failures: list[tuple[str, str]]) -> str:
        parts = [message.rstrip(".") + "." for _, message in failures[:MAX_FAILURES_NAMED]]
        if len(failures) > MAX_FAILURES_NAMED:
            parts.append(f"The log lists {len(failures) - MAX_FAILURES_NAMED} more.")
        kinds = sorted({kind for kind, _ in failures})
        if "missing-camera" not in kinds:
            parts.append(f"To render all the same, set Allow={','.join(kinds)}.")
        return " ".join(parts)

    def _on_frame_started(self, scene: Any, *_: object) -> None:
        outputs = scene_outputs.expected_outputs(scene, scene.frame_current)
        self.marks_before = {path: image_files.mark_of(path) for path, _ in outputs}

    def _on_frame_written(self, scene: Any, *_: object) -> None:
        frame = scene.frame_current
        pictures, paths, warnings = [], [], []
        failure = ""
        for path, writer in scene_outputs.expected_outputs(scene, frame):
            is_main = writer == scene_outputs.MAIN_OUTPUT
            fault = image_files.fault_of(path, self.marks_before.get(path))
            if not fault:
                paths.append(path)
                pictures += [path] if is_main else []
            elif is_main or "unwritable-output" not in self.allowed:
                failure = failure or f"{path}, from {writer}, {fault}."
            elif not any(writer in text for _, text in self.warnings):
                folder = os.path.dirname(path)
                warnings.append(("unwritable-output", f"{writer} left no good file in {folder}."))
        self.finished.add(frame)
        if self.script_error or failure:
            say(f"Frame {frame} failed: {self.script_error or failure}")
            return
        blank = next(filter(None, (blank_frames.describe(it, scene) for it in pictures)), "")
        if blank:
            warnings.append(("blank-frame", f"the picture is blank: {blank}."))
        self.written_count += 1
        say(
            f"sqi_frame: {frame}",
            *(f"sqi_warning: [{kind}] {text}" for kind, text in self.warnings + warnings),
            *(f"sqi_output: {os.path.abspath(path)}" for path in paths),
            f"sqi_preview: {os.path.abspath(pictures[0])}",
            f"Frame {frame} ({self.written_count} of {len(self.frames)})",
        )

    def _on_python_error(
        self, kind: type[BaseException], error: BaseException, trace: "TracebackType | None"
    ) -> None:
        sys.__excepthook__(kind, error, trace)
        self.has_raised = True
        message = f"a Python script in Blender raised {kind.__name__}: {error}"
        if "script-error" not in self.allowed:
            self.script_error = self.script_error or message
        elif not any(known == "script-error" for known, _ in self.warnings):
            self.warnings.append(("script-error", message))


if __name__ == "__main__":
    # Blender forgets this script's globals when it ends; later arguments import the task instead.
    sys.modules["sqi_task"] = Task(json.loads(sys.argv[-1]))  # type: ignore[assignment]
