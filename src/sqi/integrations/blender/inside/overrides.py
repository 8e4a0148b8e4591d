"""Changes the scene as the job's parameters ask."""

import os
import re
from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from sqi.integrations.blender.inside import compositor, scene_outputs
else:
    import compositor
    import scene_outputs

Warnings = list[tuple[str, str]]  # kind and text

MIN_SIDE, MAX_SIDE = 4, 65536
MOVIE_EXTENSION = re.compile(
    r"\.(mp4|m4v|mov|mkv|webm|avi|ogv|mpe?g|dvd|dv|flv|gif)$", re.IGNORECASE
)
RESOLUTION = re.compile(r"([1-9][0-9]{0,4}x[1-9][0-9]{0,4}|[1-9][0-9]{0,3}%)?")
# How C, Nuke and Houdini write a padded frame number.
FOREIGN_FRAME = re.compile(r"%(?:0([1-9]))?d(?![A-Za-z])|\$F([1-9])?(?![A-Za-z])")


class ParameterError(Exception):
    """A parameter that does not fit the scene. The message gives the fix."""


def choose(name: str, kind: str, choices: Any) -> Any:
    for choice in choices:
        if choice.name == name:
            return choice
    known = ", ".join(f"'{choice.name}'" for choice in choices)
    advice = f"Choose from {known}." if known else f"Add a {kind} to the scene."
    raise ParameterError(f"{bpy.data.filepath} has no {kind} named '{name}'. {advice}")


def apply(scene: Any, values: dict[str, str]) -> Warnings:
    render = scene.render
    warnings = _set_view_layer(scene, values.get("ViewLayer", ""))
    _set_camera(scene, values.get("Camera", ""))
    warnings += _set_samples(scene, int(values.get("Samples", 0)))
    _set_resolution(render, values.get("Resolution", "").replace(" ", "").lower())
    asked_format = _format_named(values.get("Format", "").strip())
    if asked_format:
        if render.is_movie_format:
            render.filepath = MOVIE_EXTENSION.sub("_", render.filepath)
        _set_format(render, asked_format)
        render.use_file_extension = True
    if values.get("OutputPath"):
        _set_output(scene, values["OutputPath"], asked_format, values["TaskFolder"])
    # Otherwise a retry would keep what an interrupted attempt left behind.
    render.use_overwrite = True
    render.use_placeholder = False
    return warnings


def require_images(scene: Any) -> None:
    if scene.render.is_movie_format:
        raise ParameterError(
            f"the scene '{scene.name}' writes a movie, which tasks cannot share. Submit the scene "
            "itself to have its frames encoded, or set Format to an image format, such as PNG."
        )


def _set_view_layer(scene: Any, name: str) -> Warnings:
    if not name:
        return []
    chosen = choose(name, "view layer", scene.view_layers)
    scene.render.use_single_layer = False
    for layer in scene.view_layers:
        layer.use = layer == chosen

    def reads_only_others(socket: Any) -> bool:
        layers = compositor.layers_read(compositor.upstream_nodes(socket), scene)
        return bool(layers) and name not in layers

    # These would write empty passes over those of the job that renders their layer.
    for node in compositor.file_output_nodes(scene):
        for socket in list(filter(reads_only_others, node.inputs)):
            node.id_data.links.remove(socket.links[0])
    tree = compositor.active_tree(scene)
    result = compositor.result_socket(tree) if tree else None
    if result is None or not reads_only_others(result):
        return []
    skipped = [it for it in compositor.upstream_nodes(result) if it.type != "R_LAYERS"]
    source = tree.nodes.new("CompositorNodeRLayers")
    source.scene, source.layer = scene, name
    for socket in result.node.inputs[1:]:  # older versions take alpha and depth separately
        for link in socket.links:
            tree.links.remove(link)
    tree.links.new(source.outputs[0], result)
    if all(node.type == "REROUTE" for node in skipped):
        return []
    text = f"the compositor does not read the view layer '{name}', so it is saved uncomposited."
    return [("substitution", text)]


def _set_camera(scene: Any, name: str) -> None:
    if name:
        # Markers switch the camera, on each frame and whenever one of them changes.
        for marker in scene.timeline_markers:
            marker.camera = None
        scene.camera = choose(name, "camera", [it for it in scene.objects if it.type == "CAMERA"])


