"""The paths inside the open file: where they lead, and OpenJD's path mapping rules for them."""

import os
import re
from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from collections.abc import Iterator

    from sqi.integrations.blender.inside import scene_nodes
else:
    import scene_nodes

FILE_BLOCKS = ("movieclips", "volumes", "cache_files", "fonts", "sounds")
NODE_OWNERS = ("materials", "worlds", "lights", "scenes")
# The settings that hold a path, on whichever nodes, modifiers, strips and caches have them.
PATH_SETTINGS = ("filepath", "directory", "base_path", "bake_directory", "cache_directory")
PATH_NODES = {"TEX_IES", "SCRIPT", "OUTPUT_FILE"}
DRIVE = re.compile(r"[A-Za-z]:[\\/]")
TOP_OF_COPY = re.compile(r"[\\/](root|unc|drive-[a-z])([\\/]|$)")
WINDOWS_COPY = re.compile(r"/(unc|drive-[a-z])/")

is_uploaded = False  # the open file is in a worker's copy of the job's files


def absolute(path: str, block: Any) -> str:
    """The path as written in `block`, where // is the folder of the file that the block is from."""
    if not path.startswith("//"):
        is_foreign = os.name == "nt" or DRIVE.match(path) or path.startswith("\\\\")
        path = path if is_foreign else path.replace("\\", "/")
        # Blender drops a folder that `..` follows, without looking whether it is there.
        return os.path.normpath(path) if "/../" in path else path
    home = os.path.dirname(library_path(block.library if block else None))
    return os.path.normpath(os.path.join(home, path[2:].replace("\\", "/").lstrip("/")))


def library_path(library: Any) -> str:
    """The library's file, or for None the open file."""
    if library is None:
        return str(bpy.data.filepath)
    path = absolute(library.filepath, None)
    if library.parent and library.parent != library and not os.path.exists(path):
        # One that another library brought in only now still has that library's path for it.
        home = os.path.dirname(absolute(library.parent.filepath, None))
        beside = os.path.normpath(os.path.join(home, library.filepath[2:].replace("\\", "/")))
        return beside if library.filepath.startswith("//") and os.path.exists(beside) else path
    return path


def as_opened(path: str) -> str:
    """Outside Windows, Blender looks for Z:\\a.png at /z/a.png."""
    if os.name != "nt" and DRIVE.match(path):
        return "/" + path[0].lower() + path[2:].replace("\\", "/")
    return path


def names_in(folder: str) -> "list[str]":
    try:
        return sorted(os.listdir(as_opened(folder)))
    except OSError:
        return []


def files_in(folder: str) -> "list[str]":
    return [os.path.join(folder, name) for name in names_in(folder)]


def map_path(path: str, rules: "list[dict[str, str]]") -> str:
    """The path after the longest rule that matches whole parts of it."""
    for rule in sorted(rules, key=lambda it: -len(it["source_path"])):
        source, written = rule["source_path"], path
        is_windows = rule["source_path_format"].upper() == "WINDOWS"
        if is_windows:
            # Blender on other systems turns some of a file's backslashes into slashes.
            source, written = source.replace("\\", "/"), path.replace("\\", "/")
        source = source.rstrip("/")
        if path.startswith("//") and not (is_windows and source.startswith("//")):
            continue  # relative to the file
        start, rest = written[: len(source)], written[len(source) :]
        is_same = start.lower() == source.lower() if is_windows else start == source
        if written and is_same and rest[:1] in ("", "/"):
            destination = rule["destination_path"]
            return destination.rstrip("/\\") + rest.replace("/", os.sep) if rest else destination
    return path


def apply_path_mapping(rules: "list[dict[str, str]]") -> None:
    """Reloading a library replaces its data, so take references to data only after this."""
    if not rules:
        return
    global is_uploaded
    is_uploaded = any(_leads_to_own_copy(it) for it in rules)
    _map_libraries(rules)
    for image in bpy.data.images:
        mapped = map_path(image.filepath_raw, rules)
        if mapped != image.filepath_raw and not image.packed_file:
            # Setting `filepath` would drop the missing tiles from the image's list.
            image.filepath_raw = mapped
            image.buffers_free()
    for owner, name in _path_settings():
        path = getattr(owner, name)
        mapped = map_path(path, rules)
        if mapped != path:
            setattr(owner, name, mapped)
    importers = {it for it in bpy.data.node_groups if _imports_files(it)}
    for it in bpy.data.objects if importers else ():
        for modifier in it.modifiers:
            if modifier.type == "NODES" and modifier.node_group in importers:
                _map_modifier_inputs(modifier, rules)


