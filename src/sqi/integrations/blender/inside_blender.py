"""Runs inside Blender, around its own rendering of the frames.

Left alone, Blender exits 0 after a wrong scene name, a Python error or a frame that it could not
render. Its arguments end with: -- SCENE SCENE_ALIAS VIEW_LAYER FRAME,FRAME...
"""

import sys
from types import TracebackType
from typing import Any, NoReturn

import bpy  # type: ignore[import-not-found]


def fail(message: str) -> NoReturn:
    print(f"\nopenjd_fail: {message}", flush=True)
    sys.exit(1)


def require_name(name: str, kind: str, collection: Any) -> None:
    if name not in collection:
        known = ", ".join(f"'{item.name}'" for item in collection)
        fail(f"{bpy.data.filepath} has no {kind} named '{name}'. Choose from {known}.")


def image_path(render: Any, frame: int) -> str:
    """The frame's file, or that of its first view if each has its own."""
    views = [view.name for view in render.views if view.use] if render.use_multiview else []
    is_split = views and render.image_settings.views_format == "INDIVIDUAL"
    return str(render.frame_path(frame=frame, view=views[0] if is_split else ""))


class Task:
    def __init__(self, scene_name: str, scene_alias: str, layer_name: str, frames: str) -> None:
        self.scene_name = scene_name
        self.layer_name = layer_name
        self.frames = [int(frame) for frame in frames.split(",")]
        self.written: set[int] = set()
        # Python leaves here the error of a script that ran while the file was loading.
        self.python_error = getattr(sys, "last_value", None)
        sys.excepthook = self._on_python_error
        if scene_name:
            require_name(scene_name, "scene", bpy.data.scenes)
        self.is_aliased = scene_alias != scene_name
        if self.is_aliased:
            bpy.data.scenes[scene_name].name = scene_alias

    def prepare(self) -> None:
        """Called once Blender has selected the scene."""
        self._fail_after_python_error()
        scene = bpy.context.scene
        if self.is_aliased:
            scene.name = self.scene_name
        if self.layer_name:
            require_name(self.layer_name, "view layer", scene.view_layers)
            scene.render.use_single_layer = False
            for layer in scene.view_layers:
                layer.use = layer.name == self.layer_name
        if scene.render.is_movie_format:
            fail(
                f"the scene '{scene.name}' writes a movie, which tasks cannot share. "
                "Choose an image format, such as PNG or OpenEXR, in its output properties."
            )
        # Otherwise a retry would keep what an interrupted attempt left behind.
        scene.render.use_overwrite = True
        scene.render.use_placeholder = False
        if bpy.app.autoexec_fail:
            print(
                "Warning: Auto Run Python Scripts is off in this worker's Blender preferences, so "
                f"Blender skipped: {bpy.app.autoexec_fail_message}"
            )
        bpy.app.handlers.render_write.append(self._on_frame_written)

    def verify(self) -> None:
        """Called once Blender has been through the frames."""
        self._fail_after_python_error()
        missing = [str(frame) for frame in self.frames if frame not in self.written]
        if missing:
            # Without a cause from here, the launcher quotes Blender's own last error.
            print(f"\nBlender did not write these frames: {', '.join(missing)}", flush=True)
            sys.exit(1)

    def _on_frame_written(self, scene: Any, *_: object) -> None:
        frame = scene.frame_current
        self.written.add(frame)
        print(f"\nFrame {frame} ({len(self.written)} of {len(self.frames)})", flush=True)
        print(f"sqi_preview: {image_path(scene.render, frame)}", flush=True)

    def _on_python_error(
        self, kind: type[BaseException], error: BaseException, trace: "TracebackType | None"
    ) -> None:
        self.python_error = error
        sys.__excepthook__(kind, error, trace)

    def _fail_after_python_error(self) -> None:
        error = self.python_error
        if error is not None:
            fail(f"a Python script in Blender raised {type(error).__name__}: {error}")


if __name__ == "__main__":
    # Blender forgets this script's globals when it ends; later arguments import the task instead.
    sys.modules["sqi_task"] = Task(*sys.argv[-4:])  # type: ignore[assignment]