def _set_samples(scene: Any, samples: int) -> Warnings:
    engine = scene.render.engine
    if not samples:
        return []
    if engine == "CYCLES":
        scene.cycles.samples = samples
        scene.cycles.use_layer_samples = "IGNORE"
    elif engine.startswith("BLENDER_EEVEE"):
        scene.eevee.taa_render_samples = samples
        for layer in scene.view_layers:
            layer.samples = 0
    else:
        return [("substitution", f"Samples does not apply to {engine}, which kept its own.")]
    return []


def _set_resolution(render: Any, text: str) -> None:
    if not RESOLUTION.fullmatch(text):
        raise ParameterError(f"Resolution is '{text}'. Write it like 1920x1080 or 50%.")
    if text.endswith("%"):
        render.resolution_percentage = int(text[:-1])
    elif text:
        sides = [int(side) for side in text.split("x")]
        if not all(MIN_SIDE <= side <= MAX_SIDE for side in sides):
            raise ParameterError(
                f"Resolution is {text}, but sides go from {MIN_SIDE} to {MAX_SIDE}."
            )
        render.resolution_x, render.resolution_y = sides
        render.resolution_percentage = 100


def _format_named(text: str) -> str:
    """Blender's name for a format that is given by that name or by its extension."""
    for name, extensions in scene_outputs.EXTENSIONS.items():
        spellings = [name, name.replace("_", ""), *(it[1:].upper() for it in extensions)]
        if text.upper().lstrip(".") in spellings:
            return name
    if text:
        known = ", ".join(scene_outputs.EXTENSIONS)
        raise ParameterError(f"Format is '{text}', which is no image format. Choose from {known}.")
    return ""


def _set_format(render: Any, name: str) -> None:
    settings = render.image_settings
    if settings.file_format == name:
        return
    if hasattr(settings, "media_type"):  # since Blender 5.0
        settings.media_type = "MULTI_LAYER_IMAGE" if name == "OPEN_EXR_MULTILAYER" else "IMAGE"
    try:
        settings.file_format = name
    except TypeError:
        raise ParameterError(f"Blender {bpy.app.version_string} cannot write {name}.") from None


def _set_output(scene: Any, path: str, asked_format: str, task_folder: str) -> None:
    render = scene.render
    if not path.startswith("//") and not scene_outputs.WINDOWS_PATH.match(path):
        path = os.path.join(task_folder, path)
        path = os.path.join(path, "") if os.path.isdir(path) else path
    name = re.split(r"[\\/]", path)[-1]
    folder = path[: len(path) - len(name)]
    if "#" not in name:
        name = FOREIGN_FRAME.sub(lambda it: "#" * int(it[1] or it[2] or 1), name, count=1)
    stem, extension = os.path.splitext(name)
    if MOVIE_EXTENSION.search(name):
        raise ParameterError(
            f"OutputPath names the movie {name}, but tasks write images. Write it like "
            f"{stem.rstrip('#._')}.####.png, and submit the scene with --movie."
        )
    if extension.lower() in scene_outputs.IMAGE_EXTENSIONS:
        if "#" not in stem:
            raise ParameterError(
                f"OutputPath ends in {name}, which has no place for the frame's number. Write it "
                f"like {stem}.####{extension}."
            )
        known = scene_outputs.EXTENSIONS.get(render.image_settings.file_format, ())
        if extension.lower() not in known:
            if asked_format:
                raise ParameterError(
                    f"OutputPath ends in {extension}, but Format is {asked_format}. Write it like "
                    f"{stem}{known[0]}, or leave Format out."
                )
            _set_format(render, _format_named(extension))
    render.filepath = _with_braces_kept(folder + name, scene)


def _with_braces_kept(path: str, scene: Any) -> str:
    """Doubles the braces that Blender 4.5 and later would take for a faulty path template."""
    if not scene_outputs.HAS_PATH_TEMPLATES:
        return path
    variables = set(scene_outputs.template_variables(scene, None)) - {"node_name"}
    return re.sub(
        r"\{(\w+)(?::[#.]+)?\}|[{}]",
        lambda it: it[0] if it[1] in variables else re.sub(r"([{}])", r"\1\1", it[0]),
        path,
    )
