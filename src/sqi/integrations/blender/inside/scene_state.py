"""What would make a frame depend on the frames that the same Blender rendered before it."""

from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from collections.abc import Iterator

    from sqi.integrations.blender.inside import (
        compositor,
        scene_scripts,
        scene_simulations,
        scene_usage,
    )
else:
    import compositor
    import scene_scripts
    import scene_simulations
    import scene_usage

RENDER_HANDLERS = ("frame_change_", "render_", "depsgraph_update_", "composite_")
OWN_ENGINES = ("CYCLES", "BLENDER_")


def lasting_state(usage: "scene_usage.Usage", runs_scripts: bool, task: object) -> "Iterator[str]":
    """Each reason to render every task in a new process. The handlers of `task` do not count.

    All of the file is searched, since what is not drawn may still move what is.
    """
    if bpy.app.version < (3, 2):
        yield "that needs Blender 3.2 or later"
    # At other frames, a strip may show any scene.
    for scene in bpy.data.scenes if compositor.is_sequenced(usage.scene) else usage.rendered_scenes:
        if not scene.render.engine.startswith(OWN_ENGINES):
            yield f"the engine {scene.render.engine} may remember earlier frames"
        if scene.render.use_freestyle:
            yield "Freestyle's random numbers go on from frame to frame"
    for name in scene_simulations.stepped_simulations(usage):
        yield f"the simulation of {name} goes on from the frame before"
    for name in dir(bpy.app.handlers):
        for handler in getattr(bpy.app.handlers, name) if name.startswith(RENDER_HANDLERS) else ():
            if getattr(handler, "__self__", None) is not task:
                module = getattr(handler, "__module__", "a script")
                yield f"the {name} handler of {module} may remember earlier frames"
    for scene in bpy.data.scenes:
        # Blender applies these to the scene itself, and those of other data to a copy.
        driven = {curve.data_path for curve in _drivers(scene)}
        for curve in _drivers(scene):
            targets = [it for variable in curve.driver.variables for it in variable.targets]
            if any(it.id in (scene, None) and it.data_path in driven for it in targets):
                yield f"{_name(curve)} reads a value that the frame before has left"
    if runs_scripts:
        yield from _scripts()


def failed_drivers() -> "set[str]":
    """One that fails at a frame, as by a division by zero, stays off for the later ones."""
    curves = (curve for scene in bpy.data.scenes for curve in _drivers(scene))
    return {_name(curve) for curve in curves if not curve.driver.is_valid}


def free_render_data() -> None:
    """With Persistent Data, Cycles would patch the last frame's data instead of building it."""
    for scene in bpy.data.scenes:
        if scene.render.use_persistent_data:
            scene.render.use_persistent_data = False
            scene.render.use_persistent_data = True


def _scripts() -> "Iterator[str]":
    for text in bpy.data.texts:
        effect = scene_scripts.effect_of(text.as_string()) if text.use_module else ""
        if effect:
            yield f"the script '{text.name}' {effect}"
    kinds = [it.identifier for it in bpy.data.bl_rna.properties if it.type == "COLLECTION"]
    for block in (block for kind in kinds for block in getattr(bpy.data, kind)):
        is_scene_5 = hasattr(block, "compositing_node_group")
        tree = None if is_scene_5 else getattr(block, "node_tree", None)
        for curve in [*_drivers(block), *_drivers(tree)]:
            if curve.driver.type == "SCRIPTED" and not curve.driver.is_simple_expression:
                yield f"{_name(curve)} runs Python, which may remember earlier frames"


def _drivers(block: Any) -> "list[Any]":
    animation = getattr(block, "animation_data", None)
    return [curve for curve in animation.drivers if not curve.mute] if animation else []


def _name(curve: Any) -> str:
    return f"the driver of {curve.data_path} on {scene_usage.label(curve.id_data)}"
