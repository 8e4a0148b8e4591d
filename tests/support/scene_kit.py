"""Runs inside Blender: the parts from which `scene_cases.py` builds its scenes.

Files that a case puts in the folder gone/ are deleted before the scene is checked.
"""

import os
import shutil
import struct

import bpy

CASES = {}
VERSION = bpy.app.version


def faulty(*words, kind="missing-file", frames=(1,), shows=True, needs=True):
    """A scene with one problem, whose message has the words. It `shows` if the picture changes."""

    def register(build):
        if needs:
            expected = {"kind": kind, "words": words, "shows": shows and kind == "missing-file"}
            CASES[build.__name__] = (build, list(frames), expected)
        return build

    return register


def sound(frames=(1,), needs=True):
    return faulty(kind=None, frames=frames, needs=needs)


def scene():
    return bpy.context.scene


def cube():
    return bpy.data.objects["Cube"]


def full(path):
    path = bpy.path.abspath("//" + path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return path


def write(path, text):
    with open(full(path), "w") as file:
        file.write(text)
    return "//" + path


def picture(path):
    image = bpy.data.images.new("scratch", 4, 4)
    image.generated_color = (0.1, 0.9, 0.2, 1)
    image.filepath_raw, image.file_format = full(path), "PNG"
    image.save()
    bpy.data.images.remove(image)
    return "//" + path


def image(path="gone/a.png", source="FILE"):
    loaded = bpy.data.images.load(picture(path))
    loaded.source = source
    return loaded


def lose(path):
    """Have one more file or folder deleted with gone/."""
    scene()["lose"] = [*scene().get("lose", []), full(path)]


def add(tree, kind, into=None, output=0, **settings):
    node = tree.nodes.new(kind)
    for name, value in settings.items():
        setattr(node, name, value)
    if into is not None:
        tree.links.new(node.outputs[output], into)
    return node


def material(name="Wood"):
    made = bpy.data.materials.new(name)
    made.use_nodes = True
    return made


def color(of=None):
    tree = (of or cube().active_material).node_tree
    return tree, tree.nodes["Principled BSDF"].inputs["Base Color"]


def texture(of=None, picture=None):
    tree, socket = color(of)
    return add(tree, "ShaderNodeTexImage", socket, image=picture or image())


def textured(name="Wood"):
    made = material(name)
    texture(made)
    return made


def sequence(numbers, lost, **timing):
    for number in numbers:
        picture(f"kept/s.{number:04d}.png")
    lose(f"kept/s.{lost:04d}.png")
    node = texture(picture=image(f"kept/s.{numbers[0]:04d}.png", "SEQUENCE"))
    for name, value in {"frame_duration": len(numbers), "frame_offset": 0, **timing}.items():
        setattr(node.image_user, name, value)
    return node


def collection(name="Props", parent=None):
    made = bpy.data.collections.new(name)
    if parent:
        parent.children.link(made)
    return made


def box(into=None, name="Box", look=None):
    """A textured box that hides the cube."""
    made = bpy.data.objects.new(name, cube().data.copy())
    made.scale = (1.5, 1.5, 1.5)
    made.data.materials[0] = look or textured()
    if into:
        into.objects.link(made)
    return made


def group(kind, inputs=(), outputs=()):
    """A node group, with its input node and its output node."""
    tree = bpy.data.node_groups.new("Group", kind + "NodeTree")
    for side, sockets in (("INPUT", inputs), ("OUTPUT", outputs)):
        for index, socket in enumerate(sockets):
            if VERSION < (4, 0):
                getattr(tree, side.lower() + "s").new("NodeSocket" + socket, f"{socket}{index}")
            else:
                name, socket_type = f"{socket}{index}", "NodeSocket" + socket
                tree.interface.new_socket(name, in_out=side, socket_type=socket_type)
    return tree, add(tree, "NodeGroupInput"), add(tree, "NodeGroupOutput")


def geometry_nodes(*inputs):
    tree, start, end = group("Geometry", ["Geometry", *inputs], ["Geometry"])
    tree.links.new(start.outputs[0], end.inputs[0])
    modifier = cube().modifiers.new("Nodes", "NODES")
    modifier.node_group = tree
    return modifier, tree, start, end


def between(tree, start, end, kind):
    node = add(tree, kind, end.inputs[0])
    tree.links.new(start.outputs[0], node.inputs[0])
    return node


def compositor():
    """The tree, and the input that becomes the picture."""
    if VERSION >= (5, 0):
        tree, _, end = group("Compositor", outputs=["Color"])
        scene().compositing_node_group = tree
        add(tree, "CompositorNodeRLayers", end.inputs[0])
        return tree, end.inputs[0]
    scene().use_nodes = True
    return scene().node_tree, scene().node_tree.nodes["Composite"].inputs[0]


def strips():
    editor = scene().sequence_editor_create()
    return editor.strips if hasattr(editor, "strips") else editor.sequences


def displace(of=None):
    modifier = (of or cube()).modifiers.new("Bumps", "DISPLACE")
    modifier.texture = bpy.data.textures.new("Height", "IMAGE")
    modifier.texture.image = image()
    return modifier


def text(body="Hi"):
    fonts = ("/usr/share/fonts", os.path.dirname(bpy.utils.resource_path("LOCAL")))
    found = (os.path.join(at, it) for root in fonts for at, _, all in os.walk(root) for it in all)
    shutil.copy(next(it for it in found if it.endswith((".ttf", ".woff2"))), full("gone/f.ttf"))
    made = bpy.data.objects.new("Title", bpy.data.curves.new("Title", "FONT"))
    made.data.body, made.location.z, made.scale = body, 1.1, (3, 3, 3)
    scene().collection.objects.link(made)
    return made.data, bpy.data.fonts.load("//gone/f.ttf")


def volume(path, **settings):
    made = bpy.data.volumes.new("Smoke")
    made.filepath = path
    for name, value in settings.items():
        setattr(made, name, value)
    scene().collection.objects.link(bpy.data.objects.new("Smoke", made))


def mesh_cache():
    points = [2 * part for vertex in cube().data.vertices for part in vertex.co]
    with open(full("gone/m.mdd"), "wb") as file:
        file.write(struct.pack(">2i25f", 1, 8, 0, *points))
    modifier = cube().modifiers.new("Cache", "MESH_CACHE")
    modifier.filepath = "//gone/m.mdd"
    return modifier


def library(block, path="gone/lib.blend"):
    """Move the block to a library, and return it linked from there."""
    kinds = {"Object": "objects", "Collection": "collections", "Material": "materials"}
    kinds["Action"] = "actions"
    kind, name = kinds.get(type(block).__name__, "node_groups"), block.name
    block.use_fake_user = True
    bpy.ops.wm.save_as_mainfile(filepath=full(path), copy=True, relative_remap=True)
    getattr(bpy.data, kind).remove(block)
    with bpy.data.libraries.load(full(path), link=True, relative=True) as (_, wanted):
        setattr(wanted, kind, [name])
    return getattr(wanted, kind)[0]


def drive(expression, owner=None, path="location", index=2):
    driver = (owner or cube()).driver_add(path, index).driver
    driver.expression = expression
    return driver


def script(source):
    made = bpy.data.texts.new("setup.py")
    made.write("import bpy\n" + source)
    made.use_module = True
    return made


def cloth():
    cache = cube().modifiers.new("Cloth", "CLOTH").point_cache
    cache.frame_end = 4
    return cache


def bake(cache):
    with bpy.context.temp_override(point_cache=cache):
        bpy.ops.ptcache.bake(bake=True)


def particles(**settings):
    cube().modifiers.new("Sparks", "PARTICLE_SYSTEM")
    made = cube().particle_systems[0].settings
    for name, value in {"count": 5, "frame_end": 1, "particle_size": 1, **settings}.items():
        setattr(made, name, value)
    return made


def simulation_zone():
    modifier, tree, start, end = geometry_nodes()
    first, last = (add(tree, f"GeometryNodeSimulation{it}") for it in ("Input", "Output"))
    first.pair_with_output(last)
    tree.links.new(start.outputs[0], first.inputs["Geometry"])
    tree.links.new(first.outputs["Geometry"], last.inputs["Geometry"])
    tree.links.new(last.outputs["Geometry"], end.inputs[0])
    scene().frame_end = 3
    return modifier


def add_on_engine():
    class Engine(bpy.types.RenderEngine):
        bl_idname = bl_label = "LUXCORE"

    bpy.utils.register_class(Engine)
    scene().render.engine = "LUXCORE"
    return lambda: bpy.utils.unregister_class(Engine)
