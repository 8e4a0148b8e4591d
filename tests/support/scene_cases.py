"""Runs inside Blender: the default cube with one change each, faulty or sound.

A case may return a function, which is called once its file is saved.
"""

import os
import subprocess

import bpy
import scene_kit as kit
from scene_kit import VERSION, add, box, collection, cube, faulty, image, scene, sound, texture

HAS_ALEMBIC = bpy.app.build_options.alembic
HAS_FLUIDS = bool(bpy.app.binary_path)  # they crash the bpy module

# Images


@faulty("gone/a.png is missing", "'a.png' in the material 'Material' in the object 'Cube'")
def image_texture():
    texture()


@sound()
def image_that_is_there():
    texture(picture=image("kept/a.png"))


@sound()
def image_with_windows_separators():
    texture(picture=image("kept/a.png")).image.filepath = "//kept\\a.png"


@faulty("Z:", "path mapping rule", shows=False, needs=os.name != "nt")
def image_on_a_windows_drive():
    texture().image.filepath = "Z:\\proj\\a.png"


@faulty("a.png is empty", shows=False)
def image_of_no_bytes():
    texture(picture=image("kept/a.png"))
    kit.write("kept/a.png", "")


@faulty("a.png holds no image", shows=False)
def image_that_git_lfs_did_not_fetch():
    texture(picture=image("kept/a.png"))
    kit.write("kept/a.png", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")


@sound()
def packed_image():
    texture().image.pack()


@sound()
def generated_image():
    texture(picture=bpy.data.images.new("Grid", 4, 4)).image.filepath_raw = "//gone/a.png"


@sound()
def data_with_only_a_fake_user():
    kit.textured().use_fake_user = image("gone/b.png").use_fake_user = True


@sound()
def unconnected_node():
    add(kit.color()[0], "ShaderNodeTexImage", image=image())


@sound()
def muted_node():
    texture().mute = True


@sound()
def muted_link():
    texture().outputs[0].links[0].is_muted = True


@faulty("a.png")
def image_passed_through_a_muted_node():
    tree, socket = kit.color()
    gamma = add(tree, "ShaderNodeGamma", socket, mute=True)
    add(tree, "ShaderNodeTexImage", gamma.inputs[0], image=image())


def mix(factor, side):
    tree, socket = kit.color()
    node = add(tree, "ShaderNodeMixRGB", socket)
    node.inputs[0].default_value = factor
    add(tree, "ShaderNodeTexImage", node.inputs[side], image=image())
    return node.inputs[0]


@sound()
def side_of_a_mix_that_is_turned_off():
    mix(0, 2)


@faulty("a.png")
def side_of_a_mix_that_is_turned_on():
    mix(1, 2)


@faulty("a.png", frames=[5])
def side_of_a_mix_that_fades_in():
    factor = mix(1, 2)
    factor.keyframe_insert("default_value", frame=5)
    factor.default_value = 0
    factor.keyframe_insert("default_value", frame=1)


@sound()
def output_for_another_engine():
    tree = kit.color()[0]
    tree.nodes["Material Output"].target = "CYCLES"
    other = add(tree, "ShaderNodeOutputMaterial", target="EEVEE")
    add(tree, "ShaderNodeTexImage", other.inputs[0], image=image())


@sound(needs=VERSION < (5, 0))
def material_with_nodes_turned_off():
    texture()
    cube().active_material.use_nodes = False


def shader_group(output):
    inner, _, end = kit.group("Shader", ["Color"], ["Color", "Color"])
    add(inner, "ShaderNodeTexImage", end.inputs[0], image=image())
    tree, socket = kit.color()
    return add(tree, "ShaderNodeGroup", socket, output, node_tree=inner)


@faulty("a.png", "the material 'Material'")
def image_in_a_group():
    shader_group(0)


@sound()
def unused_output_and_input_of_a_group():
    node = shader_group(1)
    add(node.id_data, "ShaderNodeTexImage", node.inputs[0], image=image("gone/b.png"))


@faulty("a.png")
def group_that_one_of_two_materials_switches_on():
    inner, start, end = kit.group("Shader", ["Float"], ["Color"])
    node = add(inner, "ShaderNodeMixRGB", end.inputs[0])
    inner.links.new(start.outputs[0], node.inputs[0])
    add(inner, "ShaderNodeTexImage", node.inputs[2], image=image())
    other = box(collection("Later", scene().collection), look=kit.material())
    for factor, it in enumerate([cube(), other]):
        tree, socket = kit.color(it.active_material)
        add(tree, "ShaderNodeGroup", socket, node_tree=inner).inputs[0].default_value = factor


def aov(name):
    scene().view_layers[0].aovs.add().name = "dirt"
    tree = kit.color()[0]
    node = add(tree, "ShaderNodeOutputAOV", name=name)
    if hasattr(node, "aov_name"):
        node.aov_name = name
    add(tree, "ShaderNodeTexImage", node.inputs[0], image=image())


@faulty("a.png", shows=False)
def image_in_a_pass():
    aov("dirt")


@sound()
def image_in_a_pass_that_no_layer_has():
    aov("rust")


def tiles():
    kit.picture("kept/t.1002.png")
    tiled = texture(picture=image("kept/t.1001.png", "TILED")).image
    tiled.filepath = "//kept/t.<UDIM>.png"
    for corner in cube().data.uv_layers[0].data:
        corner.uv.x += 1


@faulty("t.1002.png is missing")
def udim_tile():
    tiles()
    kit.lose("kept/t.1002.png")


@sound()
def udim_tiles_that_are_there():
    tiles()


@faulty("s.0003.png is missing", frames=[2, 3])
def frame_of_a_sequence():
    kit.sequence([1, 2, 3], lost=3)


@sound(frames=[1, 2])
def frame_of_a_sequence_that_is_not_rendered():
    kit.sequence([1, 2, 3], lost=3)


@sound(frames=[9])
def sequence_that_holds_its_last_frame():
    kit.sequence([1, 2, 3], lost=1)


@faulty("s.0102.png", frames=[14])
def cyclic_sequence_with_an_offset():
    kit.sequence([101, 102, 103], lost=102, frame_start=10, frame_offset=100, use_cyclic=True)


def movie():
    source = ["-f", "lavfi", "-i", "color=green:s=16x16:d=0.2"]
    subprocess.run(["ffmpeg", "-v", "error", *source, kit.full("gone/m.avi")], check=True)
    return "//gone/m.avi"


@faulty("m.avi is missing")
def movie_texture():
    texture(picture=bpy.data.images.load(movie())).image_user.frame_duration = 3


# Worlds and lights


def sky(world):
    world.use_nodes = True
    socket = world.node_tree.nodes["Background"].inputs[0]
    add(world.node_tree, "ShaderNodeTexEnvironment", socket, image=image())


@faulty("a.png", "the world 'World'")
def environment():
    sky(scene().world)


@sound()
def world_of_another_scene():
    other = bpy.data.scenes.new("Other")
    other.world = bpy.data.worlds.new("Night")
    sky(other.world)
    box(other.collection)


def light_profile():
    light = bpy.data.lights["Light"]
    light.use_nodes = True
    profile = "IESNA:LM-63-2002\nTILT=NONE\n1 1 1 2 1 1 2 0 0 0\n1 1 1\n0 180\n0\n1 1\n"
    socket = light.node_tree.nodes["Emission"].inputs[1]
    path = kit.write("gone/l.ies", profile)
    return add(light.node_tree, "ShaderNodeTexIES", socket, 0, mode="EXTERNAL", filepath=path)


@faulty("l.ies", "the light 'Light'")
def ies_profile():
    light_profile()


@sound()
def ies_path_of_an_internal_profile():
    light_profile().mode = "INTERNAL"


def osl_shader():
    tree, socket = kit.color()
    node = add(tree, "ShaderNodeScript", mode="EXTERNAL")
    node.filepath = kit.write("gone/s.osl", "shader s(output color C = color(0, 1, 0)) {}")
    tree.links.new(node.outputs.get("C") or node.outputs.new("NodeSocketColor", "C"), socket)


@faulty("s.osl", shows=False, needs=bpy.app.build_options.cycles_osl)
def osl_script():
    scene().cycles.shading_system = True
    osl_shader()


# Objects, collections and layers


@sound()
def object_hidden_from_render():
    box(scene().collection).hide_render = True


@faulty("a.png", "the object 'Box'")
def object_hidden_only_in_the_viewport():
    box(scene().collection).hide_viewport = True


def appears_at_five():
    it = box(scene().collection)
    it.keyframe_insert("hide_render", frame=5)
    it.hide_render = True
    it.keyframe_insert("hide_render", frame=1)


@faulty("a.png", frames=[5])
def object_that_has_appeared():
    appears_at_five()


@sound(frames=[1, 4])
def object_that_has_yet_to_appear():
    appears_at_five()


@faulty("a.png", frames=[5])
def object_that_a_driver_shows():
    it = box(scene().collection)
    it.hide_render = True
    kit.drive("frame < 5", it, "hide_render", -1)


@sound()
def excluded_collection():
    box(collection(parent=scene().collection))
    scene().view_layers[0].layer_collection.children["Props"].exclude = True


@sound()
def child_of_a_hidden_collection():
    outer = collection(parent=scene().collection)
    outer.hide_render = True
    box(collection("Inner", outer))


@sound()
def collection_of_a_disabled_layer():
    excluded_collection()
    layer = scene().view_layers.new("Second")
    layer.layer_collection.children["Props"].exclude = layer.use = False


@faulty("a.png", shows=False)
def collection_of_a_second_layer():
    collection_of_a_disabled_layer()
    scene().view_layers["Second"].use = True


@sound()
def material_that_the_layer_overrides():
    texture()
    scene().view_layers[0].material_override = kit.material("Clay")


@sound()
def object_that_no_ray_meets():
    it = box(scene().collection)
    for ray in ("camera", "diffuse", "glossy", "transmission", "volume_scatter", "shadow"):
        setattr(it, f"visible_{ray}", False)


@sound()
def unused_material_slot():
    cube().data.materials.append(kit.textured())


@faulty("a.png", "the material 'Wood'")
def second_material_slot():
    unused_material_slot()
    for face in cube().data.polygons[1:]:
        face.material_index = 1


@faulty("a.png")
def slot_that_a_modifier_fills():
    unused_material_slot()
    modifier = cube().modifiers.new("Bevel", "BEVEL")
    modifier.material, modifier.width = 1, 0.6


@sound()
def mesh_material_that_the_object_replaces():
    texture()
    cube().material_slots[0].link = "OBJECT"
    cube().material_slots[0].material = kit.material()


def instance(of):
    empty = bpy.data.objects.new("Instance", None)
    empty.instance_type, empty.instance_collection = "COLLECTION", of
    scene().collection.objects.link(empty)


@faulty("a.png", "the collection 'Props'")
def instanced_collection():
    instance(box(collection()).users_collection[0])


@faulty("a.png", "the material 'Wood'")
def group_that_a_cutter_and_a_shown_object_share():
    inner, start, end = kit.group("Geometry", ["Geometry"], ["Geometry"])
    node = kit.between(inner, start, end, "GeometryNodeSetMaterial")
    node.inputs["Material"].default_value = kit.textured()
    modifier, tree, start, end = kit.geometry_nodes()
    node = add(tree, "GeometryNodeGroup", node_tree=inner)
    tree.links.new(start.outputs[0], node.inputs[0])
    tree.links.new(node.outputs[0], end.inputs[0])
    hidden, shown = box(look=kit.material()), box(collection(), "Shown", kit.material())
    for it in (hidden, shown):
        it.modifiers.new("Nodes", "NODES").node_group = tree
    cube().modifiers.remove(modifier)
    cube().modifiers.new("Cut", "BOOLEAN").object = hidden
    instance(shown.users_collection[0])


@sound()
def hidden_member_of_an_instanced_collection():
    instanced_collection()
    bpy.data.objects["Box"].hide_render = True


@faulty("a.png", "the scene 'Set'")
def set_scene():
    scene().background_set = bpy.data.scenes.new("Set")
    box(scene().background_set.collection)


@faulty("a.png", "the object 'Box'")
def hidden_object_that_particles_instance():
    it = box(scene().collection)
    it.hide_render = True
    kit.particles(render_type="OBJECT", instance_object=it, physics_type="NO")


@sound()
def object_that_particles_no_longer_instance():
    kit.particles(render_type="NONE", instance_object=box())


@sound()
def material_of_a_hidden_parent():
    cube().parent = box(scene().collection)
    cube().parent.hide_render = True


@sound()
def references_for_the_viewport():
    camera = scene().camera.data
    camera.show_background_images = True
    camera.background_images.new().image = image()
    empty = bpy.data.objects.new("Reference", None)
    empty.empty_display_type, empty.data = "IMAGE", image("gone/b.png")
    scene().collection.objects.link(empty)


@sound()
def sound_strip_and_speaker():
    subprocess.run(
        ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "sine=d=1", kit.full("gone/s.wav")]
    )
    speaker = bpy.data.speakers.new("Speaker")
    speaker.sound = bpy.data.sounds.load("//gone/s.wav")
    scene().collection.objects.link(bpy.data.objects.new("Speaker", speaker))
    if bpy.app.build_options.audaspace:
        kit.strips().new_sound("Music", kit.full("gone/s.wav"), 1, 1)


