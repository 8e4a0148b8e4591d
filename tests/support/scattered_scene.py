"""Runs inside Blender: a row of glowing squares, whose pictures lie all over an artist's disk.

Arguments after --: FOLDER, which has the pictures of `scattered.py`. Further ones, such as
/stock=S:, have it rewrite the files' paths as Blender on Windows has them, by the first that fits.
"""

import os
import sys

import bpy

sys.dont_write_bytecode = True
sys.path.insert(0, os.path.dirname(__file__))

import scene_kit as kit  # noqa: E402

root, *places = sys.argv[sys.argv.index("--") + 1 :]
SHOT, SET, PROP = (f"{root}/{it}.blend" for it in ("film/shots/shot", "sets/set", "props/prop"))


def begin(path):
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.wm.save_as_mainfile(filepath=path)


def save():
    bpy.ops.wm.save_mainfile()


def square(place, path, source="FILE", into=None, tile=0):
    if source == "TILED":
        first = bpy.path.abspath(path.replace("<UDIM>", "1001"))
        bpy.ops.image.open(filepath=first, use_udim_detecting=True, relative_path=False)
        image = next(it for it in bpy.data.images if it.source == "TILED")
        image.colorspace_settings.name = "sRGB"
    else:
        image = bpy.data.images.new(str(place), 1, 1)
        image.source, image.filepath = source, path
    look = kit.material()
    end = look.node_tree.nodes["Material Output"].inputs[0]
    node = kit.add(look.node_tree, "ShaderNodeTexImage", end, image=image)
    node.image_user.frame_duration, node.image_user.frame_offset = 4, 0
    bpy.ops.mesh.primitive_plane_add(size=1, location=(place - 3.5, 0, 0))
    made = bpy.context.object
    made.data.materials.append(look)
    for corner in made.data.uv_layers[0].data:
        corner.uv.x += tile
    if into:
        into.objects.link(made)


def link(path, name, into, relative):
    with bpy.data.libraries.load(path, link=True, relative=relative) as (_, wanted):
        wanted.collections = [name]
    holder = bpy.data.objects.new(name, None)
    holder.instance_type, holder.instance_collection = "COLLECTION", wanted.collections[0]
    into.objects.link(holder)


def add_file_output(folder):
    tree, picture = kit.compositor()
    node = kit.add(tree, "CompositorNodeOutputFile")
    if hasattr(node, "file_output_items"):
        node.directory, node.file_name, node.format.media_type = folder, "", "IMAGE"
        node.file_output_items.new("RGBA", "Image")
    else:
        node.base_path = folder
    node.format.file_format = "PNG"
    tree.links.new(picture.links[0].from_socket, node.inputs[0])


def build():
    begin(PROP)
    square(0, f"{root}/stock/prop.png", into=kit.collection("Prop", kit.scene().collection))
    save()

    begin(SET)
    own = kit.collection("Set", kit.scene().collection)
    square(1, "//maps/set.png", into=own)
    link(PROP, "Prop", own, relative=True)
    save()

    begin(SHOT)
    scene = kit.scene()
    link(SET, "Set", scene.collection, relative=False)
    square(2, "//near.png")
    square(3, "//../mäps and more/up.png")
    square(4, f"{root}/gone/../stock/wood@2x.png")
    square(5, "//../plates/s.0001.png", "SEQUENCE")
    square(6, f"{root}/stock/skin.<UDIM>.png", "TILED")
    square(7, f"{root}/stock/skin.<UDIM>.png", "TILED", tile=1)
    bpy.ops.object.camera_add(location=(0, 0, 5))
    scene.camera = bpy.context.object
    scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", 8
    scene.render.engine, scene.render.filepath = "CYCLES", "//../renders/f_"
    scene.render.resolution_x, scene.render.resolution_y = 64, 8
    scene.render.dither_intensity, scene.view_settings.view_transform = 0, "Standard"
    scene.cycles.samples, scene.cycles.use_denoising, scene.frame_end = 1, False, 3
    add_file_output(f"{root}/passes/")
    save()


def respell(owner, name):
    path = getattr(owner, name).replace("/gone/..", "")
    start = "//" * path.startswith("//")
    for folder, _, on_windows in (it.partition("=") for it in places):
        path = path.replace(root + folder, on_windows)
    setattr(owner, name, start + path[len(start) :].replace("/", "\\"))


def move_to_windows():
    for path in (SHOT, SET, PROP):  # each while its libraries can still be found
        bpy.ops.wm.open_mainfile(filepath=path)
        for image in (it for it in bpy.data.images if not it.library):
            respell(image, "filepath_raw")
        for library in bpy.data.libraries:
            respell(library, "filepath")
        if path == SHOT:
            respell(kit.scene().render, "filepath")
            respell(kit.scene().node_tree.nodes["File Output"], "base_path")
        save()


move_to_windows() if places else build()
