"""Adds the add-on's parts to Blender, and takes them out."""

from typing import Any

import bpy  # type: ignore[import-not-found]

from . import operators, session
from .options import Options
from .panel import Panel

_CLASSES = (Options, operators.Render, operators.Check, operators.ActOnJob, Panel)
# A handler of frames or of the depsgraph would keep a worker's Blender from staying loaded.
_HANDLERS = (bpy.app.handlers.load_post, bpy.app.handlers.save_post)


def _on_other_file(*_: Any) -> None:
    session.note_other_file()


def register() -> None:
    for each in _CLASSES:
        bpy.utils.register_class(each)
    bpy.types.WindowManager.sqi_farm = bpy.props.PointerProperty(type=Options)
    for handlers in _HANDLERS:
        handlers.append(bpy.app.handlers.persistent(_on_other_file))


def unregister() -> None:
    session.close()
    for handlers in _HANDLERS:
        if _on_other_file in handlers:
            handlers.remove(_on_other_file)
    del bpy.types.WindowManager.sqi_farm
    for each in reversed(_CLASSES):
        bpy.utils.unregister_class(each)