@faulty("has no camera", kind="missing-camera")
def no_camera():
    bpy.data.objects.remove(scene().camera)


@faulty("no active camera", "Set Camera to one of 'Camera'", kind="missing-camera")
def camera_that_is_not_chosen():
    scene().camera = None


@sound(frames=[2])
def camera_of_a_marker():
    scene().timeline_markers.new("Cut", frame=1).camera = scene().camera
    scene().camera = None


@faulty("LUXCORE", kind="missing-engine")
def engine_of_an_add_on():
    return kit.add_on_engine()


@faulty("a.png", shows=False)
def image_in_eevee():
    scene().render.engine = "BLENDER_EEVEE_NEXT" if (4, 2) <= VERSION < (5, 0) else "BLENDER_EEVEE"
    texture()
    light_profile()  # which EEVEE ignores


# Modifiers, geometry nodes and other kinds of file


@faulty("a.png", "the texture 'Height' in the modifier 'Bumps' in the object 'Cube'")
def texture_of_a_modifier():
    kit.displace()


@sound()
def modifier_that_is_off_for_renders():
    kit.displace().show_render = False


def cutter():
    it = box(scene().collection)
    it.hide_render, it.location = True, (1.5, -1.5, 1.5)
    cube().modifiers.new("Cut", "BOOLEAN").object = it
    return it


