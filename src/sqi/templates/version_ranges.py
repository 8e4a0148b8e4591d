"""Refuses version ranges that are malformed, cannot be met, or were misread as YAML."""

import re

from sqi.model.versions import can_be_met, is_range, parse_range
from sqi.templates.parts import QUOTE_THE_RANGE, Part
from sqi.templates.scope import Scope

MAX_BOUNDS = 10

# Other tools' ways to write a range. As plain values no worker would ever match them.
_OTHER_NOTATION = re.compile(
    r"(?i)(?:[~^!\u2260\u2264\u2265][=>]?\s*v?[0-9]|v?[0-9][\w.]*[\s,]+(?:[<>]|[!=]=))"
)
# In a block list, YAML reads `>2` as the heading of an empty, indented text.
_BLOCK_HEADING = re.compile(r"-\s+>[1-9]\s*(?:#.*)?$")
_EXAMPLES = 'write a range such as ">=20.0,<21" or "==20.5", with a comma between its parts'


def check_version_ranges(items: list[Part], scope: Scope) -> None:
    """`items` are those of one `anyOf` or `allOf`."""
    lines = [item.node.line for item in items]
    for item in items:
        value = scope.resolve(item)
        may_be_split = is_range(value) and item.is_unquoted and lines.count(item.node.line) > 1
        if may_be_split or (not value and _BLOCK_HEADING.search(item.typed_line)):
            raise item.error(QUOTE_THE_RANGE)
        if fault := _fault(value):
            raise scope.error(item, fault)


def _fault(value: str) -> str:
    if not is_range(value) and not _OTHER_NOTATION.match(value):
        return ""
    try:
        bounds = parse_range(value)
    except ValueError as error:
        return f"{value!r} is not a version range: {error}; {_EXAMPLES}"
    if len(bounds) > MAX_BOUNDS:
        return f"the range has {len(bounds)} parts; keep to {MAX_BOUNDS}"
    if not can_be_met(value):
        return (
            f"no version meets every part of {value!r}; give the lower limit to >= and the upper "
            'to <, as in ">=20,<21", and list alternatives separately in anyOf'
        )
    return ""
