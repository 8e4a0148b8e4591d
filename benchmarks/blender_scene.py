"""Runs inside Blender, and saves a scene. Arguments after `--`: PATH SAMPLES light|serial"""

import sys

import bpy

path, samples, kind = sys.argv[-3:]
scene, cube = bpy.context.scene, bpy.data.objects["Cube"]
scene.render.engine = "CYCLES"
scene.render.resolution_x, scene.render.resolution_y = 320, 180
scene.cycles.samples = int(samples)
scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False
for frame in (1, 200):
    cube.rotation_euler.z = frame / 50
    cube.keyframe_insert("rotation_euler", frame=frame)
for key in cube.animation_data.action.fcurves[2].keyframe_points:
    key.interpolation = "LINEAR"

# A million faces that are never drawn make the load take about a second.
bpy.ops.mesh.primitive_grid_add(x_subdivisions=1000, y_subdivisions=1000)
bpy.context.object.hide_render = True

if kind == "serial":
    # Blender decimates on one core, and must do it again for each frame. The result varies from
    # run to run, so the ball is inside the cube, where it cannot spoil the comparison of pixels.
    bpy.ops.mesh.primitive_uv_sphere_add(segments=288, ring_count=144, radius=0.5)
    modifier = bpy.context.object.modifiers.new("Decimate", "DECIMATE")
    modifier.show_viewport = False
    for frame, ratio in ((1, 0.02), (200, 0.03)):
        modifier.ratio = ratio
        modifier.keyframe_insert("ratio", frame=frame)

bpy.ops.wm.save_as_mainfile(filepath=path)
