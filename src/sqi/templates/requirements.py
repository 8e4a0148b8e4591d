"""Reads a step's hostRequirements.

The library never sees them: it refuses `attr.worker.tag.maya`, and any value that looks like a
version. OpenJD's rules for the block's shape are kept.
"""

import math
import re

from sqi.model.matching.requirements import (
    VCPU,
    AmountNeed,
    AttributeNeed,
    Requirements,
    canonical_name,
)
from sqi.templates.parts import Part
from sqi.templates.scope import Scope
from sqi.templates.value_errors import error_in_use
from sqi.templates.version_ranges import check_version_ranges

MAX_REQUIREMENTS = 50
MAX_VALUES = 50

# An optional vendor, the kind, then dotted parts. A tag's key can be nearly anything.
_NAME = re.compile(
    r"(?:[a-z_][a-z0-9_]*:)?(?P<kind>attr|amount)\.(?:worker\.tag\..+|[^\s.]+(?:\.[^\s.]+)*)"
)
_EXAMPLE_NAMES = {"attr": "attr.worker.tag.maya", "amount": VCPU}


def read_requirements(step: Part, scope: Scope) -> Requirements:
    block = step.optional("hostRequirements")
    if block is None:
        return Requirements()
    block.allow_only(("attributes", "amounts"))
    attributes = _entries(block, "attributes", "attr", scope)
    amounts = _entries(block, "amounts", "amount", scope)
    count = len(attributes) + len(amounts)
    if count == 0:
        raise block.error("it asks for nothing; give 'attributes' or 'amounts', or remove it")
    if count > MAX_REQUIREMENTS:
        raise block.error(f"it has {count} requirements; keep to {MAX_REQUIREMENTS}")
    return Requirements(
        attributes=tuple(dict.fromkeys(_attribute(name, it, scope) for name, it in attributes)),
        amounts=tuple(_amount(name, entry, scope) for name, entry in amounts),
    )


def _entries(block: Part, key: str, kind: str, scope: Scope) -> list[tuple[str, Part]]:
    """The entries of one list, with their canonical names."""
    listed = block.optional(key)
    if listed is None:
        return []
    entries = []
    lines: dict[str, int] = {}
    for entry in listed.items():
        entry.allow_only(("name", "anyOf", "allOf") if kind == "attr" else ("name", "min", "max"))
        part = entry.required("name")
        typed = scope.resolve(part)
        name = canonical_name(typed)
        match = _NAME.fullmatch(name)
        if match is None or match["kind"] != kind:
            raise scope.error(
                part, f"'{typed}' is not a name for {key}; write one like {_EXAMPLE_NAMES[kind]}"
            )
        # A tag's two spellings may stand side by side, and both must hold. Amounts would clash.
        spelling = typed.lower() if kind == "attr" else name
        if spelling in lines:
            raise part.error(
                f"'{typed}' is already required on line {lines[spelling]}; merge the two entries"
            )
        lines[spelling] = entry.node.line
        entries.append((name, entry))
    if not entries:
        raise listed.error("the list is empty; add an entry, or remove it")
    return entries


def _attribute(name: str, entry: Part, scope: Scope) -> AttributeNeed:
    any_of, all_of = (_values(entry.optional(key), scope) for key in ("anyOf", "allOf"))
    if not any_of and not all_of:
        raise entry.error("no value is asked for; add 'anyOf' or 'allOf', as in anyOf: [\"true\"]")
    return AttributeNeed(name, any_of, all_of)


def _values(listed: Part | None, scope: Scope) -> tuple[str, ...]:
    if listed is None:
        return ()
    items = listed.items()
    if not 1 <= len(items) <= MAX_VALUES:
        raise listed.error(f"the list has {len(items)} values; give 1 to {MAX_VALUES}")
    check_version_ranges(items, scope)
    return tuple(map(scope.resolve, items))


def _amount(name: str, entry: Part, scope: Scope) -> AmountNeed:
    minimum, maximum = (_number(entry.optional(key), scope) for key in ("min", "max"))
    if maximum == 0:
        advice = "0 allows nothing; write a larger number, or remove it"
        raise scope.error(entry.required("max"), advice)
    if minimum is None:
        if maximum is None:
            raise entry.error("no amount is asked for; add 'min' or 'max'")
        # Reserving no CPU at all would let a worker take such tasks without end.
        minimum = min(1.0, maximum) if name == VCPU else 0.0
    if maximum is not None and minimum > maximum:
        advice = f"min {minimum:g} is above max {maximum:g}; lower min, or raise max"
        limits = map(entry.required, ("min", "max"))
        raise error_in_use(entry, scope.parameters, advice, limits)
    return AmountNeed(name, minimum, maximum)


def _number(part: Part | None, scope: Scope) -> float | None:
    if part is None:
        return None
    if "{{" in part.text() and "FEATURE_BUNDLE_1" not in scope.extensions:
        raise part.error(
            "a parameter in an amount needs an extension; add FEATURE_BUNDLE_1 to 'extensions'"
        )
    text = scope.resolve(part)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise scope.error(
            part,
            f"'{text}' is not an amount; write a number, 0 or more, without a unit "
            "(memory is in MiB)",
        )
    return number
