"""Finds the data that a render uses, by following references from the scene as Blender would."""

from array import array
from collections import deque
from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from collections.abc import Iterator

    from sqi.integrations.blender.inside import compositor, scene_nodes

    # What uses a thing, nearest first: ("the material 'Wood'", "the object 'Table'").
    Users = tuple[str, ...]
else:
    import compositor
    import scene_nodes

# How much of an object counts. A parent lends only its place, and a boolean's cutter its shape.
PLACE, SHAPE, DRAWN = range(3)
MAX_USERS = 4
MAX_SCENE_VISITS = 100
KINDS = {
    "VectorFont": "font",
    "MovieClip": "movie clip",
    "CacheFile": "cache file",
    "ParticleSettings": "particle settings",
    "FreestyleLineStyle": "line style",
}
# Other nodes take only the tracking data of a clip, which is in the scene's own file.
CLIP_READERS = {"MOVIECLIP", "KEYINGSCREEN"}
# After these, any of an object's material slots may be in use.
SLOT_CHANGERS = {"MESH_SEQUENCE_CACHE", "FLUID"}
RAYS = ("camera", "diffuse", "glossy", "transmission", "volume_scatter", "shadow")
SLOT_SETTINGS = ("material_offset", "material_offset_rim")


class Usage:
    """What a render of `frames` uses. Each list's entries end with their users and frames."""

    def __init__(self, scene: Any, frames: "list[int]") -> None:
        self.scene = scene
        self.frames = frames = list(frames)
        self.is_timed = False  # whether other frames might use other data
        self.rendered_scenes: list[Any] = []
        self.scenes_with_strip_camera: set[Any] = set()
        self.blocks: dict[Any, Users] = {}
        self.readers: list[tuple[Any, Any, Users, list[int]]] = []  # with its image user, if any
        self.modifiers: list[tuple[Any, Users, list[int]]] = []
        self.bodies: list[tuple[Any, Users, list[int]]] = []  # scenes with rigid bodies in motion
        self.tracer = scene_nodes.Tracer()
        self._roles: dict[Any, int] = {}
        self._pointers: dict[type, list[str]] = {}
        self._replaced: set[Any] = set()  # objects whose nodes drop their own geometry
        self._slots: dict[Any, set[int]] = {}
        self._queue: deque[tuple[Any, Users, int]] = deque()
        self._scenes = deque([(scene, frames, True)])
        # Strips can show one scene at many times, and scenes can show each other.
        visits: dict[Any, list[tuple[list[int], bool]]] = {}
        while self._scenes:
            self._scene, self._frames, with_strips = self._scenes.popleft()
            earlier = visits.setdefault(self._scene, [])
            if (self._frames, with_strips) not in earlier and len(earlier) < MAX_SCENE_VISITS:
                earlier.append((self._frames, with_strips))
                self._visit_scene(self._scene, with_strips)

    def move_to(self, frames: "list[int]") -> None:
        """Stand for other frames, which use the same data unless `is_timed`."""
        self.frames[:] = frames  # every entry shares this list

    def _values(self, owner: Any, name: str) -> "Iterator[Any]":
        values = _changing_values(owner, name, self._frames)
        self.is_timed |= values is not None
        return values or iter([getattr(owner, name)])

    def _visit_scene(self, scene: Any, with_strips: bool) -> None:
        self._engine = scene.render.engine
        self._layers = [layer for layer in scene.view_layers if layer.use]
        self._overridden = False
        self._roles.clear()
        self.tracer.forget_groups()
        users = self._note(scene, ())
        if with_strips and compositor.is_sequenced(scene):
            self.is_timed = True
            editor = scene.sequence_editor
            self._visit_strips(editor, self._frames, users)
        elif self._visit_compositor(scene, with_strips):
            self.rendered_scenes.append(scene)
            self._use(scene.camera, (), SHAPE)
            for marker in scene.timeline_markers:
                self._use(marker.camera, (), SHAPE)
            # Objects are visited once, so first in the layers that show their own materials.
            for layer in sorted(self._layers, key=lambda it: bool(it.material_override)):
                self._visit_layer(scene, layer, users)
                self._drain()
            world = scene.rigidbody_world
            members = world.collection.all_objects if world and world.collection else ()
            moving = [it for it in members if it in self.blocks and _is_moved_by_physics(it)]
            if moving and world.enabled:
                self.bodies.append((scene, self.blocks[moving[0]], self._frames))
        self._drain()

    def _drain(self) -> None:
        while self._queue:
            block, users, role = self._queue.popleft()
            if isinstance(block, bpy.types.Object):
                self._visit_object(block, users, role)
            elif isinstance(block, bpy.types.Collection):
                self._visit_collection(block, users, role)
            elif isinstance(block, bpy.types.Texture) and block.type == "IMAGE":
                self._read(block.image, block.image_user, users)
            elif isinstance(block, SHADED):
                self._visit_shader(block, users)

    def _note(self, block: Any, users: "Users") -> "Users":
        """Record the block, and return the users of whatever it uses."""
        users = (label(block), *users)[:MAX_USERS]
        if block not in self.blocks:
            self.blocks[block] = users
            self._visit_animation(block, users)
        return users

    def _use(self, block: Any, users: "Users", role: int = DRAWN) -> None:
        if block is not None and self._roles.get(block, -1) < role:
            self._roles[block] = role
            self._queue.append((block, self._note(block, users), role))

    def _read(self, block: Any, image_user: Any, users: "Users") -> None:
        if block is not None:
            self.readers.append((block, image_user, self._note(block, users), self._frames))

    def _visit_animation(self, block: Any, users: "Users") -> None:
        animation = getattr(block, "animation_data", None)
        if animation is None:
            return
        self._use(animation.action, users)
        for track in animation.nla_tracks if animation.use_nla else ():
            for strip in () if track.mute else track.strips:
                self._use(None if strip.mute else strip.action, users)
        for curve in animation.drivers:
            for variable in () if curve.mute else curve.driver.variables:
                for target in variable.targets:
                    if isinstance(target.id, bpy.types.Object):
                        self._use(target.id, users, PLACE)

    def _visit_layer(self, scene: Any, layer: Any, users: "Users") -> None:
        is_cycles = self._engine == "CYCLES"
        self._overridden = bool(layer.material_override) and (
            is_cycles or bpy.app.version >= (5, 0)
        )
        if self._overridden:
            self._use(layer.material_override, users)
        if layer.use_sky or not is_cycles:
            self._use(getattr(layer, "world_override", None) or scene.world, ())
        if scene.render.use_freestyle and layer.use_freestyle:
            for lines in layer.freestyle_settings.linesets:
                self._use(lines.linestyle if lines.show_render else None, users)
        self._visit_layer_collection(layer.layer_collection, ())
        sets = {scene}
        while scene.background_set and scene.background_set not in sets:
            scene = scene.background_set
            sets.add(scene)
            shown = next((it for it in scene.view_layers if it.use), scene.view_layers[0])
            self._visit_layer_collection(shown.layer_collection, self._note(scene, users))

    def _visit_layer_collection(self, entry: Any, users: "Users") -> None:
        collection = entry.collection
        if collection.hide_render:
            return
        if not entry.exclude:
            if collection.library or collection.override_library:
                self._note(collection, users)
            self._use_shown(collection.objects, users, DRAWN)
        # A child of an excluded collection can be included again.
        for child in entry.children:
            self._visit_layer_collection(child, users)

    def _visit_collection(self, collection: Any, users: "Users", role: int) -> None:
        self._use_shown(collection.objects, users, role)
        for child in collection.children:
            self._use(None if child.hide_render else child, users, role)

    def _use_shown(self, objects: Any, users: "Users", role: int) -> None:
        for it in objects:
            if role < DRAWN or not all(self._values(it, "hide_render")):
                self._use(it, users, role)
            elif it.animation_data and it.animation_data.drivers.find("hide_render"):
                self._use(it, users, PLACE)  # its driver may be what should show it

    def _visit_object(self, it: Any, users: "Users", role: int) -> None:
        self._use(it.parent, users, SHAPE if "VERTEX" in it.parent_type else PLACE)
        bones = it.pose.bones if it.pose else ()
        for constraint in [*it.constraints, *(each for bone in bones for each in bone.constraints)]:
            if not constraint.mute and any(self._values(constraint, "influence")):
                named = (f"the constraint '{constraint.name}'", *users)
                self._use_pointers(constraint, named, PLACE)
                for target in getattr(constraint, "targets", ()):
                    self._use(target.target, named, PLACE)
        if it.type == "ARMATURE":
            self._note(it.data, users)
        if role == PLACE:
            return
        modifiers = [*it.modifiers, *getattr(it, "grease_pencil_modifiers", ())]
        modifiers = [m for m in modifiers if any(self._values(m, "show_render"))]
        for modifier in modifiers:
            self._visit_modifier(it, modifier, users, role)
        if it.type != "EMPTY" and it.data:  # an empty's image shows only in the viewport
            self._visit_data(it, users, role)
        if role == SHAPE:
            return
        if it.instance_type == "COLLECTION":
            self._use(it.instance_collection, users)
        is_instancer = it.instance_type != "NONE" or bool(it.particle_systems)
        if self._engine == "CYCLES" and it.type == "MESH" and not self._meets_rays(it):
            return
        if not self._overridden and (it.show_instancer_for_render or not is_instancer):
            slots = it.material_slots
            for index in self._used_slots(it, modifiers) if slots else ():
                self._use(slots[min(index, len(slots) - 1)].material, users)

    def _meets_rays(self, it: Any) -> bool:
        return any(any(self._values(it, f"visible_{ray}")) for ray in RAYS)

    def _visit_data(self, it: Any, users: "Users", role: int) -> None:
        data = it.data
        if it.type == "LIGHT":
            self._use(data if role == DRAWN else None, users)
        elif it.type == "VOLUME":
            self._read(data, None, users)
        else:
            self._note(data, users)
        if getattr(data, "shape_keys", None):
            self._note(data.shape_keys, users)
        if it.type in ("CURVE", "FONT"):
            self._use(data.bevel_object if data.bevel_mode == "OBJECT" else None, users, SHAPE)
            self._use(data.taper_object, users, SHAPE)
        if it.type == "FONT" and data.body.strip():
            styles = {(each.use_bold, each.use_italic) for each in data.body_format}
            for bold, italic in sorted(styles or {(False, False)}):
                self._read(getattr(data, "font" + "_bold" * bold + "_italic" * italic), None, users)
        if it.type == "CAMERA" and data.dof.use_dof:
            self._use(data.dof.focus_object, users, PLACE)

    def _used_slots(self, it: Any, modifiers: "list[Any]") -> "list[int]":
        every = list(range(len(it.material_slots)))
        if it in self._replaced:
            return [index for index in every if it.material_slots[index].link == "OBJECT"]
        if it.type == "MESH" and not modifiers and not it.data.polygons:
            return []
        if len(every) == 1 or any(_changes_slots(modifier) for modifier in modifiers):
            return every
        if it.data not in self._slots:
            indices = _material_indices(it)
            self._slots[it.data] = set(every) if indices is None else indices or {0}
        return sorted(max(index, 0) for index in self._slots[it.data])

    def _visit_modifier(self, it: Any, modifier: Any, users: "Users", role: int) -> None:
        users = (f"the modifier '{modifier.name}'", *users)
        if modifier.type == "PARTICLE_SYSTEM":
            if role < DRAWN or not self._visit_particles(it, modifier.particle_system, users):
                return
        elif modifier.type == "NODES":
            self._visit_geometry_nodes(it, modifier, users, role)
        elif modifier.type == "BOOLEAN":
            is_object = modifier.operand_type == "OBJECT"
            self._use(modifier.object if is_object else modifier.collection, users, SHAPE)
        elif modifier.type != "DISPLACE" or any(self._values(modifier, "strength")):
            self._use_pointers(modifier, users, SHAPE)
        self.modifiers.append((modifier, users, self._frames))

    def _visit_particles(self, it: Any, system: Any, users: "Users") -> bool:
        settings = system.settings
        users = self._note(settings, users)
        if settings.render_type == "NONE":
            return any(
                modifier.type in ("EXPLODE", "PARTICLE_INSTANCE") for modifier in it.modifiers
            )
        if settings.render_type == "OBJECT":
            self._use(settings.instance_object, users)
        elif settings.render_type == "COLLECTION":
            self._use(settings.instance_collection, users)
        elif not self._overridden and settings.material <= len(it.material_slots):
            self._use(it.material_slots[settings.material - 1].material, users)
        for slot in settings.texture_slots:
            if slot and any(getattr(slot, it) for it in dir(slot) if it.startswith("use_map_")):
                self._use(slot.texture, users)
        return True

    def _visit_geometry_nodes(self, it: Any, modifier: Any, users: "Users", role: int) -> None:
        tree = modifier.node_group
        if tree is None:
            return

        def constant(name: str) -> Any:
            is_fixed = not scene_nodes.modifier_input(modifier, name + "_use_attribute")
            if is_fixed and not scene_nodes.is_animated(it, f'{modifier.path_from_id()}["{name}"]'):
                return scene_nodes.as_choice(scene_nodes.modifier_input(modifier, name))
            return None

        visit = self._node_visitor(self._note(tree, users), role)
        self.tracer.purpose = role
        needed = self.tracer.trace(tree, [scene_nodes.group_output(tree)], visit, constant)
        starts = [at for node in tree.nodes if node.type == "GROUP_INPUT" for at in node.outputs]
        if not any(at.type == "GEOMETRY" and at.identifier in needed for at in starts):
            self._replaced.add(it)
        for name in sorted(needed):
            value = scene_nodes.modifier_input(modifier, name)
            if isinstance(value, bpy.types.ID):
                self._use_value(value, None, users, role)

    def _visit_shader(self, block: Any, users: "Users") -> None:
        style = getattr(block, "grease_pencil", None)
        if style and style.show_stroke and style.stroke_style == "TEXTURE":
            self._read(style.stroke_image, None, users)
        if style and style.show_fill and style.fill_style == "TEXTURE":
            self._read(style.fill_image, None, users)
        tree = block.node_tree
        if tree is None or (bpy.app.version < (5, 0) and not block.use_nodes):
            return
        is_eevee = self._engine.startswith("BLENDER_EEVEE")
        if self._engine == "BLENDER_WORKBENCH":
            # It shows no nodes, but for the active image of a material.
            is_textured = self._scene.display.shading.color_type == "TEXTURE"
            images = [node for node in tree.nodes if node.type == "TEX_IMAGE"]
            shown = [node for node in images if node == tree.nodes.active] or images[:1]
            ends = shown if is_textured and (len(images) == 1 or tree.nodes.active in shown) else []
        elif is_eevee and isinstance(block, bpy.types.Light) and bpy.app.version < (5, 1):
            ends = []
        elif isinstance(block, bpy.types.FreestyleLineStyle):
            ends = [node for node in tree.nodes if node.type == "OUTPUT_LINESTYLE"]
        else:
            ends = [tree.get_output_node("EEVEE" if is_eevee else "CYCLES")]
            passes = {aov.name for layer in self._layers for aov in layer.aovs}
            for node in tree.nodes if passes else ():
                is_pass = node.type == "OUTPUT_AOV" and not node.mute
                if is_pass and getattr(node, "aov_name", node.name) in passes:
                    ends.append(node)
        self._trace(tree, ends, users)

    def _visit_compositor(self, scene: Any, with_strips: bool) -> bool:
        """Whether the scene's own objects are rendered."""
        tree = compositor.active_tree(scene) if with_strips else None
        if tree is None:
            return True
        users = (f"the compositor of the scene '{scene.name}'",)
        self._note(tree, users)
        ends = [node for node in tree.nodes if node.type == "COMPOSITE" and not node.mute]
        self._trace(tree, ends or [scene_nodes.group_output(tree)], users)
        nodes = list(scene_nodes.nested_nodes(tree))
        for node in nodes:
            if node.type == "OUTPUT_FILE":
                self._trace(node.id_data, [node], users)
        readers = [node for node in nodes if node.type in ("R_LAYERS", "CRYPTOMATTE_V2")]
        return any(node.scene in (scene, None) for node in readers) or not tree.links

    def _trace(self, tree: Any, ends: "list[Any]", users: "Users") -> None:
        if tree.animation_data and tree not in self.blocks:
            self.blocks[tree] = users  # it is part of its owner, and has no name of its own
            self._visit_animation(tree, users)
        self.tracer.purpose = DRAWN
        self.tracer.trace(tree, ends, self._node_visitor(users, DRAWN))

    def _node_visitor(self, users: "Users", role: int) -> "scene_nodes.Visitor":
        def visit(node: Any, value: Any) -> None:
            kind = node.type
            if isinstance(value, str):
                self.readers.append((node, value, (_node_label(node), *users), self._frames))
            elif value is not None:
                is_place = kind == "OBJECT_INFO" and not node.outputs["Geometry"].is_linked
                self._use_value(value, None, users, PLACE if is_place else role)
            elif kind in ("TEX_IES", "SCRIPT"):
                is_cycles = self._engine == "CYCLES"
                is_read = is_cycles and (kind == "TEX_IES" or self._scene.cycles.shading_system)
                if is_read and node.mode == "EXTERNAL" and node.filepath:
                    named = (_node_label(node), *users)
                    self.readers.append((node, node.filepath, named, self._frames))
            elif kind == "R_LAYERS":
                if node.scene not in (None, self._scene):
                    self._scenes.append((node.scene, self._frames, False))
            elif kind == "TEXTURE" and node.texture and node.texture.use_nodes:
                # Only here do a texture's own nodes count. Modifiers ignore them.
                tree = node.texture.node_tree
                ends = [it for it in tree.nodes if it.type == "OUTPUT"]
                self._trace(tree, ends, self._note(node.texture, users))
            elif kind in CLIP_READERS:
                self._read(node.clip, None, users)
            elif kind != "CRYPTOMATTE_V2" or node.source == "IMAGE":
                # A shader takes only the place of an object, for its coordinates.
                self._use_pointers(node, users, role if kind.startswith("INPUT_") else PLACE)

        return visit

    def _use_pointers(self, owner: Any, users: "Users", role: int) -> None:
        """Use whatever data the node, modifier or constraint names in its settings."""
        kind = type(owner)
        if kind not in self._pointers:
            self._pointers[kind] = list(_data_properties(owner))
        for name in self._pointers[kind]:
            value = getattr(owner, name)
            if value is not None:
                # The compositor's Image node is its own image user.
                timing = owner if hasattr(owner, "frame_duration") else None
                self._use_value(value, getattr(owner, "image_user", timing), users, role)

    def _use_value(self, value: Any, image_user: Any, users: "Users", role: int) -> None:
        if isinstance(value, (bpy.types.Image, bpy.types.VectorFont, bpy.types.CacheFile)):
            self._read(value, image_user, users)
        elif isinstance(value, (bpy.types.Object, bpy.types.Collection)):
            self._use(value, users, role)
        elif isinstance(value, bpy.types.Material):
            self._use(value if role == DRAWN and not self._overridden else None, users)
        elif not isinstance(value, bpy.types.Scene):
            self._use(value, users)

    def _visit_strips(self, holder: Any, frames: "list[int]", users: "Users") -> None:
        for strip in holder.strips if hasattr(holder, "strips") else holder.sequences:
            start, end = strip.frame_final_start, strip.frame_final_end
            shown = [frame for frame in frames if start <= frame < end]
            if not shown or all(values_at(strip, "mute", shown)):
                continue
            if strip.channel < len(holder.channels) and holder.channels[strip.channel].mute:
                continue
            named = (f"the strip '{strip.name}'", *users)
            # The frame of a strip's source, counted from 0.
            skipped = getattr(strip, "animation_offset_start", 0)
            own = [frame - int(strip.frame_start) + skipped for frame in shown]
            if strip.type == "META":
                self._visit_strips(strip, shown, named)
            elif strip.type in ("IMAGE", "MOVIE"):
                self.readers.append((strip, None, named, shown))
            elif strip.type == "TEXT":
                self._read(strip.font, None, named)
            elif strip.type == "MOVIECLIP" and getattr(strip, "clip", None):
                timed = [frame + strip.clip.frame_start for frame in own]
                self.readers.append((strip.clip, None, self._note(strip.clip, named), timed))
            elif strip.type == "SCENE" and strip.scene:
                self._note(strip.scene, named)
                timed = [frame + strip.scene.frame_start for frame in own]
                has_strips = compositor.is_sequenced(strip.scene)
                if strip.scene_camera:
                    self.scenes_with_strip_camera.add(strip.scene)
                self._scenes.append(
                    (strip.scene, timed, strip.scene_input == "SEQUENCER" or not has_strips)
                )


