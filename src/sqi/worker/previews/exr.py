"""Reads the main picture of an OpenEXR file. Needs the `exr` extra."""

from collections.abc import Callable
from typing import Any

import numpy as np
import OpenEXR
from PIL import Image

from sqi.worker.previews.limits import LONGEST_SIDE_PIXELS

_MAIN_LAYERS = ("", "combined", "beauty", "rgba")


def read_exr(path: str, check_size: Callable[[int, int], None]) -> Image.Image:
    """In sRGB, and over black, since its colours are premultiplied."""
    for part in OpenEXR.File(path, header_only=True).parts:
        (left, top), (right, bottom) = part.header["dataWindow"]
        check_size(int(right) - int(left) + 1, int(bottom) - int(top) + 1)
    planes = {
        name: channel.pixels
        for part in reversed(OpenEXR.File(path, separate_channels=True).parts)
        for name, channel in part.channels.items()
    }
    if not planes:  # the library prints the cause, and does not raise it
        raise ValueError("it is damaged, or its channels together pass the limit of memory")
    linear = np.stack([_shrunk(planes[name]) for name in _colour_channels(sorted(planes))], axis=-1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return Image.fromarray((255 * encoded + 0.5).astype(np.uint8))


def _colour_channels(names: list[str]) -> list[str]:
    prefixes = [name[:-1] for name in names if name.rpartition(".")[2] == "R"]
    prefixes.sort(key=lambda it: it.rstrip(".").rpartition(".")[2].lower() not in _MAIN_LAYERS)
    for prefix in prefixes:
        if f"{prefix}G" in names and f"{prefix}B" in names:
            return [prefix + colour for colour in "RGB"]
    return ["Y" if "Y" in names else names[0]] * 3


def _shrunk(plane: Any) -> Any:
    levels = Image.fromarray(np.nan_to_num(plane.astype(np.float32), copy=False).clip(0, 1))
    levels.thumbnail((LONGEST_SIDE_PIXELS, LONGEST_SIDE_PIXELS), Image.Resampling.BOX)
    return np.asarray(levels).clip(0, 1)
