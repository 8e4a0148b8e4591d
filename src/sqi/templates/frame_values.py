"""Lets a template's frame parameters take ranges as artists write them."""

import re
from collections.abc import Iterable, Mapping

from sqi.errors import InputError
from sqi.model.frames.frame_ranges import range_expression
from sqi.templates.library import model
from sqi.templates.parameters import definitions
from sqi.templates.parts import Part
from sqi.templates.value_errors import parameter_error

_WHOLE_REFERENCE = re.compile(r"\s*\{\{\s*(?:Raw)?Param\.(\w+)\s*\}\}\s*")


def with_openjd_frames(root: Part, given: Mapping[str, str]) -> dict[str, str]:
    """Values that OpenJD accepts stay as they are."""
    values = dict(given)
    for name, definition in _frame_parameters(root).items():
        if name in values and not _is_openjd_range(values[name]):
            try:
                values[name] = range_expression(values[name])
            except InputError as error:
                message = f"parameter {name}: {error}"
                raise parameter_error(definition, message, {name: str(error)}) from error
    return values


def frames_without_default(root: Part) -> list[str]:
    """The frame parameters whose default is empty, which no task can be made of."""
    return [
        name
        for name, definition in _frame_parameters(root).items()
        if (default := definition.optional("default")) and default.node.plain() == ""
    ]


def task_ranges(steps: Iterable[Part]) -> list[Part]:
    return [
        parameter.required("range")
        for step in steps
        if (space := step.optional("parameterSpace"))
        for parameter in space.items_of("taskParameterDefinitions")
    ]


def _frame_parameters(root: Part) -> dict[str, Part]:
    """Those with `frame` in their name that are ranges, by their type or by their use."""
    used_as_range = {
        match[1]
        for part in task_ranges(root.items_of("steps"))
        if part.child(0) is None and (match := _WHOLE_REFERENCE.fullmatch(part.text()))
    }
    found = {}
    for definition in definitions(root):
        name, kind = definition.required("name").text(), definition.required("type").text().upper()
        is_range = kind == "RANGE_EXPR" or (kind == "STRING" and name in used_as_range)
        if is_range and "frame" in name.lower():
            found[name] = definition
    return found


def _is_openjd_range(text: str) -> bool:
    try:
        model.IntRangeExpr.from_str(text)
    except (ValueError, ArithmeticError):
        return False
    return True