@sound()
def material_of_a_cutter():
    cutter()


@faulty("a.png", "the modifier 'Bumps'")
def shape_of_a_cutter():
    kit.displace(cutter())


@faulty("m.mdd", "the modifier 'Cache'")
def mesh_cache():
    kit.mesh_cache()


@faulty("c.abc", "the cache file", frames=[2], needs=HAS_ALEMBIC)
def alembic_cache():
    for frame, size in ((2, 2), (1, 1)):
        cube().scale = (size, size, size)
        cube().keyframe_insert("scale", frame=frame)
    bpy.ops.wm.alembic_export(filepath=kit.full("gone/c.abc"), start=1, end=2, selected=True)
    bpy.data.objects.remove(cube())
    bpy.ops.wm.alembic_import(filepath=kit.full("gone/c.abc"), as_background_job=False)
    scene().frame_set(1)


@faulty("c.usdc", "the modifier 'Cache'", shows=False, needs=HAS_ALEMBIC)
def usd_cache():
    bpy.ops.wm.usd_export(filepath=kit.full("gone/c.usdc"))
    bpy.ops.cachefile.open(filepath=kit.full("gone/c.usdc"))
    cube().modifiers.new("Cache", "MESH_SEQUENCE_CACHE").cache_file = bpy.data.cache_files[0]


