"""Runs inside Blender, and saves each scene below in the folder given, under its function's name.

Each is the default cube with one change, and writes to //out/f_####.
"""

import os
import sys

import bpy

IS_5 = bpy.app.version >= (5, 0)
SCENES = []


def saved(function):
    SCENES.append(function)
    return function


def compositor(scene):
    """A tree that passes the first view layer on, and its Render Layers node."""
    if IS_5:
        tree = scene.compositing_node_group = bpy.data.node_groups.new("C", "CompositorNodeTree")
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        result = tree.nodes.new("NodeGroupOutput")
    else:
        scene.use_nodes = True
        tree = scene.node_tree
        tree.nodes.clear()
        result = tree.nodes.new("CompositorNodeComposite")
    layers = tree.nodes.new("CompositorNodeRLayers")
    tree.links.new(layers.outputs[0], result.inputs[0])
    return tree, layers


def set_format(settings, name):
    if IS_5:
        kinds = {"OPEN_EXR_MULTILAYER": "MULTI_LAYER_IMAGE", "FFMPEG": "VIDEO"}
        settings.media_type = kinds.get(name, "IMAGE")
    settings.file_format = name


def file_output(tree, source, folder, name="pass_", file_format="PNG"):
    node = tree.nodes.new("CompositorNodeOutputFile")
    node.name = f"Passes {name}"
    set_format(node.format, file_format)
    is_layered = file_format == "OPEN_EXR_MULTILAYER"
    if IS_5:
        node.directory, node.file_name = folder, name
        node.file_output_items.new("RGBA", "Image" if is_layered else "")
    elif is_layered:
        node.base_path = folder + name
    else:
        node.base_path, node.file_slots[0].path = folder, name
    if source:
        tree.links.new(source.outputs[0], node.inputs[0])
    return node


def script(code):
    text = bpy.data.texts.new("rig.py")
    text.write(f"import bpy, os\n{code}")
    text.use_module = True


def handler(event, body):
    script(
        f"@bpy.app.handlers.persistent\ndef act(scene, *_):\n    {body}\n"
        f"bpy.app.handlers.{event}.append(act)"
    )


def texture(path, material):
    image = bpy.data.images.new("wood", 4, 4)
    image.source, image.filepath = "FILE", path
    node = material.node_tree.nodes.new("ShaderNodeTexImage")
    node.image = image
    shader = material.node_tree.nodes["Principled BSDF"]
    material.node_tree.links.new(node.outputs[0], shader.inputs[0])


@saved
def plain(scene):
    pass


@saved
def lost_texture(scene):
    texture("//wood.png", bpy.data.materials["Material"])


@saved
def windows_paths(scene):
    texture("Z:\\proj\\wood.png", bpy.data.materials["Material"])
    file_output(*compositor(scene), "Z:\\proj\\passes\\")


@saved
def lost_library(scene):
    path = os.path.abspath("props.blend")
    chair = bpy.data.objects.new("Chair", bpy.data.meshes["Cube"].copy())
    bpy.data.libraries.write(path, {chair})
    bpy.data.objects.remove(chair)
    with bpy.data.libraries.load(path, link=True) as (_, linked):
        linked.objects = ["Chair"]
    scene.collection.objects.link(linked.objects[0])
    return lambda: os.remove(path)


@saved
def pass_to_windows(scene):
    file_output(*compositor(scene), "Q:\\show\\passes\\")


@saved
def pass_to_a_file(scene):
    file_output(*compositor(scene), "//scene.blend/passes/")


@saved
def passes_and_views(scene):
    scene.render.use_multiview, scene.render.filepath = True, "//out/f.####"
    tree, layers = compositor(scene)
    file_output(tree, layers, "//passes/", "beauty.##")
    file_output(tree, layers, "//passes/", "all.", "OPEN_EXR_MULTILAYER")
    file_output(tree, layers, "//passes/", "{blend_name}_", "OPEN_EXR")


