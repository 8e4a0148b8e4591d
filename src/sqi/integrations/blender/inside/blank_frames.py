"""Finds pictures with nothing in them. Decoding is slow, so most are cleared by their bytes."""

import os
import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import bpy  # type: ignore[import-not-found]

DITHER = 2.5 / 255  # the noise that Blender adds to a flat colour in an 8-bit file
JPEG_DITHER = 2 * DITHER  # compression spreads it
ROUNDING = 1e-4
# A flat colour, dithered and filtered, has fewer different bytes than this.
MAX_FLAT_BYTE_VALUES = 64
# And compressed, it takes less than this, after the file's header.
MAX_FLAT_BYTES_PER_PIXEL = 0.15
MAX_FLAT_JPEG_BYTES_PER_PIXEL = 0.02
# The lengths of their runs take any value, so their bytes clear nothing.
RUN_LENGTH_FORMATS = ("TARGA", "IRIS")
HEADER_BYTES = 8192
SAMPLES, SAMPLE_BYTES = 64, 1024
PIXELS_TRIED_FIRST = 4001  # a prime, so that they fall in no single column


def describe(path: str, scene: Any) -> str:
    """How the picture is blank, or nothing if it is not."""
    render = scene.render
    pixel_count = (
        render.resolution_x * render.resolution_y * (render.resolution_percentage / 100) ** 2
    )
    is_packed = render.image_settings.file_format in RUN_LENGTH_FORMATS
    with open(path, "rb") as file:
        if not is_packed and not _may_be_flat(file, pixel_count):
            return ""
    if render.image_settings.file_format == "OPEN_EXR_MULTILAYER":
        return "every layer is one flat colour" if _are_layers_flat(path) else ""
    with bpy.data.temp_data() as data:
        image = data.images.load(path)
        dither = JPEG_DITHER if render.image_settings.file_format == "JPEG" else DITHER
        channels, tolerance = image.channels, ROUNDING if image.is_float else dither
        pixels = array("f", [0]) * len(image.pixels)
        image.pixels.foreach_get(pixels)
    if not pixels:
        return ""
    stride = channels * (len(pixels) // channels // PIXELS_TRIED_FIRST or 1)
    for step in (stride, channels):
        planes = (pixels[channel::step] for channel in range(channels))
        if any(max(plane) - min(plane) > tolerance for plane in planes):
            return ""
    if max(pixels[: min(3, channels)]) > tolerance:
        return "every pixel has the same colour"
    return "every pixel is " + ("transparent" if channels == 4 and not pixels[3] else "black")


def _are_layers_flat(path: str) -> bool:
    """Blender's own API gives no pixels of such a file."""
    try:
        import OpenImageIO  # type: ignore[import-not-found]
    except ImportError:  # older builds, and those of some Linux distributions
        return False
    for part in range(OpenImageIO.ImageBuf(path).nsubimages):
        stats = OpenImageIO.ImageBufAlgo.computePixelStats(OpenImageIO.ImageBuf(path, part, 0))
        if any(high - low > ROUNDING for low, high in zip(stats.min, stats.max, strict=True)):
            return False
    return True


def _may_be_flat(file: BinaryIO, pixel_count: float) -> bool:
    size = os.fstat(file.fileno()).st_size
    head = file.read(8)
    if head.startswith(b"\x89PNG"):
        return _has_few_values(_png_rows(file))
    if head.startswith(b"\xff\xd8"):
        return size < HEADER_BYTES + MAX_FLAT_JPEG_BYTES_PER_PIXEL * pixel_count
    if size < HEADER_BYTES + MAX_FLAT_BYTES_PER_PIXEL * pixel_count:
        return True
    return _has_few_values(_samples(file, size))


def _has_few_values(blocks: Iterable[bytes]) -> bool:
    seen = b""
    for block in blocks:
        seen += bytes(set(block.translate(None, seen)))
        if len(seen) > MAX_FLAT_BYTE_VALUES:
            return False
    return True


def _png_rows(file: BinaryIO) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    for head in iter(lambda: file.read(8), b""):
        length, kind = struct.unpack(">I4s", head)
        body = file.read(length + 4)[:length]
        while kind == b"IDAT" and body:
            yield inflater.decompress(body, 16 * SAMPLE_BYTES)
            body = inflater.unconsumed_tail


def _samples(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Evenly spaced parts of a file that may be uncompressed, without its header and trailer."""
    for offset in range(HEADER_BYTES, size - HEADER_BYTES, max(SAMPLE_BYTES, size // SAMPLES)):
        file.seek(offset)
        yield file.read(SAMPLE_BYTES)
