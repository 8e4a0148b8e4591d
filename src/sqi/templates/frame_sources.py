"""Which parameters give each step of a template its frames."""

import json
import re
from collections.abc import Sequence

from msgspec import Struct

from sqi.documents import Scalar
from sqi.templates.confinement import allow_time_for, run_confined
from sqi.templates.parts import Part, parse_template

_TERM = r"\s*(?:\{\{\s*(?:Raw)?Param\.(\w+)\s*\}\}|-?[0-9]+)\s*"
_WHOLE = re.compile(_TERM)
_FIRST_TO_LAST = re.compile(rf"{_TERM}-{_TERM}(:[^,]*)?")
_REFERENCE = re.compile(r"(?<![\w.])(?:Raw)?Param\.(\w+)")


class FrameSource(Struct, frozen=True):
    whole: str | None = None  # the parameter that is the whole range
    first: str | None = None  # or those that are its two ends
    last: str | None = None
    has_stride: bool = False  # after those ends
    in_range: frozenset[str] = frozenset()  # all that the range refers to
    in_step: frozenset[str] = frozenset()  # all that a step without frames refers to


def read_frame_sources(text: str, source: str, axes: Sequence[str | None]) -> list[FrameSource]:
    """`axes` names the task parameter with each step's frames. Safe in any thread."""
    sources: list[FrameSource] = run_confined(f"{__name__}:_read_all", text, source, tuple(axes))
    return sources


def _read_all(text: str, source: str, axes: Sequence[str | None]) -> list[FrameSource]:
    root = parse_template(text, source)
    allow_time_for(root.node)
    return [_read(*both) for both in zip(root.items_of("steps"), axes, strict=True)]


def _read(step: Part, axis: str | None) -> FrameSource:
    if axis is None:
        return FrameSource(in_step=_references(step))
    definitions = step.required("parameterSpace").items_of("taskParameterDefinitions")
    part = next(it for it in definitions if it.required("name").text() == axis).required("range")
    text = part.node.text if isinstance(part.node, Scalar) else ""
    whole, ends = _WHOLE.fullmatch(text), _FIRST_TO_LAST.fullmatch(text)
    first, last, stride = ends.groups() if ends else (None, None, None)
    return FrameSource(whole[1] if whole else None, first, last, bool(stride), _references(part))


def _references(part: Part) -> frozenset[str]:
    return frozenset(_REFERENCE.findall(json.dumps(part.node.plain(), default=str)))
