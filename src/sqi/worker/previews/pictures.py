"""From an image file to a small JPEG."""

import importlib
import io
import os
import stat
from contextlib import suppress
from typing import BinaryIO

from PIL import Image, UnidentifiedImageError

from sqi.extras import describe_missing_extra
from sqi.worker.previews.limits import LONGEST_SIDE_PIXELS, MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS

# Not all that Pillow knows: for some formats it starts other programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "TGA", "BMP", "WEBP")
_BACKDROP = (48, 48, 48)
_JPEG_QUALITY = 85

Image.MAX_IMAGE_PIXELS = None  # check_size has our own limit


def is_exr(path: str) -> bool:
    return path.lower().endswith(".exr")


def load_decoders(path: str) -> None:
    """Import now whatever this file, or another of its kind, may need."""
    Image.init()
    if is_exr(path):
        with suppress(ImportError):
            importlib.import_module("sqi.worker.previews.exr")


def check_size(width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS:
        raise ValueError(f"it has {width} x {height} pixels, and the limit is {MAX_IMAGE_PIXELS:,}")


def make_preview(path: str) -> bytes:
    with _open_regular(path) as file:
        image = _eight_bit(_read_exr(path) if is_exr(path) else _read(file))
        image.thumbnail((LONGEST_SIDE_PIXELS, LONGEST_SIDE_PIXELS))
        # A new image, so that none of the file's metadata travels.
        preview = Image.new("RGB", image.size, _BACKDROP)
        preview.paste(image, mask=image if image.mode == "RGBA" else None)
    jpeg = io.BytesIO()
    preview.save(jpeg, "JPEG", quality=_JPEG_QUALITY)
    return jpeg.getvalue()


def _open_regular(path: str) -> BinaryIO:
    status = os.stat(path)  # first, because opening a device can act on it
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    if status.st_size > MAX_IMAGE_BYTES:
        raise ValueError(f"it is larger than {MAX_IMAGE_BYTES // 1024**3} GiB")
    return open(path, "rb")


def _read(file: BinaryIO) -> Image.Image:
    try:
        image = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        raise ValueError(f"it is not a readable {', '.join(_FORMATS)} or .exr file") from None
    check_size(*image.size)
    image.draft("RGB", (2 * LONGEST_SIDE_PIXELS, 2 * LONGEST_SIDE_PIXELS))
    return image


def _read_exr(path: str) -> Image.Image:
    try:
        from sqi.worker.previews.exr import read_exr
    except ImportError:
        raise ValueError(describe_missing_extra("EXR", "exr")) from None
    return read_exr(path, check_size)


def _eight_bit(image: Image.Image) -> Image.Image:
    # Pillow's own conversion of these would clip instead of scaling.
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda level: level / 257).convert("L")
    elif image.mode == "F":
        image = image.point(lambda level: level * 255).convert("L")
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)
