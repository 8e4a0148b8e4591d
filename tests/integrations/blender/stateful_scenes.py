"""Runs inside Blender, and saves scenes in which one frame could leave a trace in the next.

Arguments after `--`: a folder for them, and those of scene_kit.py and of the preset's scripts.
It prints why each scene cannot stay loaded.
"""

import json
import os
import sys

import bpy

sys.dont_write_bytecode = True
sys.path[:0] = sys.argv[-2:]
import scene_kit as kit  # noqa: E402
import scene_state  # noqa: E402
import scene_usage  # noqa: E402

SCENES = []


def saved(function):
    SCENES.append(function)
    return function


def key(owner, name, **values):
    for frame, value in values.items():
        setattr(owner, name, value)
        owner.keyframe_insert(name, frame=int(frame[1:]))


def small_box(name, x, y):
    made = kit.box(kit.scene().collection, name, kit.material())
    made.location, made.scale = (x, y, 1.5), (0.5, 0.5, 0.5)
    return made


def falling_body():
    bpy.context.view_layer.objects.active = small_box("Rock", 2, 0)
    bpy.ops.rigidbody.object_add()
    kit.scene().rigidbody_world.point_cache.frame_end = 8


def numbered_pictures():
    for number in range(1, 9):
        picture = bpy.data.images.new("scratch", 4, 4)
        picture.generated_color = (number / 8, 1 - number / 8, 0.2, 1)
        picture.filepath_raw, picture.file_format = kit.full(f"s.{number:04}.png"), "PNG"
        picture.save()


@saved
def everything_that_stays(scene):
    scene.render.use_motion_blur = scene.render.use_persistent_data = True
    scene.cycles.use_animated_seed = True
    key(kit.cube(), "rotation_euler", f1=(0, 0, 0), f8=(0, 0, 2))
    kit.drive("last / 40 - 0.2").variables.new().name = "last"
    target = kit.cube().animation_data.drivers[0].driver.variables[0].targets[0]
    target.id_type, target.id, target.data_path = "SCENE", scene, "frame_end"
    numbered_pictures()
    user = kit.texture(picture=bpy.data.images.load("//s.0001.png"))
    user.image.source, user.image_user.frame_duration = "SEQUENCE", 8
    user.image_user.frame_offset = 0
    key(small_box("Late", -2, -2), "hide_render", f1=True, f5=False)
    small_box("Jelly", -2, 2).modifiers.new("Jelly", "SOFT_BODY").point_cache.frame_end = 8
    small_box("Fur", 0, -2).modifiers.new("Fur", "PARTICLE_SYSTEM")
    fur = bpy.data.objects["Fur"].particle_systems[0].settings
    fur.type, fur.count, fur.hair_length = "HAIR", 50, 1
    small_box("Flag", 0, 2).modifiers.new("Cloth", "CLOTH").point_cache.frame_end = 8
    falling_body()
    bpy.ops.ptcache.bake_all(bake=True)
    other = bpy.data.objects.new("Other", scene.camera.data)
    other.matrix_world = scene.camera.matrix_world.copy()
    other.location.z += 1
    scene.collection.objects.link(other)
    scene.timeline_markers.new("first", frame=1).camera = scene.camera
    scene.timeline_markers.new("cut", frame=4).camera = other
    tree, result = kit.compositor()
    scene.view_layers.new("Second")
    scene.render.use_single_layer = True  # for the interface only
    source = kit.add(tree, "CompositorNodeRLayers", layer="Second").outputs[0]
    tree.links.new(source, kit.add(tree, "CompositorNodeFlip", result).inputs[0])


@saved
def sequencer(scene):
    key(kit.cube(), "rotation_euler", f1=(0, 0, 0), f8=(0, 0, 2))
    numbered_pictures()
    shown = scene.copy()
    kit.strips().new_scene("shot", shown, 1, 1)
    strip = kit.strips().new_image("titles", "//s.0001.png", 2, 3)
    for number in range(2, 6):
        strip.elements.append(f"s.{number:04}.png")
    strip.blend_type = "ALPHA_OVER"


