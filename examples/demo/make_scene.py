"""Builds the demo's scene: a wave running round a ring of balls. It loops after 24 frames.

Usage: blender -b --factory-startup --python make_scene.py -- SCENE.blend
"""

import colorsys
import math
import sys

import bpy

FRAME_COUNT = 24
BALL_COUNT = 12
BALL_RADIUS = 0.42
RING_RADIUS = 2.3


def node_of(owner, node_type):
    # Blender 5 always uses nodes. Node names follow the user's language, so types are safer.
    if bpy.app.version < (5, 0):
        owner.use_nodes = True
    return next(node for node in owner.node_tree.nodes if node.type == node_type)


def paint(thing, colour, roughness, metallic=0.0):
    material = bpy.data.materials.new(thing.name)
    inputs = node_of(material, "BSDF_PRINCIPLED").inputs
    inputs["Base Color"].default_value = (*colour, 1)
    inputs["Roughness"].default_value = roughness
    inputs["Metallic"].default_value = metallic
    thing.data.materials.append(material)


def add_ball(radius):
    bpy.ops.mesh.primitive_uv_sphere_add(radius=radius, location=(0, 0, radius))
    ball = bpy.context.object
    for polygon in ball.data.polygons:
        polygon.use_smooth = True
    return ball


def add_ring():
    for index in range(BALL_COUNT):
        turn = index / BALL_COUNT
        ball = add_ball(BALL_RADIUS)
        paint(ball, colorsys.hsv_to_rgb(turn, 0.92, 0.85), roughness=0.3)
        for frame in range(1, FRAME_COUNT + 1):
            lift = max(0, math.sin(math.tau * (frame / FRAME_COUNT - turn))) ** 2
            ball.location = (
                RING_RADIUS * math.cos(math.tau * turn),
                RING_RADIUS * math.sin(math.tau * turn),
                BALL_RADIUS + 1.3 * lift,
            )
            ball.keyframe_insert("location", frame=frame)


def add_stage(scene):
    bpy.ops.mesh.primitive_plane_add(size=200)
    paint(bpy.context.object, (0.22, 0.27, 0.36), roughness=1)
    paint(add_ball(1.0), (0.9, 0.9, 0.9), roughness=0.05, metallic=1)

    scene.world = bpy.data.worlds.new("Sky")
    node_of(scene.world, "BACKGROUND").inputs["Color"].default_value = (0.42, 0.5, 0.65, 1)
    scene.world.cycles.sampling_method = "NONE"  # an even sky needs no map, and is less noisy so
    bpy.ops.object.light_add(type="SUN", rotation=(0.6, -0.5, 0))
    sun = bpy.context.object.data
    sun.energy, sun.angle, sun.color = 2.0, 0.2, (1, 0.87, 0.7)

    bpy.ops.object.camera_add(location=(0, -9.5, 5.6), rotation=(math.radians(62.5), 0, 0))
    scene.camera = bpy.context.object


def set_up_rendering(scene):
    scene.frame_start, scene.frame_end = 1, FRAME_COUNT
    scene.view_settings.view_transform = "Standard"
    render = scene.render
    render.resolution_x, render.resolution_y, render.resolution_percentage = 320, 180, 100
    render.image_settings.file_format = "PNG"
    render.filepath = "//frames/frame_####"
    render.use_persistent_data = True
    # Cycles on the CPU needs no display or GPU. Some builds come without a denoiser.
    render.engine = "CYCLES"
    scene.cycles.samples = 16
    scene.cycles.max_bounces = 3
    scene.cycles.use_denoising = False
    scene.cycles.caustics_reflective = False


bpy.ops.wm.read_factory_settings(use_empty=True)
add_stage(bpy.context.scene)
add_ring()
set_up_rendering(bpy.context.scene)
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])
