"""What a client needs to know about a template's parameters, without the cost of openjd."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from sqi.documents import Scalar
from sqi.errors import InputError
from sqi.model.output_paths import unquoted
from sqi.templates.parts import Part, parse_template

# A URI, a Windows drive, a UNC or rooted Windows path, or a POSIX one.
_ABSOLUTE_SOMEWHERE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|[A-Za-z]:([\\/]|$)|[\\/]")
_WINDOWS_SPELLING = re.compile(r"^[A-Za-z]:|\\")


class ParameterSummary(Struct, frozen=True):
    name: str
    type: str
    description: str = ""
    default: str | None = None  # None when a value is required; a list is JSON
    allowed_values: tuple[str, ...] = ()
    data_flow: str = ""
    object_type: str = ""


class TemplateSummary(Struct, frozen=True):
    name: str  # as written: it may refer to parameters
    description: str
    parameters: tuple[ParameterSummary, ...]


def describe_template(text: str, source: str = "template") -> TemplateSummary:
    """Summarise a template. Only the parts that are read are checked."""
    root = parse_template(text, source)
    return TemplateSummary(
        name=_optional_text(root, "name"),
        description=_optional_text(root, "description"),
        parameters=tuple(map(_summarise, definitions(root))),
    )


class OptionalValue(str):
    """A value that is left out, rather than refused, if no template has its parameter."""


def absolute_path_values(
    templates: Sequence[tuple[TemplateSummary, Path]],
    layers: Sequence[tuple[Mapping[str, str], Path]],
) -> dict[str, str]:
    """The layers' values, with relative paths made absolute, since tasks run in other folders.

    Each template and layer comes with the folder where its paths start, and overrides those
    before it. A relative default is added to the values.
    """
    declared = [(one, folder) for summary, folder in templates for one in summary.parameters]
    names = {one.name for one, _ in declared}
    given = {
        name: (str(value), folder)
        for layer, folder in layers
        for name, value in layer.items()
        if name in names or not isinstance(value, OptionalValue)
    }
    defaults = {it.name: (it.default, folder) for it, folder in declared if it.default is not None}
    # A path from a fixed list would be refused in any other spelling.
    fixed = {one.name for one, _ in declared if one.allowed_values}
    kinds = {one.name: one.type for one, _ in declared if one.name not in fixed}
    result = {name: value for name, (value, _) in given.items()}
    for name, (value, base) in (defaults | given).items():
        if kinds.get(name) in ("PATH", "LIST[PATH]"):
            absolute = (absolute_path if kinds[name] == "PATH" else _absolute_list)(
                name, value, base
            )
            if absolute != value:
                result[name] = absolute
    return result


def definitions(root: Part) -> list[Part]:
    listed = root.optional("parameterDefinitions")
    return listed.items() if listed else []


def _summarise(definition: Part) -> ParameterSummary:
    default = definition.optional("default")
    allowed = definition.optional("allowedValues")
    return ParameterSummary(
        name=definition.required("name").text(),
        type=definition.required("type").text().upper(),
        description=_optional_text(definition, "description"),
        default=value_text(default) if default else None,
        allowed_values=tuple(map(value_text, allowed.items())) if allowed else (),
        data_flow=_optional_text(definition, "dataFlow").upper(),
        object_type=_optional_text(definition, "objectType").upper(),
    )


def _optional_text(part: Part, key: str) -> str:
    entry = part.optional(key)
    return entry.text() if entry else ""


def value_text(part: Part) -> str:
    if isinstance(part.node, Scalar):
        return part.text()
    return json.dumps(part.node.plain(), ensure_ascii=False, default=str)


def absolute_path(name: str, path: str, base: Path) -> str:
    if unquoted(path) != path.strip() and not os.path.lexists(base / path):
        path = unquoted(path)  # as "Copy as path" gives it
    if not path or _ABSOLUTE_SOMEWHERE.match(path):
        return path
    absolute = os.path.abspath(base / os.path.expanduser(path))
    if os.name != "nt" and _WINDOWS_SPELLING.search(path) and not os.path.lexists(absolute):
        raise InputError(
            f"parameter {name}: {path} looks like a relative Windows path, but here it would be "
            f"the missing file {absolute}; use forward slashes, or give the whole path, "
            "as in 'Z:\\proj\\a.exr' with its quotes"
        )
    # To a renderer, `out/` is a folder and `out` is the start of a file name.
    return os.path.join(absolute, "") if path.endswith(("/", os.sep)) else absolute


def _absolute_list(name: str, text: str, base: Path) -> str:
    try:
        paths = json.loads(text)
    except (ValueError, RecursionError):
        return text  # preparing the job refuses it, with the place
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        return text
    absolute = [absolute_path(name, path, base) for path in paths]
    return text if absolute == paths else json.dumps(absolute, ensure_ascii=False)