@saved
def baked_zone(scene):
    if kit.VERSION >= (4, 3):
        modifier = kit.simulation_zone()
        tree, scene.frame_end = modifier.node_group, 8
        first, last = (tree.nodes[f"Simulation {it}"] for it in ("Input", "Output"))
        move = kit.add(tree, "GeometryNodeTransform", last.inputs["Geometry"])
        move.inputs["Translation"].default_value.z = 0.2
        tree.links.new(first.outputs["Geometry"], move.inputs[0])
        modifier.bake_target = "PACKED"
        bpy.ops.object.simulation_nodes_cache_bake(selected=True)


@saved
def files(scene):
    """A texture with a file for each frame, a linked object, and a reason to warn."""
    numbered_pictures()
    scene.collection.objects.link(kit.library(kit.box(look=kit.material()), "lib.blend"))
    key(kit.cube(), "scale", f1=(2, 2, 2), f8=(2.5, 2.5, 2.5))
    node = kit.texture(picture=bpy.data.images.load("//s.0001.png"))
    node.image.source, node.image_user.frame_duration = "SEQUENCE", 8
    node.image_user.frame_offset = 0
    scene.cycles.device = "GPU"


@saved
def cloth(scene):
    kit.cloth().frame_end = 8


@saved
def hidden_cloth(scene):
    kit.cloth()
    kit.cube().hide_render = True


@saved
def particles(scene):
    kit.particles()


@saved
def baked_particles(scene):
    kit.particles()
    bpy.ops.ptcache.bake_all(bake=True)


@saved
def rigid_body(scene):
    falling_body()


@saved
def zone(scene):
    kit.simulation_zone() if kit.VERSION >= (4, 0) else kit.cloth()


@saved
def freestyle(scene):
    scene.render.use_freestyle = True


@saved
def counting_handler(scene):
    kit.script(
        "def count(*_):\n    bpy.data.objects['Cube'].location.z += 0.5\n"
        "bpy.app.handlers.render_pre.append(count)"
    )


@saved
def counting_driver(scene):
    kit.script("import itertools\nbpy.app.driver_namespace['n'] = itertools.count().__next__")
    kit.drive("n() / 4")


@saved
def self_driven(scene):
    driver = kit.drive("before + 1", scene, "cycles.seed", -1)
    variable = driver.variables.new()
    variable.name, target = "before", variable.targets[0]
    target.id_type, target.id, target.data_path = "SCENE", scene, "cycles.seed"


@saved
def rig_panel(scene):
    kit.script("class P(bpy.types.Panel):\n    bl_label = 'Rig'")
    kit.drive("sin(frame)")


@saved
def add_ons_handler(scene):
    """Last, since the handler stays."""
    bpy.app.handlers.frame_change_post.append(print)


def main(root):
    reasons = {}
    for build in SCENES:
        path = os.path.join(root, build.__name__, "scene.blend")
        os.mkdir(os.path.dirname(path))
        bpy.ops.wm.read_homefile(use_factory_startup=True)
        scene = bpy.context.scene
        scene.render.engine, scene.render.filepath = "CYCLES", "//out/f_#"
        scene.cycles.samples, scene.cycles.use_denoising = 2, False
        scene.render.resolution_x = scene.render.resolution_y = 48
        scene.frame_end = 8
        bpy.ops.wm.save_as_mainfile(filepath=path)
        build(scene)
        bpy.ops.wm.save_as_mainfile(filepath=path)
        usage = scene_usage.Usage(scene, [1])
        reasons[build.__name__] = next(scene_state.lasting_state(usage, True, main), "")
    print("\nreasons: " + json.dumps(reasons))


if __name__ == "__main__":
    main(sys.argv[-3])
