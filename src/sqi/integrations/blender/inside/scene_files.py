"""The files that a render reads, and which of them are missing."""

import os
import re
import stat
from itertools import cycle
from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from sqi.integrations.blender.inside import scene_paths, scene_simulations, scene_usage
else:
    import scene_paths
    import scene_simulations
    import scene_usage

NUMBERED = re.compile(r"(.*?)(\d+)(\D*)$", re.DOTALL)
IMAGE_NAME = re.compile(r"\.(png|jpe?g|exr|tiff?|tx|tga|bmp|webp|dds|psd|dpx)$", re.IGNORECASE)
# Such as a Git LFS pointer or a web server's error page. Radiance and PPM images start as text.
NO_IMAGE = re.compile(rb"(?!#\?|P[1-7Ff]\s|<svg|<\?xml)[\t\n\r -~]+\Z|\0+\Z")
IMAGE_START_BYTES = 64
SIGNATURES = {".png": b"\x89PNG", ".jpg": b"\xff\xd8", ".jpeg": b"\xff\xd8", ".exr": b"v/1\x01"}
PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")
# Blender 3.4 has no `is_missing`, but marks a stand-in for lost data in the block's tag.
TAG_OFFSET, TAG_MISSING = 108, 1 << 6


def check_files(
    usage: "scene_usage.Usage", known_faults: "dict[str, str]"
) -> "tuple[list[dict[str, Any]], list[str]]":
    """Each file with its first user, and a message for each user that lacks files.

    A file in `known_faults` is not opened again, and the others are added to it.
    """
    reads: dict[str, dict[str, Any]] = {}
    messages = _check_libraries(usage, reads)
    for paths, users in _files(usage):
        used_by = scene_usage.describe(users)
        faults = []
        for path in paths:
            if path not in reads:
                if path not in known_faults:
                    known_faults[path] = _why_unreadable(path)
                fault = known_faults[path]
                reads[path] = {"path": path, "used_by": used_by, "exists": not fault}
                faults += [(path, fault)] if fault else []
        if faults:
            messages.append(_message(*faults[0], used_by, len(faults) - 1))
    return list(reads.values()), messages


def companion_files(usage: "scene_usage.Usage") -> "Iterator[str]":
    """What Blender reads if it is there, and silently does without. No check can ask for these."""
    for modifier, _, frames in usage.modifiers:
        yield from scene_simulations.cached_files(modifier, frames, usage)
    for scene, _, _ in usage.bodies:
        yield from scene_simulations.whole_point_cache(scene.rigidbody_world.point_cache, scene)
    for owner, detail, _, frames in usage.readers:
        if isinstance(owner, bpy.types.Node):
            for path in _node_files(owner, detail) if owner.type == "SCRIPT" else ():
                yield os.path.splitext(path)[0] + ".oso"
        elif isinstance(owner, bpy.types.MovieClip) and owner.source == "SEQUENCE":
            # Its length is that of the row of files from its first.
            yield from _any_of_sequence(scene_paths.absolute(owner.filepath, owner))
        elif isinstance(owner, bpy.types.CacheFile) and owner.is_sequence:
            near = {frame + step for frame in frames for step in (-1, 1)}  # for motion blur
            yield from _block_files(owner, detail, sorted(near))
        elif getattr(owner, "use_multiview", False) and owner.views_format == "INDIVIDUAL":
            is_image = isinstance(owner, bpy.types.ID)
            paths = _block_files(owner, detail, frames) if is_image else _strip_files(owner, frames)
            yield from (it for path in paths for it in _other_views(path))


def _other_views(path: str) -> "Iterator[str]":
    suffixes = {view.file_suffix for scene in bpy.data.scenes for view in scene.render.views}
    stem, extension = os.path.splitext(path)
    for own in filter(stem.endswith, suffixes):
        yield from (stem[: len(stem) - len(own)] + it + extension for it in sorted(suffixes))


def _message(path: str, fault: str, used_by: str, more: int = 0) -> str:
    if not path:
        return f"{used_by} names no file. Choose one in Blender."
    others = f", and so {'is 1 more' if more == 1 else f'are {more} more'} of its files"
    fix = "Restore it, or correct its path in Blender."
    if scene_paths.is_uploaded and fault == "is missing":
        fix = (
            "It was not uploaded: a job has only what its frames read when it was submitted. "
            "Submit the scene again with --upload."
        )
    elif os.name != "nt" and WINDOWS_PATH.match(path):
        fix = "That is a Windows path: make it relative in Blender, or add a path mapping rule."
    return f"{path} {fault}{others if more else ''}. It is read by {used_by}. {fix}"


