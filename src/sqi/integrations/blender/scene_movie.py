"""Where a movie's frames go, and where the movie does.

A movie cannot be rendered in pieces, so the job renders images and then encodes them. The encoder
is told the images' names in advance, so the output pattern is spelt out in full.
"""

import ntpath
import posixpath
import re
from collections.abc import Mapping
from types import ModuleType

from sqi.errors import InputError
from sqi.integrations.blender.report import SceneReport
from sqi.model.frames.frame_ranges import read_ranges
from sqi.model.parameter_errors import ParameterError
from sqi.model.versions import numeric_parts

_MOVIE_EXTENSION = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|ogv|mpe?g|dvd|dv|flv|gif)$", re.I)
_MOVIE_FORMATS = ("FFMPEG", "AVI_JPEG", "AVI_RAW")
# The first extension is the one that Blender writes.
_EXTENSIONS = {
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg"),
    "OPEN_EXR": (".exr",),
    "OPEN_EXR_MULTILAYER": (".exr",),
    "TIFF": (".tif", ".tiff"),
    "TARGA": (".tga",),
    "TARGA_RAW": (".tga",),
    "BMP": (".bmp",),
    "CINEON": (".cin",),
    "DPX": (".dpx",),
    "IRIS": (".rgb",),
    "HDR": (".hdr",),
    "JPEG2000": (".jp2", ".j2c"),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
}
_IMAGE_EXTENSIONS = tuple(it for known in _EXTENSIONS.values() for it in known)
_FRAME_MARK = re.compile(r"#[^/\\]*$")
# How C, Nuke and Houdini write a padded frame number, in a file's name.
_FOREIGN_FRAME = re.compile(r"(?:%(?:0([1-9]))?d|\$F([1-9])?)(?![A-Za-z])(?=[^/\\]*$)")


def check_output_parameters(values: Mapping[str, str]) -> None:
    """Refuses at once what every task would refuse."""
    given_format = values.get("Format", "").strip().upper()
    is_image = given_format and given_format not in _MOVIE_FORMATS
    known = _extensions_of(given_format) if is_image else _IMAGE_EXTENSIONS
    stem, extension = ntpath.splitext(values.get("OutputPath", ""))
    if extension.lower() not in _IMAGE_EXTENSIONS:
        return
    if extension.lower() not in known:
        raise _refusal(
            "OutputPath",
            f"OutputPath ends in {extension}, but Format is {given_format}; "
            f"write it like {stem}{known[0]}, or leave Format out",
        )
    if not _FRAME_MARK.search(stem) and not _FOREIGN_FRAME.search(stem):
        raise _refusal(
            "OutputPath",
            f"OutputPath has no place for the frame's number; write it like {stem}.####{extension}",
        )


def asks_for_movie(values: Mapping[str, str]) -> bool:
    """Whatever the scene says."""
    names_movie = bool(_MOVIE_EXTENSION.search(values.get("OutputPath", "")))
    return names_movie or values.get("Format", "").strip().upper() in _MOVIE_FORMATS


def movie_parameters(
    report: SceneReport, values: Mapping[str, str], movie: str | None
) -> dict[str, str]:
    """The values that both steps of a movie need. None at all if no movie is wanted."""
    scene_file, given_output = values["SceneFile"], values.get("OutputPath", "")
    given_format = values.get("Format", "").strip().upper()
    names_images = given_output.lower().endswith(_IMAGE_EXTENSIONS)
    names_movie = bool(_MOVIE_EXTENSION.search(given_output))
    is_movie = given_format in _MOVIE_FORMATS if given_format else report.is_movie
    if movie is None and not names_movie and (names_images or not is_movie):
        return {}
    output = _expand(given_output or report.output_path, report, scene_file)
    output = _beside_scene(output, scene_file)
    if movie is None:
        movie = output if names_movie else _own_movie(report, given_output, values["Frames"])
    movie = _beside_scene(movie, scene_file)
    if not _MOVIE_EXTENSION.search(movie):
        raise _refusal(
            "MovieFile",
            f"the movie {movie!r} has no extension that tells its format; give it a name "
            "that ends in .mp4, .mov, .mkv or .webm",
        )
    result = {"MovieFile": movie, "FrameRate": values.get("FrameRate") or f"{report.fps:.6g}"}
    if names_movie or (report.is_movie and not given_output):
        output = f"{_MOVIE_EXTENSION.sub('', movie)}_frames{_separator(movie)}"
    if is_movie:
        result["Format"] = given_format = "" if names_images else "PNG"
    stem, extension = ntpath.splitext(output)
    if not names_images:
        known = _extensions_of(given_format or report.file_format)
        stem = stem if extension.lower() in _IMAGE_EXTENSIONS else output
        extension = extension if extension.lower() in known else known[0]
    if extension.lower() in _EXTENSIONS["CINEON"]:
        raise ParameterError(
            "ffmpeg cannot read Cineon images; add -p Format=DPX, or -p Format=PNG",
            {"Format": "ffmpeg cannot read Cineon images; write DPX or PNG"},
        )
    stem = _with_frame_mark(stem)
    images = stem + _first_view(report) + extension
    return result | {"OutputPath": stem + extension, "Images": images}