@saved
def one_view(scene):
    scene.render.use_multiview, scene.render.views["right"].use = True, False
    tree, layers = compositor(scene)
    for name in ("TARGA", "HDR", "CINEON", "IRIS", "JPEG2000", "WEBP"):
        file_output(tree, layers, "//passes/", f"{name}_", name)


@saved
def muted_strip(scene):
    file_output(*compositor(scene), "//passes/")
    editor = scene.sequence_editor_create()
    strips = editor.strips if hasattr(editor, "strips") else editor.sequences
    strips.new_image("reference", "//gone.png", 1, 1).mute = True


@saved
def no_active_camera(scene):
    scene.camera = None


@saved
def dead_references(scene):
    unused = bpy.data.materials["Material"].copy()
    unused.use_fake_user = True
    texture("//wood.png", unused)
    tree, layers = compositor(scene)
    file_output(tree, layers, "Q:\\muted\\", "a").mute = True
    file_output(tree, None, "Q:\\unlinked\\", "b")
    script("class P(bpy.types.Panel):\n    bl_label = 'Rig'\n    def draw(self, context): pass")


@saved
def spoilt_outputs(scene):
    """Frame 2's pass is deleted, and frame 3's is cut short."""
    file_output(*compositor(scene), "//passes/")
    handler(
        "render_write",
        "f = scene.frame_current; p = bpy.path.abspath('//passes/pass_%04d.png' % f); "
        "f == 2 and os.remove(p); f == 3 and os.truncate(p, 200)",
    )


@saved
def lost_engine(scene):
    class Engine(bpy.types.RenderEngine):
        bl_idname, bl_label = "LUXCORE", "LuxCore"

    bpy.utils.register_class(Engine)
    scene.render.engine = "LUXCORE"
    return lambda: bpy.utils.unregister_class(Engine)


@saved
def cloth(scene):
    bpy.data.objects["Cube"].modifiers.new("Cloth", "CLOTH")


@saved
def on_gpu(scene):
    scene.cycles.device = "GPU"


@saved
def two_layers(scene):
    scene.view_layers.new("Second")
    file_output(*compositor(scene), "//passes/")


@saved
def python_driver(scene):
    curve = bpy.data.objects["Cube"].driver_add("location", 2)
    curve.driver.expression = "__import__('math').sqrt(1)"


@saved
def failing_handler(scene):
    handler("load_post", "raise RuntimeError('no rig')")


@saved
def crashing(scene):
    handler("render_pre", "scene.frame_current == 1003 and os.kill(os.getpid(), 9)")


@saved
def camera_markers(scene):
    away = bpy.data.objects.new("Away", scene.camera.data)
    away.location.z = -50
    scene.collection.objects.link(away)
    scene.timeline_markers.new("cut", frame=1).camera = scene.camera
    scene.timeline_markers.new("cut", frame=2).camera = away


@saved
def lost_view_transform(scene):
    scene.view_settings.view_transform = "Filmic Log"

    def rename():
        with open("scene.blend", "r+b") as file:
            data = file.read().replace(b"Filmic Log\0", b"Studio LUT\0")
            file.seek(0)
            file.write(data)

    return rename


@saved
def movie(scene):
    set_format(scene.render.image_settings, "FFMPEG")
    scene.render.filepath = "//out/shot.mp4"


def main(root):
    for change in SCENES:
        folder = os.path.join(root, change.__name__)
        os.mkdir(folder)
        os.chdir(folder)
        bpy.ops.wm.read_homefile(use_factory_startup=True)
        scene = bpy.context.scene
        scene.render.engine, scene.render.filepath = "CYCLES", "//out/f_####"
        scene.cycles.samples, scene.cycles.use_denoising = 1, False
        scene.render.resolution_x = scene.render.resolution_y = 32
        afterwards = change(scene)
        bpy.ops.wm.save_as_mainfile(
            filepath=os.path.abspath("scene.blend"), relative_remap=False, compress=False
        )
        if afterwards:
            afterwards()


if __name__ == "__main__":
    main(sys.argv[-1])
