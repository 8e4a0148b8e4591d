"""Small scenes, made by the real Blender when a test needs them."""

import os
import subprocess

from PIL import Image

from tests.support.programs import require_program

SIZE = (64, 36)

# Blender's default cube, crossing the picture, so that every frame differs.
MOVING_CUBE = f"""
import bpy, sys
scene = bpy.context.scene
scene.render.engine = "CYCLES"
scene.cycles.samples = 2
scene.cycles.use_denoising = False
scene.render.resolution_x, scene.render.resolution_y = {SIZE}
scene.render.film_transparent = True
cube = bpy.data.objects["Cube"]
for frame in range(-5, 15):
    cube.location.y = (frame - 5) / 4
    cube.keyframe_insert("location", frame=frame)
"""


def make_scene(path, more_code="", home=None):
    code = f"{MOVING_CUBE}\n{more_code}\nbpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])"
    options = ["-b", "--factory-startup", "--python-exit-code", "1", "--python-expr", code]
    path.parent.mkdir(exist_ok=True)
    env = {**os.environ, "HOME": str(home)} if home else None
    subprocess.run([require_program("blender"), *options, "--", path], check=True, env=env)
    return path


def read_images(folder):
    """Every file in the folder, decoded, by name."""
    images = {}
    for path in sorted(folder.iterdir()):
        with Image.open(path) as image:
            images[path.name] = image.copy()
    return images


def are_all_different(images):
    return len({image.tobytes() for image in images.values()}) == len(images)
