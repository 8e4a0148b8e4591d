"""Whether this Blender can render the file as saved: its version, and the scene's engine."""

import sys
from typing import Any

import bpy  # type: ignore[import-not-found]

RENDER_DATA_BYTES = 16384  # more than the engine's offset in any version
ENGINE_NAME_BYTES = 32


def version_problems() -> "list[str]":
    if tuple(bpy.data.version[:2]) <= tuple(bpy.app.version[:2]):
        return []
    saved, running = "{}.{}".format(*bpy.data.version), "{}.{}".format(*bpy.app.version)
    return [
        f"{bpy.data.filepath} was saved by Blender {saved}, and Blender {running} may lose parts "
        f"of it. Render it with Blender {saved} or newer."
    ]


def engine_problems(scenes: "list[Any]") -> "list[str]":
    engines = [(scene, saved_engine(scene)) for scene in scenes]
    return [
        f"the scene '{scene.name}' renders with the engine {engine}, which this Blender lacks, so "
        f"it would use {scene.render.engine}. Install and enable the engine's add-on."
        for scene, engine in engines
        if engine != scene.render.engine and not engine.startswith("BLENDER_")
    ]


def saved_engine(scene: Any) -> str:
    """The engine that the file names. For one that is missing, Blender's API answers EEVEE."""
    shown: str = scene.render.engine
    if not shown.startswith("BLENDER_EEVEE"):
        return shown
    import ctypes

    # The name is still in the scene's memory, at the place where a new scene has EEVEE's.
    mark = b"BLENDER_EEVEE"
    with bpy.data.temp_data() as data:
        start = data.scenes.new("probe").render.as_pointer()
        for offset in range(RENDER_DATA_BYTES):
            if ctypes.string_at(start + offset, len(mark)) == mark:
                name = ctypes.string_at(scene.render.as_pointer() + offset, ENGINE_NAME_BYTES)
                return name.partition(b"\0")[0].decode("utf-8", "replace") or shown
    return shown


def addon_of(engine: str) -> str:
    """The module that supplies the engine, or the engine's own name where it is not enabled."""
    if engine == "CYCLES" or engine.startswith("BLENDER_"):
        return ""
    for kind in bpy.types.RenderEngine.__subclasses__():
        if getattr(kind, "bl_idname", "") == engine and kind.__module__ in sys.modules:
            parts = kind.__module__.split(".")
            return str(parts[2] if parts[0] == "bl_ext" else parts[0])
    return engine.lower()
