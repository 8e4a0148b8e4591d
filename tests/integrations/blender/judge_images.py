"""Runs inside Blender: writes pictures in every format, and prints what the checks make of them.

Its last arguments are the folder of the scripts under test, and a folder to write in.
"""

import contextlib
import glob
import json
import os
import sys

import bpy

sys.dont_write_bytecode = True
sys.path.insert(0, sys.argv[-2])
# Blender as a module leaves out of its path the packages that it ships, such as OpenImageIO.
sys.path += glob.glob(f"{bpy.utils.resource_path('LOCAL')}/python/lib/python*/site-packages")
import blank_frames  # noqa: E402
import image_files  # noqa: E402
import overrides  # noqa: E402

FORMATS = ["PNG", "JPEG", "OPEN_EXR", "OPEN_EXR_MULTILAYER", "TIFF", "BMP", "DPX", "JPEG2000"]
FORMATS += ["TARGA", "TARGA_RAW", "IRIS", "HDR"]

scene, cube = bpy.context.scene, bpy.data.objects["Cube"]
render = scene.render
render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 1, False
render.resolution_x, render.resolution_y = 320, 240
verdicts = {}
for picture, size, is_transparent in [
    ("cube", 1, False),
    ("speck", 0.02, True),
    ("sky", 0, False),
    ("nothing", 0, True),
]:
    cube.scale, cube.hide_render, render.film_transparent = [size] * 3, not size, is_transparent
    bpy.ops.render.render()
    for name in FORMATS:
        overrides.apply(scene, {"Format": name})
        path = os.path.join(sys.argv[-1], f"{picture}_{name}{render.file_extension}")
        bpy.data.images["Render Result"].save_render(path)
        verdict = verdicts.setdefault(name, {})
        verdict[picture] = image_files.fault_of(path, None) or blank_frames.describe(path, scene)
        if picture == "cube":
            verdict["stale"] = image_files.fault_of(path, image_files.mark_of(path))
            verdict["cut"] = []
            for kept in (0.9, 0.5, 0.002):
                os.truncate(path, int(os.path.getsize(path) * kept) + 1)
                verdict["cut"].append(image_files.fault_of(path, None))
with contextlib.suppress(ImportError):  # Debian's Blender lacks it
    import OpenImageIO

    path = os.path.join(sys.argv[-1], "tiled.exr")
    tiled = OpenImageIO.ImageBuf(OpenImageIO.ImageSpec(100, 70, 3, "half"))
    tiled.set_write_tiles(16, 16)
    tiled.write(path)
    assert image_files.fault_of(path, None) == ""
    os.truncate(path, os.path.getsize(path) - 1)
    assert image_files.fault_of(path, None) == "is cut short"
print(f"\nverdicts: {json.dumps(verdicts)}", flush=True)
