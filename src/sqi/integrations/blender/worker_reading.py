"""The job in which a worker's Blender reads a scene that is about to be rendered."""

import re
from collections.abc import Mapping
from typing import Any

from sqi.documents import parse_document

PRESET = "blender-read-scene"

_BANNER = re.compile(r"^Blender (\d{1,2})\.(\d{1,2})", re.MULTILINE)


def reading_values(preset: str, path: str, given: Mapping[str, str]) -> dict[str, str]:
    """Those of the render's values that `PRESET` takes, from its text."""
    document: dict[str, Any] = parse_document(preset, f"preset {PRESET}").plain()
    names = (it["name"] for it in document["parameterDefinitions"])
    return {name: given[name] for name in names if given.get(name)} | {"SceneFile": path}


def for_newer_blender(values: Mapping[str, str], log: str) -> dict[str, str] | None:
    """The values for another try. A Blender that is too old says only that the file is bad."""
    if not (banner := _BANNER.search(log)):
        return None
    asked, newer = values.get("Version", "").strip(), f">={banner[1]}.{int(banner[2]) + 1}"
    if asked and not asked.startswith(("<", ">", "!")):
        return None
    return {**values, "Version": f"{asked},{newer}" if asked else newer}