def _why_unreadable(path: str) -> str:
    opened = scene_paths.as_opened(path)
    try:
        status = os.stat(opened)
        if not stat.S_ISREG(status.st_mode):
            return "is not a file"
        with open(opened, "rb", buffering=0) as file:
            start = file.read(IMAGE_START_BYTES)
            is_suspect = not start.startswith(SIGNATURES.get(path[path.rfind(".") :].lower(), b""))
            if start.startswith(SIGNATURES[".png"]):
                file.seek(max(0, status.st_size - len(PNG_END)))
                is_suspect = file.read(len(PNG_END)) != PNG_END
    except (FileNotFoundError, NotADirectoryError):
        return "is missing"
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    if not start:
        return "is empty"
    if IMAGE_NAME.search(path) and NO_IMAGE.match(start):
        return "holds no image"
    return "is damaged" if is_suspect and not _can_be_decoded(opened) else ""


def _can_be_decoded(path: str) -> bool:
    """Slow, but a wrong extension or bytes after the end do an image no harm."""
    with bpy.data.temp_data() as data:
        try:
            return bool(data.images.load(path).size[0])
        except RuntimeError:
            return False


def _check_libraries(usage: "scene_usage.Usage", reads: "dict[str, dict[str, Any]]") -> "list[str]":
    messages: dict[Any, str] = {}
    for block, users in usage.blocks.items() if bpy.data.libraries else ():
        if block.override_library and block.override_library.reference:
            block = block.override_library.reference
        library = block.library
        if library is None or library.packed_file or getattr(block, "is_linked_packed", False):
            continue
        path = scene_paths.library_path(library)
        used_by = scene_usage.describe(users)
        if path not in reads:
            reads[path] = {"path": path, "used_by": used_by, "exists": not _why_unreadable(path)}
        if not reads[path]["exists"]:
            messages.setdefault(library, _message(path, _why_unreadable(path), used_by))
        elif _is_stand_in(block):
            messages[block] = (
                f"{used_by} is linked from {path}, where Blender cannot find it. Restore it "
                "there, or link it again."
            )
    return list(messages.values())


def _is_stand_in(block: Any) -> bool:
    if hasattr(block, "is_missing"):
        return bool(block.is_missing)
    if bpy.app.version >= (3, 5):
        return False
    import ctypes

    return bool(ctypes.c_int.from_address(block.as_pointer() + TAG_OFFSET).value & TAG_MISSING)


def _files(usage: "scene_usage.Usage") -> "Iterator[tuple[Iterable[str], tuple[str, ...]]]":
    for owner, detail, users, frames in usage.readers:
        if isinstance(owner, bpy.types.Node):
            yield _node_files(owner, detail), users
        elif not isinstance(owner, bpy.types.ID):
            yield _strip_files(owner, frames), users
        elif not getattr(owner, "packed_file", None) and not (
            owner.library and _is_stand_in(owner)
        ):
            yield _block_files(owner, detail, frames), users
    for modifier, users, frames in usage.modifiers:
        if modifier.type == "MESH_CACHE" or getattr(modifier, "is_external", False):
            if modifier.filepath:
                yield [scene_paths.absolute(modifier.filepath, modifier.id_data)], users
        else:
            yield scene_simulations.baked_files(modifier, frames, usage), users
    for scene, users, frames in usage.bodies:
        cache = scene.rigidbody_world.point_cache
        yield scene_simulations.point_cache_files(cache, scene, frames), users