@faulty("v.vdb", "the volume 'Smoke'", shows=False)
def volume():
    kit.volume("//gone/v.vdb")


@faulty("v_002.vdb", frames=[5], shows=False)
def frame_of_a_repeating_volume():
    kit.volume("//gone/v_001.vdb", is_sequence=True, frame_duration=3, sequence_mode="REPEAT")


@sound(frames=[5])
def volume_that_has_ended():
    kit.volume("//gone/v_001.vdb", is_sequence=True, frame_duration=3, sequence_mode="CLIP")


@faulty("f.ttf", "the object 'Title'")
def font():
    curve, curve.font = kit.text()


@sound()
def bold_font_of_plain_text():
    curve, curve.font_bold = kit.text()


def set_material(*inputs):
    modifier, tree, start, end = kit.geometry_nodes(*inputs)
    return modifier, start, kit.between(tree, start, end, "GeometryNodeSetMaterial")


@faulty("a.png", "the material 'Wood'")
def material_from_geometry_nodes():
    set_material()[2].inputs["Material"].default_value = kit.textured()


@faulty("a.png", "the modifier 'Nodes'")
def image_as_a_modifiers_input():
    modifier, tree, start, end = kit.geometry_nodes("Image")
    move = kit.between(tree, start, end, "GeometryNodeSetPosition")
    node = add(tree, "GeometryNodeImageTexture", move.inputs["Offset"])
    tree.links.new(start.outputs[1], node.inputs["Image"])
    modifier[start.outputs[1].identifier] = image()


@sound()
def input_that_the_nodes_ignore():
    modifier, _, start, _ = kit.geometry_nodes("Image")
    modifier[start.outputs[1].identifier] = image()


def switched_object(is_on):
    _, tree, start, end = kit.geometry_nodes()
    switch = add(tree, "GeometryNodeSwitch", input_type="GEOMETRY")
    choice, off, on = (it for it in switch.inputs if it.enabled)
    choice.default_value = is_on
    tree.links.new(next(it for it in switch.outputs if it.enabled), end.inputs[0])
    tree.links.new(start.outputs[0], off)
    add(tree, "GeometryNodeObjectInfo", on, "Geometry").inputs[0].default_value = box()


@faulty("a.png", "the object 'Box'")
def object_from_geometry_nodes():
    switched_object(True)


@sound()
def object_behind_a_switch_that_is_off():
    switched_object(False)


@sound()
def object_that_lends_nodes_only_its_place():
    _, tree, start, end = kit.geometry_nodes()
    move = kit.between(tree, start, end, "GeometryNodeSetPosition")
    node = add(tree, "GeometryNodeObjectInfo", move.inputs["Offset"], "Location")
    node.inputs[0].default_value = box()


@sound()
def material_of_a_mesh_that_nodes_replace():
    texture()
    _, tree, _, end = kit.geometry_nodes()
    add(tree, "GeometryNodeMeshCube", end.inputs[0])