SHADED = (bpy.types.Material, bpy.types.World, bpy.types.Light, bpy.types.FreestyleLineStyle)
_kinds: "dict[type, str]" = {}


def label(block: Any) -> str:
    if type(block) not in _kinds:
        rna = block.bl_rna
        while rna.base.identifier != "ID":
            rna = rna.base
        name = "node group" if rna.identifier == "NodeTree" else rna.name.lower()
        _kinds[type(block)] = KINDS.get(rna.identifier, name)
    return f"the {_kinds[type(block)]} '{block.name}'"


def describe(users: "Users") -> str:
    return " in ".join(users)


def values_at(owner: Any, name: str, frames: "list[int]") -> "Iterator[Any]":
    """A setting at each of the frames, without changing the scene's frame.

    A driver that reads other data is taken to keep the value that it has now.
    """
    return _changing_values(owner, name, frames) or iter([getattr(owner, name)])


def _changing_values(owner: Any, name: str, frames: "list[int]") -> "Iterator[Any] | None":
    saved = getattr(owner, name)
    animation = getattr(owner.id_data, "animation_data", None)
    path = _path_of(owner, name) if animation else ""
    if animation and path:
        driven = animation.drivers.find(path)
        driver = driven.driver if driven and not driven.mute else None
        if driver and driver.is_simple_expression and not driver.variables:
            # Blender has found it to be plain arithmetic, so this runs no code of the file's.
            code = compile(driver.expression.strip(), "<driver>", "eval")
            return (_evaluate(code, frame, saved) for frame in frames)
        for curve in () if driver else scene_nodes.animation_curves(owner.id_data):
            if curve.data_path == path and not curve.mute:
                return (type(saved)(curve.evaluate(frame)) for frame in frames)
    return None


