"""All that a form needs to know about the parameters of a valid job template."""

from typing import Any

from sqi.templates.confinement import allow_time_for, run_confined
from sqi.templates.parameters import ParameterSummary, definitions, describe_template
from sqi.templates.parts import Part, parse_template

_SPELLINGS_OF_ON = ("true", "yes", "on", "1", "1.0")


def describe_parameters(text: str, source: str) -> list[dict[str, Any]]:
    """The fields of the API's `Parameter`, in the template's order. Safe in any thread."""
    described: list[dict[str, Any]] = run_confined(f"{__name__}:_describe_all", text, source)
    return described


def _describe_all(text: str, source: str) -> list[dict[str, Any]]:
    root = parse_template(text, source)
    allow_time_for(root.node)
    summaries = describe_template(text, source).parameters
    return [_describe(*both) for both in zip(definitions(root), summaries, strict=True)]


def _describe(definition: Part, summary: ParameterSummary) -> dict[str, Any]:
    ui = definition.optional("userInterface")
    default, allowed = summary.default, list(summary.allowed_values)
    if summary.type == "BOOL":
        default, allowed = default and str(_is_on(default)).lower(), ["false", "true"]
    elif _text(ui, "control") == "CHECK_BOX":
        allowed.sort(key=_is_on)  # OpenJD allows either order; forms read [off, on]
    # A list's length counts items, and a form would take it for characters.
    lengths = None if summary.type.startswith("LIST") else definition
    filters = ui and ui.optional("fileFilters")
    default_filter = ui and ui.optional("fileFilterDefault")
    return {
        "name": summary.name,
        "type": summary.type,
        "description": summary.description,
        "default": default,
        "allowed_values": allowed or None,
        "min_value": _text(definition, "minValue") or None,
        "max_value": _text(definition, "maxValue") or None,
        "min_length": _integer(lengths, "minLength"),
        "max_length": _integer(lengths, "maxLength"),
        "object_type": _text(definition, "objectType"),
        "data_flow": _text(definition, "dataFlow"),
        "user_interface": ui and _user_interface(ui, summary.type),
        "file_filters": filters and list(map(_file_filter, filters.items())),
        "file_filter_default": default_filter and _file_filter(default_filter),
    }


def _user_interface(ui: Part, kind: str) -> dict[str, Any]:
    numbers = ui if kind in ("INT", "FLOAT") else None  # the library does not check a list's
    return {
        "control": _text(ui, "control"),
        "label": _text(ui, "label"),
        "group_label": _text(ui, "groupLabel"),
        "decimals": _integer(numbers, "decimals"),
        "single_step_delta": _text(numbers, "singleStepDelta") or None,
    }


def _file_filter(part: Part) -> dict[str, Any]:
    patterns = [pattern.text() for pattern in part.required("patterns").items()]
    return {"label": _text(part, "label"), "patterns": patterns}


def _is_on(value: str) -> bool:
    return value.lower() in _SPELLINGS_OF_ON


def _text(parent: Part | None, key: str) -> str:
    entry = parent and parent.optional(key)
    return entry.text() if entry else ""


def _integer(parent: Part | None, key: str) -> int | None:
    entry = parent and parent.optional(key)
    return int(entry.node.plain()) if entry else None