def menu(choice):
    modifier, tree, start, end = kit.geometry_nodes("Menu")
    switch = add(tree, "GeometryNodeMenuSwitch", end.inputs[0])
    tree.links.new(start.outputs[1], switch.inputs[0])
    tree.links.new(start.outputs[0], switch.inputs["A"])
    add(tree, "GeometryNodeObjectInfo", switch.inputs["B"], "Geometry").inputs[
        0
    ].default_value = box()
    modifier[start.outputs[1].identifier] = choice


@sound(needs=VERSION >= (4, 1))
def object_that_a_menu_leaves_out():
    menu(0)


@faulty("a.png", needs=VERSION >= (4, 1))
def object_that_a_menu_chooses():
    menu(1)


@faulty("f.ttf", "the modifier 'Nodes'", shows=False)
def font_of_geometry_nodes():
    _, font = kit.text("")
    _, tree, _, end = kit.geometry_nodes()
    fill = add(tree, "GeometryNodeFillCurve", end.inputs[0])
    node = add(tree, "GeometryNodeStringToCurves", fill.inputs[0], font=font)
    node.inputs["String"].default_value, node.inputs["Size"].default_value = "Hi", 5


@faulty("a.png", "the particle settings", shows=False)
def texture_of_hair():
    slot = kit.particles(type="HAIR").texture_slots.add()
    slot.use_map_length = True
    slot.texture = bpy.data.textures.new("Length", "IMAGE")
    slot.texture.image = image()


@faulty("a.png", "the line style", shows=False)
def texture_of_freestyle_lines():
    scene().render.use_freestyle = True
    style = scene().view_layers[0].freestyle_settings.linesets[0].linestyle
    style.use_nodes = True
    output = next(it for it in style.node_tree.nodes if it.type == "OUTPUT_LINESTYLE")
    add(style.node_tree, "ShaderNodeTexImage", output.inputs[0], image=image())


@sound()
def texture_nodes_that_a_modifier_ignores():
    legacy = kit.displace().texture
    picture, legacy.type = legacy.image, "NONE"
    legacy = legacy.type_recast()
    legacy.use_nodes = True
    output = next(it for it in legacy.node_tree.nodes if it.type == "OUTPUT")
    add(legacy.node_tree, "TextureNodeImage", output.inputs[0], image=picture)


@faulty("a.png", "the texture 'Height' in the compositor", shows=False, needs=VERSION < (5, 0))
def texture_nodes_in_the_compositor():
    texture_nodes_that_a_modifier_ignores()
    tree, result = kit.compositor()
    add(tree, "CompositorNodeTexture", result, "Color", texture=bpy.data.textures["Height"])


@faulty("a.png", "the material", shows=False)
def texture_of_grease_pencil():
    (bpy.ops.object.gpencil_add if VERSION < (4, 3) else bpy.ops.object.grease_pencil_add)(
        type="STROKE"
    )
    style = bpy.context.object.data.materials[0].grease_pencil
    style.stroke_style, style.stroke_image = "TEXTURE", image()


@faulty("a.png", shows=False)
def texture_that_workbench_shows():
    scene().render.engine, scene().display.shading.color_type = "BLENDER_WORKBENCH", "TEXTURE"
    texture()
    sky(scene().world)


@faulty("a.png", shows=False)
def one_lost_file_among_every_kind_of_modifier_constraint_and_object():
    texture()
    simulated = {"CLOTH", "SOFT_BODY", "PARTICLE_SYSTEM"}
    for kind in bpy.types.Modifier.bl_rna.properties["type"].enum_items.keys():  # noqa: SIM118
        if kind not in simulated and "GREASE" not in kind and kind != "LINEART":
            box(scene().collection, look=cube().active_material).modifiers.new(kind, kind)
    for kind in bpy.types.Constraint.bl_rna.properties["type"].enum_items.keys():  # noqa: SIM118
        cube().constraints.new(kind)
    for kind in ("CURVE", "SURFACE", "META", "FONT", "VOLUME", "ARMATURE", "LATTICE", "SPEAKER"):
        bpy.ops.object.add(type=kind)


@faulty("m.btx", "the modifier 'Detail'", shows=False)
def external_sculpt():
    cube().modifiers.new("Detail", "MULTIRES")
    bpy.ops.object.multires_subdivide(modifier="Detail")
    bpy.ops.object.multires_external_save(filepath=kit.full("gone/m.btx"))


@faulty("m.obj", needs=VERSION >= (4, 5))
def mesh_that_nodes_import():
    _, tree, _, end = kit.geometry_nodes()
    path = kit.write("gone/m.obj", "v 0 0 0\nv 3 0 0\nv 0 3 3\nf 1 2 3\n")
    add(tree, "GeometryNodeImportOBJ", end.inputs[0]).inputs[0].default_value = path


# The compositor and the sequencer


@faulty("a.png", "the compositor")
def image_in_the_compositor():
    tree, result = kit.compositor()
    add(tree, "CompositorNodeImage", result, image=image())


@sound()
def compositor_that_is_off():
    image_in_the_compositor()
    scene().render.use_compositing = False


