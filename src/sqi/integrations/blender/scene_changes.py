"""What becomes of the values that a scene gave to its job, when the job's values are changed.

The template's first line is a comment that has each such value, beside the one that was asked for.
"""

import json
from collections.abc import Collection, Mapping

import msgspec

from sqi.integrations.blender.scene_movie import asks_for_movie, check_output_parameters

MOVIE_PARAMETER = "MovieFile"

_MARK = "# Asked for, and taken from the scene: "
_OUTPUT = ("OutputPath", "Format")
_CHOOSE_WORKERS = ("SceneFile", "Scene", "Device")
_ALLOWANCES = ("missing-engine", "newer-file")  # those that lift a requirement
_ALWAYS_DERIVED = ("Images", "SceneFingerprint")
_NOT_RECORDED = ("SceneFile", *_ALWAYS_DERIVED)


def record_of(asked: Mapping[str, str], fitted: Mapping[str, str]) -> str:
    """The line to start the template with."""
    pairs = {name: (asked.get(name), it) for name, it in fitted.items() if asked.get(name) != it}
    kept = {name: it for name, it in sorted(pairs.items()) if name not in _NOT_RECORDED}
    return f"{_MARK}{json.dumps(kept)}\n"


def needs_reading(earlier: Mapping[str, str], values: Mapping[str, str]) -> bool:
    """Whether only the scene can tell what follows from the new values. Refuses impossible ones."""
    if _changed(earlier, values, _OUTPUT):
        if MOVIE_PARAMETER in earlier or asks_for_movie(values):
            return True
        check_output_parameters(values)
    allowed = [it.get("Allow", "") for it in (earlier, values)]
    return (
        bool(_changed(earlier, values, _CHOOSE_WORKERS))
        or not values["Frames"].strip()
        or any((kind in allowed[0]) != (kind in allowed[1]) for kind in _ALLOWANCES)
    )


def moves_movie_images(earlier: Mapping[str, str], values: Mapping[str, str]) -> list[str]:
    """The changed parameters that decide where the images of the job's movie are."""
    return _changed(earlier, values, _OUTPUT) if MOVIE_PARAMETER in earlier else []


def values_as_asked(template: str, values: Mapping[str, str]) -> dict[str, str]:
    """The values less those that the scene gave, unless somebody has changed them since."""
    return _restored(template, values, values)


def values_for_edit(
    template: str, earlier: Mapping[str, str], values: Mapping[str, str]
) -> dict[str, str]:
    """Likewise, but the job keeps its frames and its movie, and an output that is not changed."""
    output = _OUTPUT if _changed(earlier, values, _OUTPUT) else ()
    return _restored(template, values, ("Version", "JobName", *output))


def _restored(template: str, values: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    restored = {name: it for name, it in values.items() if name not in _ALWAYS_DERIVED}
    for name, (asked, fitted) in _read_record(template).items():
        if name in names and restored.get(name) == fitted:
            del restored[name]
            restored |= {} if asked is None else {name: asked}
    return restored


def _read_record(template: str) -> dict[str, tuple[str | None, str]]:
    """Empty for a job that an earlier version made."""
    line = template.partition("\n")[0]
    try:
        return msgspec.json.decode(line.removeprefix(_MARK), type=dict[str, tuple[str | None, str]])
    except msgspec.DecodeError:
        return {}


def _changed(
    earlier: Mapping[str, str], values: Mapping[str, str], names: Collection[str]
) -> list[str]:
    return [name for name in names if earlier.get(name) != values.get(name)]
