"""Simulations: the files of those that are baked, and a warning for those that are not.

A simulation that is not baked steps from the frame before, which another worker rendered.
"""

import os
import re
from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from collections.abc import Iterator

    from sqi.integrations.blender.inside import scene_nodes, scene_paths, scene_usage
else:
    import scene_nodes
    import scene_paths
    import scene_usage

FLUID_FOLDERS = ("data", "mesh", "noise", "particles")
FRAME_NUMBER = re.compile(r"_(-?\d+)\.")
# Blender's API does not say whether nodes were baked, so these are read from its own record.
BAKE_START_OFFSET, BAKE_PACKED_OFFSET, BAKE_SIZE_OFFSET = 24, 48, 64


def unbaked_simulations(usage: "scene_usage.Usage") -> "list[str]":
    by_modifier = {
        modifier: scene_usage.describe(users)
        for modifier, users, frames in usage.modifiers
        if any(frames[-1] > start for start in _unbaked_starts(modifier, usage))
    }
    found = list(by_modifier.values())
    for scene, users, frames in usage.bodies:
        cache = scene.rigidbody_world.point_cache
        if not cache.is_baked and frames[-1] > cache.frame_start:
            found.append(f"the rigid bodies of the scene '{scene.name}', such as {users[0]},")
    return [
        f"the simulation of {each} is not baked, so frames that are rendered apart will not "
        "match. Bake it in Blender and save the file."
        for each in dict.fromkeys(found)
    ]


def stepped_simulations(usage: "scene_usage.Usage") -> "Iterator[str]":
    """Those anywhere in the file that keep something from one frame for the next."""
    for it in bpy.data.objects:
        for modifier in it.modifiers:
            if _is_stepped(modifier, usage):
                yield f"the modifier '{modifier.name}' in the object '{it.name}'"
    for scene in bpy.data.scenes:
        world = scene.rigidbody_world
        if world and world.enabled and world.collection and not world.point_cache.is_baked:
            yield f"the rigid bodies of the scene '{scene.name}'"


def _is_stepped(modifier: Any, usage: "scene_usage.Usage") -> bool:
    if modifier.type == "FLUID":
        return bool(modifier.fluid_type == "DOMAIN")  # even a baked one has a solver in memory
    if modifier.type == "PARTICLE_SYSTEM":
        # Even baked ones now and then vanish for good, once their first frames have been rendered.
        return bool(modifier.particle_system.settings.type == "EMITTER" or _point_caches(modifier))
    if modifier.type != "NODES":
        return any(not (it.is_baked or it.use_external) for it in _point_caches(modifier))
    nodes = scene_nodes.nested_nodes(modifier.node_group)
    zones = {node.as_pointer() for node in nodes if node.type == "SIMULATION_OUTPUT"}
    # Bakes are looked at only where the render is known to use the zone.
    is_known = all(zone in usage.tracer.live_nodes for zone in zones)
    return bool(zones) and (not is_known or bool(list(_unbaked_starts(modifier, usage))))


def baked_files(modifier: Any, frames: "list[int]", usage: "scene_usage.Usage") -> "Iterator[str]":
    owner = modifier.id_data
    for cache in _point_caches(modifier):
        is_dense = modifier.type in ("CLOTH", "SOFT_BODY")
        yield from point_cache_files(cache, owner, frames, is_dense=is_dense)
    if modifier.type == "OCEAN" and modifier.is_cached:
        folder = scene_paths.absolute(modifier.filepath, owner)
        for frame in _clamped(frames, modifier.frame_start, modifier.frame_end):
            yield os.path.join(folder, f"disp_{frame:04d}.exr")
    elif modifier.type == "FLUID" and modifier.fluid_type == "DOMAIN":
        if _is_fluid_baked(modifier.domain_settings):
            yield from _fluid_files(modifier.domain_settings, frames)
    elif modifier.type == "NODES":
        for bake in _live_bakes(modifier, usage):
            is_packed, size = _bake_record(bake)
            folder = _bake_folder(modifier, bake)
            names = scene_paths.names_in(folder)
            if folder and not is_packed and (names or size):
                yield from (os.path.join(folder, name) for name in names[:1] or ["*.json"])


