"""The panel's fields. They are the window manager's, so setting one does not change the file."""

import os
from typing import Any

import bpy  # type: ignore[import-not-found]

from . import session
from .request import Request, Shot

# From 4.5 on, Blender shows // as an error in a field that does not ask for it.
_PATH_OPTIONS = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


class Options(bpy.types.PropertyGroup):  # type: ignore[misc]
    # Blender declares properties as annotations, and a type checker would read them as types.
    __annotations__ = {
        "frames": bpy.props.StringProperty(
            name="Frames", description="Such as 1-24,50. Empty for the scene's range"
        ),
        "priority": bpy.props.IntProperty(
            name="Priority", description="Higher goes first", default=50, min=1, soft_max=100
        ),
        "scout": bpy.props.IntProperty(
            name="Scout Frames",
            description="Render this many frames first, and the rest once you approve them",
            min=0,
            soft_max=10,
        ),
        "movie": bpy.props.StringProperty(
            name="Movie",
            description="Also encode the frames as this file, such as //shot.mp4",
            subtype="FILE_PATH",
            options=_PATH_OPTIONS,
        ),
        "sends_files": bpy.props.BoolProperty(
            name="Send Files",
            description="Upload the scene with all that it reads, and fetch the frames. "
            "Turn it off if the workers share your storage",
            default=True,
        ),
        "runs_scripts": bpy.props.BoolProperty(
            name="Run Its Scripts",
            description="Run the file's scripts and Python drivers on the workers",
        ),
        "ignores_problems": bpy.props.BoolProperty(
            name="Render Anyway", description="Treat the problems shown as warnings"
        ),
    }


def options_of(context: Any) -> Any:
    return context.window_manager.sqi_farm


def shot_of(context: Any) -> Shot:
    options, path = options_of(context), bpy.data.filepath
    movie = options.movie.strip()
    return Shot(
        path,
        session.revision,
        scene=context.scene.name if len(bpy.data.scenes) > 1 else "",
        frames=options.frames.strip(),
        movie=movie and os.path.join(os.path.dirname(path), bpy.path.abspath(movie)),
        runs_scripts=options.runs_scripts,
    )


def request_of(context: Any) -> Request:
    options, shot = options_of(context), shot_of(context)
    ignored = session.check.failing_kinds(shot) if options.ignores_problems else ()
    allowed = tuple(it for it in ignored if it != "missing-camera")  # every task would fail
    return Request(shot, options.priority, options.scout, options.sends_files, allowed)
