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

_MOVIE_EXTENSION = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|ogv|mpe?g|dvd|dv|flv)$", re.IGNORECASE)
_MOVIE_FORMATS = ("FFMPEG", "AVI_JPEG", "AVI_RAW")
# The formats that ffmpeg reads. The first extension is the one that Blender writes.
_EXTENSIONS = {
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg"),
    "OPEN_EXR": (".exr",),
    "OPEN_EXR_MULTILAYER": (".exr",),
    "TIFF": (".tif", ".tiff"),
    "TARGA": (".tga",),
    "TARGA_RAW": (".tga",),
    "BMP": (".bmp",),
    "DPX": (".dpx",),
    "IRIS": (".rgb",),
    "HDR": (".hdr",),
    "JPEG2000": (".jp2", ".j2c"),
    "WEBP": (".webp",),
}
_IMAGE_EXTENSIONS = tuple(it for known in _EXTENSIONS.values() for it in known)


def movie_parameters(
    report: SceneReport, values: Mapping[str, str], movie: str | None
) -> dict[str, str]:
    """The values that both steps of a movie need. None at all if no movie is wanted."""
    scene_file, given_output = values["SceneFile"], values.get("OutputPath", "")
    output = _beside_scene(given_output or report.output_path, scene_file)
    given_format = values.get("Format", "").strip().upper()
    names_images = given_output.lower().endswith(_IMAGE_EXTENSIONS)
    is_movie = given_format in _MOVIE_FORMATS if given_format else report.is_movie
    names_movie = bool(_MOVIE_EXTENSION.search(given_output))
    if movie is None and not names_movie and (names_images or not is_movie):
        return {}
    if movie is None:
        movie = output if names_movie else _own_movie(report, scene_file)
    movie = _beside_scene(movie, scene_file)
    if not _MOVIE_EXTENSION.search(movie):
        raise InputError(
            f"the movie {movie!r} has no extension that tells its format; "
            "end it in .mp4, .mov, .mkv or .webm"
        )
    result = {"MovieFile": movie, "FrameRate": values.get("FrameRate") or f"{report.fps:.6g}"}
    if names_movie or (report.is_movie and not given_output):
        stem = _MOVIE_EXTENSION.sub("", movie)
        output = f"{stem}_frames{_separator(movie)}####"
    if is_movie and not names_images:
        result["Format"] = given_format = "PNG"
    image_format = given_format if given_format in _EXTENSIONS else report.file_format
    images = _image_pattern(output, image_format, keeps_extension=names_images)
    return result | {"OutputPath": images, "Images": images}


def _own_movie(report: SceneReport, scene_file: str) -> str:
    if not report.movie_path:
        raise InputError("the scene names no movie file; give one, as in --movie shot.mp4")
    if report.output_path.startswith("//"):
        # The reader may see the scene's folder under another name than the submitter does.
        reader = _flavour(report.path)
        relative = reader.relpath(report.movie_path, reader.dirname(report.path))
        return _beside_scene(f"//{relative}", scene_file)
    return report.movie_path


def _image_pattern(output: str, image_format: str, *, keeps_extension: bool) -> str:
    if not keeps_extension and image_format not in _EXTENSIONS:
        raise InputError(
            f"the scene's format, {image_format}, cannot be encoded as a movie; add -p Format=PNG"
        )
    stem, extension = ntpath.splitext(output)
    if extension.lower() not in _IMAGE_EXTENSIONS:
        stem = output
    if not keeps_extension and extension.lower() not in _EXTENSIONS[image_format]:
        extension = _EXTENSIONS[image_format][0]
    if not re.search(r"#[^/\\]*$", stem):
        stem += "####"
    return stem + extension


def _beside_scene(path: str, scene_file: str) -> str:
    """Resolves Blender's `//`, which the encoder does not know."""
    if not path.startswith("//"):
        return path
    flavour, relative = _flavour(scene_file), path[2:].replace("\\", "/")
    whole: str = flavour.normpath(flavour.join(flavour.dirname(scene_file), relative))
    return whole + _separator(scene_file) if not relative or relative.endswith("/") else whole


def _flavour(path: str) -> ModuleType:
    return posixpath if path.startswith("/") else ntpath


def _separator(path: str) -> str:
    return "/" if path.startswith("/") else "\\"