def cached_files(modifier: Any, frames: "list[int]", usage: "scene_usage.Usage") -> "Iterator[str]":
    """All that these frames may read, baked or not. `baked_files` are those that must be there."""
    owner = modifier.id_data
    for cache in _point_caches(modifier):
        yield from whole_point_cache(cache, owner)
    if modifier.type == "OCEAN" and modifier.is_cached:
        wanted = _clamped(frames, modifier.frame_start, modifier.frame_end)
        yield from _files_of_frames(scene_paths.absolute(modifier.filepath, owner), wanted)
    elif modifier.type == "FLUID" and modifier.fluid_type == "DOMAIN":
        domain = modifier.domain_settings
        root = scene_paths.absolute(domain.cache_directory, owner)
        shifted = [frame - domain.cache_frame_offset for frame in frames]
        wanted = _clamped(shifted, domain.cache_frame_start, domain.cache_frame_end)
        for name in (*FLUID_FOLDERS, "config", "guiding"):
            yield from _files_of_frames(os.path.join(root, name), wanted)
    elif modifier.type == "NODES":
        # A frame's geometry may lie in the blob of any earlier frame.
        folders = [
            os.path.dirname(_bake_folder(modifier, it)) for it in _live_bakes(modifier, usage)
        ]
        if not hasattr(modifier, "bakes"):
            folders = [
                scene_paths.absolute(getattr(modifier, "simulation_bake_directory", ""), owner)
            ]
        for folder in filter(None, folders):
            for name in ("meta", "blobs", "bdata"):
                yield from scene_paths.files_in(os.path.join(folder, name))


def whole_point_cache(cache: Any, owner: Any) -> "list[str]":
    """Motion blur and a cache's steps read the frames around the one that is rendered."""
    if not (cache.use_external or cache.use_disk_cache):
        return []
    folder, start, end = _point_cache_place(cache, owner)
    names = [it for it in scene_paths.names_in(folder) if it.startswith(start) and it.endswith(end)]
    return [os.path.join(folder, name) for name in names]


def point_cache_files(
    cache: Any, owner: Any, frames: "list[int]", is_dense: bool = False
) -> "list[str]":
    """A dense cache has a file for each frame. Of the others, any one file will do."""
    if not cache.use_external and not (cache.is_baked and cache.use_disk_cache):
        return []
    folder, start, end = _point_cache_place(cache, owner)
    wanted = _clamped(frames, cache.frame_start, cache.frame_end)
    paths = [os.path.join(folder, f"{start}{frame:06d}{end}") for frame in wanted]
    if not is_dense or cache.frame_step > 1 or cache.use_external:
        return whole_point_cache(cache, owner) or paths[:1]
    return paths


def _point_cache_place(cache: Any, owner: Any) -> "tuple[str, str, str]":
    """Its folder, and what stands before and after the frame in its files' names."""
    if cache.use_external:
        folder = scene_paths.absolute(cache.filepath, owner)
    else:
        library = owner.library if cache.use_library_path else None
        home, name = os.path.split(scene_paths.library_path(library))
        folder = os.path.join(home, "blendcache_" + os.path.splitext(name)[0])
    start = (cache.name or ("" if cache.use_external else owner.name.encode().hex().upper())) + "_"
    end = ".bphys" if cache.index < 0 else f"_{cache.index:02d}.bphys"
    return folder, start, end


def _files_of_frames(folder: str, frames: "list[int]") -> "Iterator[str]":
    wanted = set(frames)
    for name in scene_paths.names_in(folder):
        match = FRAME_NUMBER.search(name)
        if match and int(match[1]) in wanted:
            yield os.path.join(folder, name)


def _clamped(frames: "list[int]", first: int, last: int) -> "list[int]":
    return sorted({min(max(frame, first), last) for frame in frames})


def _point_caches(modifier: Any) -> "list[Any]":
    if modifier.type in ("CLOTH", "SOFT_BODY"):
        return [modifier.point_cache]
    if modifier.type == "DYNAMIC_PAINT" and modifier.canvas_settings:
        surfaces = modifier.canvas_settings.canvas_surfaces
        return [it.point_cache for it in surfaces if it.is_active and it.surface_format == "VERTEX"]
    if modifier.type == "PARTICLE_SYSTEM":
        system = modifier.particle_system
        settings = system.settings
        is_stepped = settings.physics_type in ("NEWTON", "BOIDS", "FLUID") and settings.count
        is_hair, is_emitter = settings.type == "HAIR", settings.type == "EMITTER"
        if (is_hair and system.use_hair_dynamics) or (is_emitter and is_stepped):
            return [system.point_cache]
    return []