def _leads_to_own_copy(rule: "dict[str, str]") -> bool:
    """A worker gives its copy a rule that maps it to itself."""
    root, path = rule["destination_path"], bpy.data.filepath
    is_below = rule["source_path"] == root and path.startswith(root)
    return is_below and bool(TOP_OF_COPY.match(path, len(root)))


def _imports_files(tree: Any) -> bool:
    nodes = scene_nodes.nested_nodes(tree) if tree.type == "GEOMETRY" else ()
    return any(node.bl_idname.startswith("GeometryNodeImport") for node in nodes)


def _map_modifier_inputs(modifier: Any, rules: "list[dict[str, str]]") -> None:
    for socket in modifier.node_group.interface.items_tree:
        is_input = socket.item_type == "SOCKET" and socket.in_out == "INPUT"
        path = scene_nodes.modifier_input(modifier, socket.identifier) if is_input else None
        if isinstance(path, str) and map_path(path, rules) != path:
            try:
                modifier[socket.identifier] = map_path(path, rules)
            except TypeError:  # as in modifier_input
                getattr(modifier.properties.inputs, socket.identifier).value = map_path(path, rules)
            modifier.id_data.update_tag()


def _map_libraries(rules: "list[dict[str, str]]") -> None:
    # A library that is found may bring in others, with paths of their own to map.
    done: set[str] = set()
    while True:
        library = next((it for it in bpy.data.libraries if it.filepath not in done), None)
        if library is None:
            return
        mapped = map_path(library.filepath, rules)
        place = library_path(library) if mapped == library.filepath else mapped
        if is_uploaded and WINDOWS_COPY.search(place) and not os.path.exists(place):
            # Two files may spell the way to a library differently, and one spelling was uploaded.
            mapped = next(iter(_spellings(place)), mapped)
        done.update((library.filepath, mapped))
        if mapped != library.filepath and not library.packed_file:
            library.filepath = mapped
            if os.path.isfile(mapped):
                library.reload()


def _spellings(path: str) -> "list[str]":
    """The paths on this disk that Windows would take for this one."""
    folder, name = os.path.split(path)
    if not name:
        return [path]
    found: list[str] = []
    for above in _spellings(folder):
        names = {name, *(it for it in names_in(above) if it.lower() == name.lower())}
        found += filter(os.path.exists, (os.path.join(above, it) for it in sorted(names)))
    return found


def _path_settings() -> "Iterator[tuple[Any, str]]":
    for owner in _path_owners():
        if owner is not None and not getattr(owner, "packed_file", None):
            yield from ((owner, name) for name in PATH_SETTINGS if hasattr(owner, name))
    # A path can reach an Import node from a String node, or through a group's input.
    for tree in filter(_imports_files, bpy.data.node_groups):
        for node in tree.nodes:
            if node.type == "INPUT_STRING":
                yield node, "string"
            elif node.type == "GROUP" or node.bl_idname.startswith("GeometryNodeImport"):
                yield from ((it, "default_value") for it in node.inputs if it.type == "STRING")


def _path_owners() -> "Iterator[Any]":
    for kind in FILE_BLOCKS:
        yield from getattr(bpy.data, kind)
    for cache in bpy.data.cache_files:
        yield from cache.layers
    owners = [block for kind in NODE_OWNERS for block in getattr(bpy.data, kind)]
    for tree in [*bpy.data.node_groups, *(getattr(it, "node_tree", None) for it in owners)]:
        yield from (node for node in (tree.nodes if tree else ()) if node.type in PATH_NODES)
    for it in bpy.data.objects:
        for modifier in it.modifiers:
            yield modifier
            yield getattr(modifier, "domain_settings", None)
            yield getattr(modifier, "point_cache", None)
            yield from getattr(modifier, "bakes", ())
        yield from (system.point_cache for system in it.particle_systems)
    for scene in bpy.data.scenes:
        yield scene.render
        editor = scene.sequence_editor
        if editor:
            yield from editor.strips_all if hasattr(editor, "strips_all") else editor.sequences_all