@sound()
def image_for_the_viewer():
    tree, _ = kit.compositor()
    add(tree, "CompositorNodeImage", add(tree, "CompositorNodeViewer").inputs[0], image=image())


def switch(is_on):
    tree, result = kit.compositor()
    node = add(tree, "CompositorNodeSwitch", result)
    if len(node.inputs) == 2:
        node.check = is_on
    else:
        node.inputs[0].default_value = is_on
    add(tree, "CompositorNodeRLayers", node.inputs["Off"])
    add(tree, "CompositorNodeImage", node.inputs["On"], image=image())


@sound()
def compositor_switch_that_is_off():
    switch(False)


@faulty("a.png")
def compositor_switch_that_is_on():
    switch(True)


@faulty("a.png", shows=False, needs=VERSION < (5, 0))
def image_that_only_a_file_output_saves():
    tree, _ = kit.compositor()
    node = add(tree, "CompositorNodeOutputFile", base_path="//out/")
    add(tree, "CompositorNodeImage", node.inputs[0], image=image())


@faulty("s.0002.png", "the compositor", frames=[2])
def sequence_in_the_compositor():
    plate = kit.sequence([1, 2, 3], lost=2)
    plate.mute = True
    tree, result = kit.compositor()
    add(tree, "CompositorNodeImage", result, image=plate.image, frame_duration=3, frame_offset=0)


@faulty("c.0002.png", "the movie clip", frames=[2])
def frame_of_a_clip():
    kit.picture("kept/c.0002.png")
    kit.lose("kept/c.0002.png")
    tree, result = kit.compositor()
    clip = bpy.data.movieclips.load(kit.picture("kept/c.0001.png"))
    add(tree, "CompositorNodeMovieClip", result, clip=clip)


@sound()
def clip_that_only_tracks_the_camera():
    scene().active_clip = bpy.data.movieclips.load(kit.picture("gone/c.0001.png"))
    scene().camera.constraints.new("CAMERA_SOLVER").clip = scene().active_clip


def second_scene():
    other = scene().copy()
    other.name = "Second"
    box(other.collection)
    return other


@faulty("a.png", "the object 'Box'")
def scene_that_the_compositor_renders():
    other = second_scene()
    tree, result = kit.compositor()
    add(tree, "CompositorNodeRLayers", result, scene=other)


def still(start=1):
    return kit.strips().new_image("Still", kit.full(kit.picture("gone/b.png")[2:]), 1, start)


@faulty("b.png", "the strip 'Still'")
def image_strip():
    still()


@faulty("m.avi", "the strip 'Film'")
def movie_strip():
    kit.strips().new_movie("Film", kit.full(movie()[2:]), 1, 1)


@faulty("b.png", "the strip 'Still' in the strip 'Both'")
def strip_in_a_meta_strip():
    inner = still()
    inner.move_to_meta(kit.strips().new_meta("Both", 2, 1))


@faulty("f.ttf", "the strip 'Words'", shows=False)
def font_of_a_text_strip():
    timing = {"length": 1} if VERSION >= (5, 0) else {"frame_end": 2}
    kit.strips().new_effect("Words", "TEXT", 1, frame_start=1, **timing).font = kit.text()[1]


@sound()
def strip_in_a_muted_channel():
    still()
    scene().sequence_editor.channels[1].mute = True


@sound()
def muted_strip():
    still().mute = True


@faulty("a.png", needs=VERSION >= (4, 0))
def scene_behind_a_muted_strip():
    texture()
    muted_strip()


@sound()
def strip_at_other_frames():
    still(start=10)


@sound()
def scene_that_the_sequencer_does_not_show():
    texture()
    kit.strips().new_image("Still", kit.full(kit.picture("kept/b.png")[2:]), 1, 1)


@faulty("a.png", "the object 'Box'")
def scene_strip():
    other = second_scene()
    kit.strips().new_scene("Shot", other, 1, 1)


@faulty("s.0003.png", frames=[1, 12], shows=False)
def scene_that_two_strips_show_at_different_times():
    other = scene().copy()
    kit.sequence([1, 2, 3], lost=3)
    kit.strips().new_scene("First", other, 1, 1).frame_final_duration = 2
    kit.strips().new_scene("Second", other, 2, 10)


# Libraries


def plain_box():
    return box(look=kit.material())


@faulty("gone/lib.blend is missing", "the object 'Box'")
def linked_object():
    scene().collection.objects.link(kit.library(plain_box()))


@sound()
def linked_object_that_is_there():
    scene().collection.objects.link(kit.library(plain_box(), "kept/lib.blend"))


@sound()
def linked_object_in_an_excluded_collection():
    collection(parent=scene().collection).objects.link(kit.library(plain_box()))
    scene().view_layers[0].layer_collection.children["Props"].exclude = True