def _unbaked_starts(modifier: Any, usage: "scene_usage.Usage") -> "Iterator[float]":
    """The first frame of each simulation that is not baked. That frame needs no other."""
    for cache in _point_caches(modifier):
        if not cache.is_baked and not cache.use_external:
            system = getattr(modifier, "particle_system", None)
            is_emitter = system and system.settings.type == "EMITTER"
            yield system.settings.frame_start if system and is_emitter else cache.frame_start
    if modifier.type == "FLUID" and modifier.fluid_type == "DOMAIN":
        if not _is_fluid_baked(modifier.domain_settings):
            yield modifier.domain_settings.cache_frame_start
    elif modifier.type == "NODES":
        for bake in _live_bakes(modifier, usage):
            is_packed, size = _bake_record(bake)
            is_baked = is_packed or size or scene_paths.names_in(_bake_folder(modifier, bake))
            if bake.node.type == "SIMULATION_OUTPUT" and not is_baked:
                has_own = bake.use_custom_simulation_frame_range
                yield bake.frame_start if has_own else usage.scene.frame_start
        if not hasattr(modifier, "bakes") and not _has_early_bake(modifier, usage):
            yield usage.scene.frame_start


def _has_early_bake(modifier: Any, usage: "scene_usage.Usage") -> bool:
    """Before Blender 4.0, all of a modifier's simulations were baked to one folder."""
    if not hasattr(modifier, "simulation_bake_directory"):
        return True
    folder = scene_paths.absolute(modifier.simulation_bake_directory, modifier.id_data)
    return bool(scene_paths.names_in(folder)) or not any(
        node.type == "SIMULATION_OUTPUT" and node.as_pointer() in usage.tracer.live_nodes
        for node in scene_nodes.nested_nodes(modifier.node_group)
    )


def _is_fluid_baked(domain: Any) -> bool:
    return bool(domain.cache_type != "REPLAY" and domain.has_cache_baked_data)


def _fluid_files(domain: Any, frames: "list[int]") -> "Iterator[str]":
    """A file for each frame, from any part of the cache: a liquid can do with only its mesh."""
    root = scene_paths.absolute(domain.cache_directory, domain.id_data)
    found: dict[int, str] = {}
    for folder in (os.path.join(root, name) for name in FLUID_FOLDERS):
        for name in scene_paths.names_in(folder):
            match = FRAME_NUMBER.search(name)
            if match:
                found.setdefault(int(match[1]), os.path.join(folder, name))
    for frame in (frame - domain.cache_frame_offset for frame in frames):
        if domain.cache_frame_start <= frame <= domain.cache_frame_end:
            yield found.get(frame) or os.path.join(root, "data", f"fluid_data_{frame:04d}.vdb")


def _live_bakes(modifier: Any, usage: "scene_usage.Usage") -> "list[Any]":
    bakes = [bake for bake in getattr(modifier, "bakes", ()) if getattr(bake, "node", None)]
    return [bake for bake in bakes if bake.node.as_pointer() in usage.tracer.live_nodes]


def _bake_folder(modifier: Any, bake: Any) -> str:
    own = bake.directory if bake.use_custom_path else ""
    if not own and not modifier.bake_directory:
        return ""
    folder = own or os.path.join(modifier.bake_directory, str(bake.bake_id))
    return os.path.join(scene_paths.absolute(folder, modifier.id_data), "meta")


def _bake_record(bake: Any) -> "tuple[bool, int]":
    """Whether the bake is packed into the file, and its size when it was baked."""
    if bpy.app.version < (4, 3):
        return False, 0
    import ctypes

    start = bake.as_pointer()
    if ctypes.c_int.from_address(start + BAKE_START_OFFSET).value != bake.frame_start:
        return True, 0  # another layout: better to say nothing than to raise a false alarm
    packed = ctypes.c_void_p.from_address(start + BAKE_PACKED_OFFSET).value
    return bool(packed), ctypes.c_int64.from_address(start + BAKE_SIZE_OFFSET).value