def _block_files(block: Any, image_user: Any, frames: "list[int]") -> "Iterable[str]":
    path = scene_paths.absolute(block.filepath, block)
    if isinstance(block, bpy.types.Image):
        return _image_files(block, path, image_user, frames)
    if not path or block.filepath == "<builtin>":
        return []
    if isinstance(block, bpy.types.MovieClip) and block.source == "SEQUENCE":
        # A clip counts from the number in its file's name, and is blank beyond its ends.
        match = NUMBERED.match(os.path.splitext(os.path.basename(path))[0])
        places = [frame - block.frame_start + block.frame_offset for frame in frames]
        length = max(block.frame_duration, 1)
        first = int(match[2]) if match else 0
        return _numbered(path, [first + place for place in places if 0 <= place < length])
    if isinstance(block, bpy.types.Volume) and block.is_sequence:
        return _numbered(path, _volume_frames(block, frames))
    if isinstance(block, bpy.types.CacheFile):
        layers = [it.filepath for it in block.layers if not it.hide_layer]
        times = scene_usage.values_at(block, "frame", frames) if block.override_frame else frames
        own = _numbered(path, map(int, times)) if block.is_sequence else [path]
        return own + [scene_paths.absolute(layer, block) for layer in layers]
    return [path]


def _image_files(image: Any, path: str, user: Any, frames: "list[int]") -> "Iterable[str]":
    source = image.source
    if source in ("GENERATED", "VIEWER"):
        return []
    if source == "TILED":
        tiles = [it.number for it in image.tiles if not getattr(it, "is_generated_tile", False)]
        return [_tile_path(path, number) for number in tiles] if path else []
    if source != "SEQUENCE":
        return [path]
    if user is None:
        # Nodes compute the frame, so all that can be asked is that the sequence is there.
        return _any_of_sequence(path)
    offsets = cycle(scene_usage.values_at(user, "frame_offset", frames))
    return _numbered(path, (_image_frame(user, frame, next(offsets)) for frame in frames))


def _image_frame(user: Any, frame: int, offset: int) -> int:
    length: int = user.frame_duration
    if length == 0:
        return 0
    place: int = frame - user.frame_start + 1
    if user.use_cyclic:
        place = place % length or length
    return min(max(place, 0), length) + offset


def _volume_frames(volume: Any, frames: "list[int]") -> "Iterator[int]":
    length, mode = volume.frame_duration, volume.sequence_mode
    offsets = cycle(scene_usage.values_at(volume, "frame_offset", frames))
    for frame in frames if length else ():
        place, offset = frame - volume.frame_start + 1, next(offsets)
        if mode == "EXTEND":
            place = min(max(place, 1), length)
        elif mode == "REPEAT":
            place = place % length or length
        elif mode == "PING_PONG":
            period = max(2 * length - 2, 1)
            place = place % period or period
            place = place if place <= length else 2 * length - place
        if 1 <= place <= length:
            yield place + offset


def _tile_path(path: str, number: int) -> str:
    row, column = divmod(number - 1001, 10)
    return path.replace("<UDIM>", str(number)).replace("<UVTILE>", f"u{column + 1}_v{row + 1}")


def _numbered(path: str, numbers: "Iterable[int]") -> "list[str]":
    """The path with each number in place of the last one in its name."""
    folder, name = os.path.split(path)
    stem, extension = os.path.splitext(name)
    match = NUMBERED.match(stem)
    wanted = sorted({max(number, 0) for number in numbers})
    if match is None:
        return [path] if wanted else []
    start, digits, end = os.path.join(folder, match[1]), len(match[2]), match[3] + extension
    return [f"{start}{number:0{digits}d}{end}" for number in wanted]


def _any_of_sequence(path: str) -> "list[str]":
    folder, name = os.path.split(path)
    shape = re.sub(r"\d+", "#", name)
    names = [it for it in scene_paths.names_in(folder) if re.sub(r"\d+", "#", it) == shape]
    return [os.path.join(folder, it) for it in names] or [path]


def _node_files(node: Any, written: str) -> "list[str]":
    path = scene_paths.absolute(written, node.id_data)
    compiled = os.path.splitext(path)[0] + ".oso"
    # Cycles does without a shader's source where it finds the shader compiled.
    is_compiled = node.type == "SCRIPT" and not os.path.exists(path) and os.path.exists(compiled)
    return [compiled if is_compiled else path]


def _strip_files(strip: Any, frames: "list[int]") -> "list[str]":
    if strip.type == "MOVIE":
        return [scene_paths.absolute(strip.filepath, strip.id_data)]
    folder = scene_paths.absolute(strip.directory, strip.id_data)
    elements = (strip.strip_elem_from_frame(frame) for frame in frames)
    return [os.path.join(folder, name) for name in sorted({it.filename for it in elements if it})]