@faulty("lib.blend", "the collection 'Props'")
def linked_collection():
    props = collection()
    props.objects.link(plain_box())
    scene().collection.children.link(kit.library(props))


@faulty("lib.blend", "the node group 'Group'")
def linked_node_group():
    inner, _, end = kit.group("Shader", outputs=["Color"])
    add(inner, "ShaderNodeTexChecker", end.inputs[0])
    tree, socket = kit.color()
    add(tree, "ShaderNodeGroup", socket, node_tree=kit.library(inner))


@faulty("lib.blend", "the action 'Jump'", shows=False)
def linked_action():
    cube().location.z = 1
    cube().keyframe_insert("location", frame=1)
    cube().location.z = 0
    animation = cube().animation_data
    animation.action.name = "Jump"
    animation.action = kit.library(animation.action)
    if VERSION >= (4, 4):
        animation.action_slot = animation.action.slots[0]
    cube().location.z = 0


@faulty("lib.blend", "the action 'Jump'", shows=False)
def linked_action_in_a_track():
    linked_action()
    animation = cube().animation_data
    animation.nla_tracks.new().strips.new("Jump", 1, animation.action)
    animation.action = None


@faulty("lib.blend", "the object 'Box'")
def overridden_object():
    scene().collection.objects.link(kit.library(plain_box()).override_create())


def nested_libraries(inner):
    look = kit.material()
    kit.color(look)[1].default_value = (1, 0, 0, 1)
    it = box(look=kit.library(look, inner))
    scene().collection.objects.link(kit.library(it, "kept/deep/outer.blend"))
    bpy.data.orphans_purge(do_recursive=True)


@faulty("gone/inner.blend is missing", "the material 'Wood'")
def library_of_a_library():
    nested_libraries("gone/inner.blend")


@sound()
def library_of_a_library_that_is_there():
    nested_libraries("kept/inner.blend")


@faulty("the object 'Box' is linked from", "kept/lib.blend", shows=False)
def object_that_left_its_library():
    linked_object_that_is_there()
    return lambda: bpy.data.libraries.write(kit.full("kept/lib.blend"), {scene().world})


@faulty("/gone/a.png is missing", "the material 'Wood'")
def image_of_a_library():
    scene().collection.objects.link(kit.library(box(), "kept/deep/lib.blend"))


@sound()
def image_beside_its_library():
    look = kit.material()
    texture(look, image("kept/deep/a.png"))
    cube().data.materials[0] = kit.library(look, "kept/deep/lib.blend")


# Simulations


def unbaked(*words, frames=(3,), needs=True):
    return faulty(*words, kind="unbaked-simulation", frames=frames, needs=needs)


@unbaked("the modifier 'Cloth' in the object 'Cube'", "Bake")
def cloth():
    kit.cloth()


@sound()
def first_frame_of_cloth():
    kit.cloth()


@sound(frames=[3])
def hidden_cloth():
    kit.cloth()
    cube().hide_render = True


@sound(frames=[3])
def baked_cloth():
    kit.bake(kit.cloth())


@sound(frames=[3, 9])
def cloth_baked_to_disk():
    cache = kit.cloth()
    cache.use_disk_cache = True
    kit.bake(cache)


@faulty("blendcache_scene/43756265_000003_00.bphys", "'Cloth'", frames=[3], shows=False)
def disk_cache():
    cloth_baked_to_disk()
    kit.lose("blendcache_scene")


@unbaked("'Sparks'")
def falling_particles():
    kit.particles()


@sound(frames=[3])
def hair():
    kit.particles(type="HAIR")


@sound(frames=[3])
def particles_baked_to_disk():
    kit.particles()
    cache = cube().particle_systems[0].point_cache
    cache.use_disk_cache, scene().frame_end = True, 4
    kit.bake(cache)


@unbaked("rigid bodies", "'Cube'")
def rigid_body():
    bpy.ops.rigidbody.object_add(type="ACTIVE")


@sound(frames=[3])
def passive_rigid_body():
    bpy.ops.rigidbody.object_add(type="PASSIVE")


@sound(frames=[3])
def rigid_body_that_follows_its_keys():
    rigid_body()
    cube().rigid_body.kinematic = True


@sound(frames=[3])
def baked_rigid_body():
    rigid_body()
    scene().rigidbody_world.point_cache.frame_end = 4
    kit.bake(scene().rigidbody_world.point_cache)


@unbaked("'Paint'")
def dynamic_paint():
    cube().modifiers.new("Paint", "DYNAMIC_PAINT")
    bpy.ops.dpaint.type_toggle(type="CANVAS")


@unbaked("'Jelly'")
def soft_body():
    cube().modifiers.new("Jelly", "SOFT_BODY")


def smoke():
    modifier = cube().modifiers.new("Fluid", "FLUID")
    modifier.fluid_type = "DOMAIN"
    domain = modifier.domain_settings
    domain.resolution_max, domain.cache_frame_end = 8, 3
    domain.cache_directory = kit.full("kept/fluid")
    return domain