def _refusal(parameter: str, message: str) -> ParameterError:
    return ParameterError(message, {parameter: message})


def _own_movie(report: SceneReport, given_output: str, frames: str) -> str:
    if not report.movie_path:
        raise ParameterError(
            "the scene names no movie file; give one, as in --movie shot.mp4",
            {"MovieFile": "the scene names no movie file, so write one here"},
        )
    output = given_output or report.output_path
    own_name = ntpath.basename(report.movie_path)
    name = _named_for_frames(own_name, report, frames)
    if "{" in output:
        return report.movie_path.removesuffix(own_name) + name
    # A worker that read the scene may know the folder by another name than the submitter does.
    return output.removesuffix(re.split(r"[/\\]", output)[-1]) + name


def _named_for_frames(name: str, report: SceneReport, frames: str) -> str:
    """Blender puts the range in a movie's name, so a test of a few frames spares the whole one."""
    try:
        ends = [end for part in read_ranges(frames) for end in (part[0], part[-1])]
    except InputError:
        return name  # preparing the job refuses them
    first, last = min(ends), max(ends)
    if first == report.frame_start and 0 <= report.frame_end - last < report.frame_step:
        return name
    for width in range(10, 0, -1):
        saved = f"{report.frame_start:0{width}}-{report.frame_end:0{width}}"
        before, found, after = name.rpartition(saved)
        if found:
            return f"{before}{first:0{width}}-{last:0{width}}{after}"
    return name


def _extensions_of(image_format: str) -> tuple[str, ...]:
    """A format goes by Blender's name for it, or by its extension."""
    for name, extensions in _EXTENSIONS.items():
        spellings = (name, name.replace("_", ""), *(it[1:].upper() for it in extensions))
        if image_format.lstrip(".") in spellings:
            return extensions
    raise _refusal(
        "Format",
        f"{image_format[:40]} is no image format; set Format to one of {', '.join(_EXTENSIONS)}",
    )


def _with_frame_mark(stem: str) -> str:
    if not _FRAME_MARK.search(stem):
        stem = _FOREIGN_FRAME.sub(lambda it: "#" * int(it[1] or it[2] or 1), stem, count=1)
    return stem if _FRAME_MARK.search(stem) else stem + "####"


def _first_view(report: SceneReport) -> str:
    """Its suffix, such as _L, if each view has its own file."""
    stems = [
        ntpath.splitext(it.path)[0]
        for it in report.writes
        if it.used_by == report.writes[0].used_by
    ]
    if len(stems) < 2:
        return ""
    return stems[0][len(posixpath.commonprefix(stems).rstrip("_.-")) :]


def _expand(path: str, report: SceneReport, scene_file: str) -> str:
    """Fills in the variables that Blender 4.5 and later know, since the encoder does not."""
    if numeric_parts(report.saved_version) < (4, 5):
        return path
    name = ntpath.splitext(ntpath.basename(scene_file))[0]
    folder = _flavour(scene_file).dirname(scene_file)
    variables: dict[str, str | float] = {
        **dict.fromkeys(("blend_name", "blend_name_lib"), name),
        **dict.fromkeys(("blend_dir", "blend_dir_lib"), folder),
        "scene_name": report.scene,
        "camera_name": report.camera,
        "fps": report.fps,
        "resolution_x": report.resolution_x,
        "resolution_y": report.resolution_y,
    }

    def fill(match: re.Match[str]) -> str:
        value = variables.get(match[1], match[0])
        if isinstance(value, str):
            return value
        return f"{round(value):0{len(match[2])}d}" if match[2] else f"{value:.6g}"

    return re.sub(r"\{(\w+)(?::(#*)[#.]*)?\}", fill, path)


def _beside_scene(path: str, scene_file: str) -> str:
    """Resolves Blender's `//`, which the encoder does not know."""
    if not path.startswith("//"):
        return path
    flavour, relative = _flavour(scene_file), path[2:].replace("\\", "/").lstrip("/")
    whole: str = flavour.normpath(flavour.join(flavour.dirname(scene_file), relative))
    return whole + _separator(scene_file) if not relative or relative.endswith("/") else whole


def _flavour(path: str) -> ModuleType:
    return posixpath if path.startswith("/") else ntpath


def _separator(path: str) -> str:
    return "/" if path.startswith("/") else "\\"
