"""Whether this Blender can render the file as saved: its version, and the scene's engine."""

import glob
import os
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


def enable_engine(scene: Any) -> None:
    """Enable the installed add-on that supplies the scene's engine, for this process only.

    Nobody opens the preferences on a worker, and its tags say only what is installed.
    """
    engine = saved_engine(scene)
    if engine == scene.render.engine or engine.startswith("BLENDER_"):
        return
    import addon_utils  # type: ignore[import-not-found]

    for module in addon_utils.modules():
        if _mentions(module.__file__, engine):
            addon_utils.enable(module.__name__, default_set=True)
            if scene.render.engine == engine:
                return


def _mentions(main_file: str, engine: str) -> bool:
    """Whether the add-on's source has both a render engine and this id."""
    files = [main_file]
    if os.path.basename(main_file) == "__init__.py":
        folder = glob.escape(os.path.dirname(main_file))
        files = glob.glob(f"{folder}/*.py") + glob.glob(f"{folder}/*/*.py")
    for path in filter(lambda it: os.access(it, os.R_OK), files):
        with open(path, encoding="utf-8", errors="replace") as file:
            source = file.read()
        if "RenderEngine" in source and (f'"{engine}"' in source or f"'{engine}'" in source):
            return True
    return False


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
