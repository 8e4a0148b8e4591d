"""The files that a render of a scene writes, and what would stop it from writing them."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from sqi.integrations.blender.inside import compositor
else:
    import compositor

MAIN_OUTPUT = "the scene's output"

# By format. Blender adds the first, and keeps a name that has any of them.
EXTENSIONS = {
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg"),
    "OPEN_EXR": (".exr",),
    "OPEN_EXR_MULTILAYER": (".exr",),
    "TIFF": (".tif", ".tiff"),
    "TARGA": (".tga",),
    "TARGA_RAW": (".tga",),
    "BMP": (".bmp",),
    "IRIS": (".rgb",),
    "JPEG2000": (".jp2", ".j2c"),
    "CINEON": (".cin",),
    "DPX": (".dpx",),
    "HDR": (".hdr",),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
}
IMAGE_EXTENSIONS = {extension for each in EXTENSIONS.values() for extension in each}
HAS_PATH_TEMPLATES = bpy.app.version >= (4, 5)
TEMPLATE = re.compile(r"\{\{|\}\}|\{(\w+)(?::(#*)(\.?)(#*))?\}")
WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")


def expected_outputs(scene: Any, frame: int) -> list[tuple[str, str]]:
    """Each file of the frame, with what writes it. The main pictures come first."""
    render = scene.render
    # frame_path's own `view` gives f_L.0001.png where Blender writes f.0001_L.png.
    path = render.frame_path(frame=frame)
    suffixes = _view_suffixes(render, render.image_settings)
    outputs = []
    for suffix in suffixes:
        names = [_with_suffix(path, suffix)]
        if len(suffixes) == 1:  # older versions do not mark a view that is alone
            names.insert(0 if bpy.app.version < (4, 0) else 1, path)
        outputs.append((_latest(names), MAIN_OUTPUT))
    for node, pattern, settings in _node_patterns(scene):
        numbered = _with_frame(_absolute(_expand_template(pattern, scene, node)), frame)
        for suffix in _view_suffixes(render, settings):
            # The suffix goes before the last dot, either before or after the extension is added.
            names = [
                _with_suffix(_with_extension(numbered, render, settings), suffix),
                _with_extension(_with_suffix(numbered, suffix), render, settings),
            ]
            if bpy.app.version < (4, 1) or settings.file_format == "OPEN_EXR_MULTILAYER":
                names.reverse()
            outputs.append((_latest(names), _name(node)))
    return list(dict.fromkeys(outputs))


def output_problems(scene: Any, frames: Sequence[int]) -> list[dict[str, Any]]:
    """A problem for each output that cannot be written from this machine. Nothing is created."""
    patterns = [(scene.render.filepath, MAIN_OUTPUT)]
    patterns += [(pattern, _name(node)) for node, pattern, _ in _node_patterns(scene)]
    faults: dict[str, str] = {}
    for pattern, writer in patterns:
        if os.name != "nt" and WINDOWS_PATH.match(pattern):
            folder = re.sub(r"[\\/]+[^\\/]*$", "", pattern)
            faults.setdefault(
                writer,
                f"{folder}: that is a Windows path. Use a path that starts with //, or add a "
                "path mapping rule.",
            )
        elif not os.path.isabs(_absolute(_expand_template(pattern, scene, None))):
            faults.setdefault(
                writer,
                f"'{pattern}': that is not a full path, so the files would be lost with the "
                "task's folder. Start it with // to write beside the scene.",
            )
    # Blender puts the frame's number only in a file's name, so one frame shows every folder.
    for path, writer in expected_outputs(scene, next(iter(frames), scene.frame_start)):
        cause = _why_unwritable(os.path.dirname(path))
        if cause:
            faults.setdefault(writer, f"{os.path.dirname(path)}: {cause}. Choose another folder.")
    return [
        {
            "kind": "unwritable-output",
            "message": f"{writer} cannot save to {fault}",
            "is_failure": True,
        }
        for writer, fault in faults.items()
    ]


def template_variables(scene: Any, node: Any) -> dict[str, Any]:
    """What a name in braces stands for in an output path, since Blender 4.5."""
    render = scene.render
    folder, name = os.path.split(os.path.splitext(bpy.data.filepath)[0])
    return {
        "blend_name": name,
        "blend_name_lib": name,
        "blend_dir": folder,
        "blend_dir_lib": folder,
        "fps": render.fps / render.fps_base,
        "resolution_x": render.resolution_x * render.resolution_percentage // 100,
        "resolution_y": render.resolution_y * render.resolution_percentage // 100,
        "scene_name": scene.name,
        "camera_name": scene.camera.name if scene.camera else "",
        "node_name": node.name if node else "",
    }


def _name(node: Any) -> str:
    return f"the File Output node '{node.label or node.name}'"


def _node_patterns(scene: Any) -> Iterator[tuple[Any, str, Any]]:
    """The node, path pattern and format of each file that the compositor writes."""
    for node in compositor.file_output_nodes(scene):
        is_fed = [compositor.gets_picture(socket, scene) for socket in node.inputs]
        has_items = hasattr(node, "file_output_items")  # since Blender 5.0
        base = os.path.join(node.directory, node.file_name) if has_items else node.base_path
        if node.format.file_format == "OPEN_EXR_MULTILAYER":
            if any(is_fed):
                yield node, base, node.format
            continue
        for index, slot in enumerate(node.file_output_items if has_items else node.file_slots):
            if not is_fed[index]:
                continue
            if has_items:
                pattern, has_own_format = base + slot.name, slot.override_node_format
            else:
                pattern = os.path.join(base, slot.path.lstrip("/")) if base else slot.path
                has_own_format = not slot.use_node_format
            yield node, pattern, slot.format if has_own_format else node.format


def _view_suffixes(render: Any, settings: Any) -> list[str]:
    """What marks each view's file. One empty suffix if there is only one file."""
    # A multilayer file cannot hold a stereo pair side by side, whatever its setting says.
    is_layered = settings.file_format == "OPEN_EXR_MULTILAYER"
    shared = ("MULTIVIEW",) if is_layered else ("MULTIVIEW", "STEREO_3D")
    if not render.use_multiview or settings.views_format in shared:
        return [""]
    views = [view for view in render.views if view.use]
    if render.views_format == "STEREO_3D":
        views = [view for view in views if view.name in ("left", "right")]
    return [view.file_suffix for view in views] or [""]


