"""The job in which a worker's Blender reads a scene that is about to be rendered."""

import json
import re
from collections.abc import Mapping
from typing import Any

from sqi.documents import parse_document
from sqi.model.matching.requirements import VCPU

PRESET = "blender-read-scene"

# The render's parameters that change what is wrong with a scene, with their types.
_OVERRIDES = {"OutputPath": "PATH", "AllowScripts": "STRING"}
_BANNER = re.compile(r"^Blender (\d{1,2})\.(\d{1,2})", re.MULTILINE)


def reading_job(preset: str, path: str, given: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The template and its values, from the text of `PRESET` and the render's values."""
    document: dict[str, Any] = parse_document(preset, f"preset {PRESET}").plain()
    definitions, (step,) = document["parameterDefinitions"], document["steps"]
    defined = {it["name"] for it in definitions}
    for name in sorted(_OVERRIDES.keys() - defined):
        definitions.append({"name": name, "type": _OVERRIDES[name], "default": ""})
        step["script"]["actions"]["onRun"]["args"].append(f"{name}={{{{Param.{name}}}}}")
    step["hostRequirements"]["amounts"] = [{"name": VCPU, "min": 1}]
    values = {name: given[name] for name in defined | _OVERRIDES.keys() if given.get(name)}
    return json.dumps(document), values | {"SceneFile": path}


def for_newer_blender(values: Mapping[str, str], log: str) -> dict[str, str] | None:
    """The values for another try. A Blender that is too old says only that the file is bad."""
    if not (banner := _BANNER.search(log)):
        return None
    asked, newer = values.get("Version", "").strip(), f">={banner[1]}.{int(banner[2]) + 1}"
    if asked and not asked.startswith(("<", ">", "!")):
        return None
    return {**values, "Version": f"{asked},{newer}" if asked else newer}