@unbaked("'Fluid'", needs=HAS_FLUIDS)
def fluid():
    smoke()


@sound(frames=[3], needs=HAS_FLUIDS)
def baked_fluid():
    smoke().cache_type = "ALL"
    bpy.ops.fluid.bake_all()


@faulty("fluid_data_0003", frames=[3], shows=False, needs=HAS_FLUIDS)
def fluid_cache():
    baked_fluid()
    kit.lose("kept/fluid")


@unbaked("'Nodes'", needs=VERSION >= (4, 3))
def simulation_nodes():
    kit.simulation_zone()


def bake_nodes(target):
    modifier = kit.simulation_zone()
    modifier.bake_target, modifier.bake_directory = target, "//kept/bake"
    names = {"session_uid": cube().session_uid, "modifier_name": modifier.name}
    bpy.context.view_layer.update()
    bpy.ops.object.geometry_node_bake_single(bake_id=modifier.bakes[0].bake_id, **names)


@sound(frames=[3], needs=VERSION >= (4, 3))
def simulation_nodes_baked_into_the_file():
    bake_nodes("PACKED")


@sound(frames=[3], needs=VERSION >= (4, 3))
def simulation_nodes_baked_to_disk():
    bake_nodes("DISK")


@faulty("kept/bake/", "'Nodes'", frames=[3], shows=False, needs=VERSION >= (4, 3))
def bake_of_simulation_nodes():
    bake_nodes("DISK")
    kit.lose("kept/bake")


# Scripts

PYTHON = "bpy.context.scene.frame_end / 250"
PANEL = """
class Rig(bpy.types.Panel):
    bl_label, bl_space_type, bl_region_type = "Rig", "VIEW_3D", "UI"
    def draw(self, context):
        context.object.location.x = 0
def snap():
    bpy.ops.object.mode_set(mode="POSE")
def register():
    bpy.utils.register_class(Rig)
    bpy.types.Scene.rig_tab = bpy.props.IntProperty()
register()
"""


def skipped(*words):
    return faulty(*words, "AllowScripts", kind="script-skipped")


@skipped("the driver of location on the object 'Cube'", PYTHON)
def python_driver():
    kit.drive(PYTHON)


@skipped("lift(frame)")
def driver_that_calls_a_script():
    kit.script("bpy.app.driver_namespace['lift'] = lambda frame: frame")
    kit.drive("lift(frame)")


@skipped("the material 'Material'")
def python_driver_of_a_node():
    kit.drive(PYTHON, kit.color()[1], "default_value", 0)


@skipped("the object 'Box'")
def python_driver_of_a_hidden_parent():
    material_of_a_hidden_parent()
    kit.drive(PYTHON, cube().parent)


@skipped("key_blocks", "the object 'Cube'")
def python_driver_of_a_shape_key():
    cube().shape_key_add()
    kit.drive(PYTHON, cube().shape_key_add(), "value", -1)


@skipped("lens", "the camera")
def python_driver_of_the_lens():
    kit.drive(PYTHON, scene().camera.data, "lens", -1)


@sound()
def drivers_that_need_no_scripts():
    kit.drive("sin(frame) / 2")
    kit.drive("hypot(frame, 2) ** 2 % 1", index=0)


@sound()
def python_drivers_that_change_nothing():
    hidden = box(scene().collection)
    hidden.hide_render = True
    kit.drive(PYTHON, hidden)
    kit.drive(PYTHON, path="hide_viewport", index=-1)
    kit.drive(PYTHON, add(kit.color()[0], "ShaderNodeGamma").inputs[1], "default_value", -1)
    kit.drive(PYTHON)
    cube().animation_data.drivers.find("location", index=2).mute = True


@sound()
def script_that_adds_a_panel():
    kit.script(PANEL)


@skipped("'setup.py'", "frame_change_pre")
def script_that_adds_a_handler():
    kit.script("from bpy.app.handlers import frame_change_pre\nframe_change_pre.append(print)")


@skipped("'setup.py' changes the scene")
def script_that_moves_an_object():
    kit.script("def main():\n  it = bpy.data.objects['Cube']\n  it.location[2] = 1\nmain()")


@sound()
def handler_that_only_keeps_a_panel():
    kit.script(PANEL + "def show(_): register()\nbpy.app.handlers.load_post.append(show)")


@skipped("changes the scene")
def handler_that_changes_the_scene_on_loading():
    source = "def hide(it): it.hide_render = True\ndef run(scene): hide(scene.objects[0])\n"
    kit.script(source + "bpy.app.handlers.depsgraph_update_post.append(run)")


@sound()
def script_that_is_not_registered():
    kit.script("bpy.data.objects['Cube'].location.z = 1").use_module = False