def _latest(names: list[str]) -> str:
    """Of the names that Blender's versions give one file, the last written, or else the first."""
    existing = [name for name in names if os.path.exists(name)] if len(set(names)) > 1 else []
    return max(existing, key=os.path.getmtime, default=names[0])


def _with_suffix(path: str, suffix: str) -> str:
    stem, extension = os.path.splitext(path)
    return stem + suffix + extension


def _expand_template(pattern: str, scene: Any, node: Any) -> str:
    def value_of(match: re.Match[str]) -> str:
        name, whole, point, decimals = match.groups()
        if name is None:
            return match[0][0]
        value = template_variables(scene, node).get(name, match[0])
        if isinstance(value, str):
            return value
        if decimals:
            return f"{value:0{len(whole) + 1 + len(decimals)}.{len(decimals)}f}"
        if whole and not point:
            return f"{round(value):0{len(whole)}d}"
        return repr(float(value)) if isinstance(value, float) else str(value)

    return TEMPLATE.sub(value_of, pattern) if HAS_PATH_TEMPLATES else pattern


def _absolute(path: str) -> str:
    # Blender takes either slash on every system.
    path = path if os.name == "nt" else path.replace("\\", "/")
    if path.startswith("//"):
        return os.path.join(os.path.dirname(bpy.data.filepath), path[2:].lstrip("/"))
    return path


def _with_frame(path: str, frame: int) -> str:
    folder, name = os.path.split(path)
    match = re.fullmatch(r"(.*?)(#+)([^#]*)", name)
    head, signs, tail = match.groups() if match else (name, "####", "")
    number = "-" * (frame < 0) + str(abs(frame)).zfill(len(signs))
    return os.path.join(folder, head + number + tail)


def _with_extension(path: str, render: Any, settings: Any) -> str:
    if not render.use_file_extension:
        return path
    known = EXTENSIONS.get(settings.file_format, ("",))
    if settings.file_format == "JPEG2000" and settings.jpeg2k_codec == "J2K":
        known = (".j2c",)
    stem, extension = os.path.splitext(path)
    if extension.lower() in known:
        return path
    return (stem if extension.lower() in IMAGE_EXTENSIONS else path) + known[0]


def _why_unwritable(folder: str) -> str:
    while folder != os.path.dirname(folder) and not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not os.path.exists(folder):
        return f"{folder} does not exist"
    if not os.path.isdir(folder):
        return f"{folder} is not a folder"
    return "" if os.access(folder, os.W_OK | os.X_OK) else f"{folder} cannot be written"