def _path_of(owner: Any, name: str) -> str:
    try:
        return str(owner.path_from_id(name))
    except ValueError:  # Blender has no path for it, and so cannot animate it
        return ""


def _evaluate(code: Any, frame: int, saved: Any) -> Any:
    try:
        return type(saved)(eval(code, dict(bpy.app.driver_namespace, frame=frame)))
    except (ArithmeticError, NameError, TypeError, ValueError):
        return saved


def _data_properties(owner: Any) -> "Iterator[str]":
    for setting in owner.bl_rna.properties:
        rna = setting.fixed_type if setting.type == "POINTER" else None
        while rna is not None and rna.identifier != "ID":
            rna = rna.base
        if rna is not None:
            yield setting.identifier


def _node_label(node: Any) -> str:
    return f"the node '{node.label or node.name}'"


def _is_moved_by_physics(it: Any) -> bool:
    body = it.rigid_body
    if body is None or body.type != "ACTIVE":
        return False
    is_switched = any(
        scene_nodes.is_animated(it, f"rigid_body.{name}") for name in ("enabled", "kinematic")
    )
    return bool(is_switched or (body.enabled and not body.kinematic))


def _changes_slots(modifier: Any) -> bool:
    if modifier.type == "NODES":
        nodes = scene_nodes.nested_nodes(modifier.node_group)
        return any(node.type == "SET_MATERIAL_INDEX" for node in nodes)
    if modifier.type == "BEVEL":
        return bool(modifier.material >= 0)
    return modifier.type in SLOT_CHANGERS or any(getattr(modifier, it, 0) for it in SLOT_SETTINGS)


def _material_indices(it: Any) -> "set[int] | None":
    """The slots that the object's faces name, or None for a kind that may use any."""
    if it.type in ("CURVE", "SURFACE"):
        return {spline.material_index for spline in it.data.splines}
    if it.type == "FONT":
        return {character.material_index for character in it.data.body_format}
    if it.type != "MESH":
        return None
    attribute = it.data.attributes.get("material_index")
    if attribute is None:
        return {0}
    indices = array("i", [0]) * len(attribute.data)
    attribute.data.foreach_get("value", indices)
    return set(indices)
