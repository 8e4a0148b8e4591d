"""Runs inside Blender: builds each scene of `scene_cases.py`, checks it, and writes results.json.

Arguments after --: SCRIPTS_FOLDER WORK_FOLDER check|render [CASE...]. With `render`, a scene is
also rendered before and after its files go, so that Blender itself says whether they matter.
"""

import json
import os
import shutil
import sys
import traceback

import bpy

scripts, work, mode, *chosen = sys.argv[sys.argv.index("--") + 1 :]
sys.dont_write_bytecode = True
sys.path[:0] = [scripts, os.path.dirname(__file__)]

import scene_cases  # noqa: E402, F401
import scene_kit  # noqa: E402
import scene_report  # noqa: E402


def open_file(path):
    bpy.ops.wm.open_mainfile(filepath=path, load_ui=False, use_scripts=False)
    return bpy.context.scene


def save_default_cube(path):
    scene = bpy.context.scene
    scene.render.engine, scene.render.filepath = "CYCLES", "//out/f"
    scene.render.resolution_x = scene.render.resolution_y = 16
    scene.cycles.samples, scene.cycles.use_denoising = 1, False
    bpy.ops.wm.save_as_mainfile(filepath=path, compress=False)


def pixels(scene, frame):
    scene.frame_current = frame
    bpy.ops.render.render(write_still=True)
    return list(bpy.data.images.load(bpy.path.abspath("//out/f.png")).pixels)


def judge(folder, build, frames, expected):
    path = os.path.join(folder, "scene.blend")
    os.makedirs(os.path.join(folder, "gone"))
    open_file(shutil.copy(os.path.join(work, "cube.blend"), path))
    after_saving = build()
    lost = [os.path.join(folder, "gone"), *bpy.context.scene.get("lose", [])]
    bpy.ops.wm.save_mainfile(compress=False)
    if callable(after_saving):
        after_saving()
    is_rendered = mode == "render" and (expected["shows"] or expected["kind"] is None)
    before = pixels(open_file(path), frames[-1]) if is_rendered else None
    for each in lost:
        (shutil.rmtree if os.path.isdir(each) else os.remove)(each)
    scene = open_file(path)
    report = scene_report.build_report(scene, frames, scripts_allowed=False)
    changed = pixels(scene, frames[-1]) != before if is_rendered else None
    return {"problems": report["problems"], "picture_changed": changed}


results = {}
save_default_cube(os.path.join(work, "cube.blend"))
for name, (build, frames, expected) in scene_kit.CASES.items():
    if name in chosen or not chosen:
        try:
            results[name] = expected | judge(os.path.join(work, name), build, frames, expected)
        except Exception:
            results[name] = expected | {"error": traceback.format_exc()}
with open(os.path.join(work, "results.json"), "w") as file:
    json.dump(results, file)
