"""What the checks of a Blender scene cost: for 5,000 textures, and beside a one-second frame.

Usage: python -m benchmarks.scene_checks [BLENDER]. Blender runs this file too, to take the times.
Exits with 1 if a target is missed.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

TEXTURE_COUNT = 5000
RUN_COUNT = 5
TARGET_TEXTURES_S = 1.0
TARGET_FRAME_S = 0.05  # 5% of a one-second frame
SCRIPTS = os.path.join(os.path.dirname(__file__), "..", "src/sqi/integrations/blender/inside")


def make_scene(bpy, path, texture_count):
    """Each texture has a file, a material and an object of its own."""
    scene, cube = bpy.context.scene, bpy.data.objects["Cube"]
    scene.render.engine, scene.render.filepath = "CYCLES", "//out/f_"
    scene.render.resolution_percentage = 25
    scene.cycles.samples, scene.cycles.use_denoising = 16, False
    first = bpy.data.images.new("first", 4, 4)
    first.filepath_raw, first.file_format = path + ".png", "PNG"
    first.save()
    tree = cube.active_material.node_tree
    node = tree.nodes.new("ShaderNodeTexImage")
    tree.links.new(node.outputs[0], tree.nodes["Principled BSDF"].inputs[0])
    for index in range(texture_count):
        copy = bpy.data.objects.new(str(index), cube.data.copy())
        material = copy.data.materials[0] = cube.active_material.copy()
        image = bpy.data.images.load(shutil.copy(path + ".png", f"{path}.{index}.png"))
        material.node_tree.nodes[node.name].image = image
        scene.collection.objects.link(copy)
    bpy.ops.wm.save_as_mainfile(filepath=path)


def time_checks(bpy, is_rendered):
    """As in a task: the scripts are compiled anew, and the frame's file is checked too."""
    scene = bpy.context.scene
    sys.dont_write_bytecode = True
    started, cpu_started = time.perf_counter(), time.thread_time()
    sys.path.insert(0, os.path.join(os.path.dirname(bpy.data.filepath), "scripts"))
    import blank_frames
    import image_files
    import scene_report

    report = scene_report.build_report(scene, [1], scripts_allowed=False)
    checks_s, render_s = time.perf_counter() - started, 0
    cpu_s = time.thread_time() - cpu_started
    assert not report["problems"], report["problems"]
    if is_rendered:
        scene.frame_end = 1
        started = time.perf_counter()
        bpy.ops.render.render(animation=True)
        render_s = time.perf_counter() - started
        cpu_started = time.thread_time()
        path = report["writes"][0]["path"]
        assert not image_files.fault_of(path, None)
        assert not blank_frames.describe(path, scene)
        checks_s += time.perf_counter() - started - render_s
        cpu_s += time.thread_time() - cpu_started
    print("\ntimes: " + json.dumps([checks_s, cpu_s, render_s, len(report["reads"])]), flush=True)


def measure(blender, folder, texture_count):
    """The medians of the checks' time, of their CPU time and of the render's time."""
    path = os.path.join(folder, f"{texture_count}.blend")
    start = [blender, "-b", "--factory-startup", "--python-exit-code", "1"]
    script = ["--python", __file__, "--"]
    subprocess.check_output([*start, *script, "make", path, str(texture_count)])
    runs = []
    for _ in range(RUN_COUNT):
        mode = "render" if texture_count == 1 else "check"
        output = subprocess.check_output([*start, path, *script, mode], text=True)
        runs.append(json.loads(output.partition("\ntimes: ")[2].splitlines()[0]))
    checks_s, cpu_s, render_s, read_count = map(statistics.median, zip(*runs, strict=True))
    assert read_count == texture_count
    return checks_s, cpu_s, render_s


def main(blender="blender"):
    with tempfile.TemporaryDirectory() as folder:
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(SCRIPTS, os.path.join(folder, "scripts"), ignore=ignored)
        frame_s, frame_cpu_s, render_s = measure(blender, folder, 1)
        textures_s, textures_cpu_s, _ = measure(blender, folder, TEXTURE_COUNT)
    for label, wall_s, cpu_s, target_s in [
        (f"A frame of {render_s:.2f} s", frame_s, frame_cpu_s, TARGET_FRAME_S),
        (f"{TEXTURE_COUNT:,} textures", textures_s, textures_cpu_s, TARGET_TEXTURES_S),
    ]:
        print(f"{label}: {wall_s:.3f} s ({cpu_s:.3f} s of CPU); the target is {target_s} s")
    sys.exit(frame_s > TARGET_FRAME_S or textures_s > TARGET_TEXTURES_S)


if __name__ == "__main__":
    if "bpy" not in sys.modules:
        main(*sys.argv[1:])
    elif sys.argv[-3] == "make":
        make_scene(sys.modules["bpy"], sys.argv[-2], int(sys.argv[-1]))
    else:
        time_checks(sys.modules["bpy"], sys.argv[-1] == "render")
