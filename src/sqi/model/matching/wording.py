"""Requirements and mismatches in words, the same wherever they are shown."""

import json
from collections.abc import Iterable

from sqi.model.matching import requirements as names
from sqi.model.matching.mismatch import (
    Absent,
    Mismatch,
    NotReported,
    OtherInstall,
    TooLittle,
    WrongVersion,
)
from sqi.model.matching.requirements import AmountNeed, AttributeNeed, Need

_UNITS = {names.MEMORY_MIB: " MiB", names.GPU_MEMORY_MIB: " MiB", names.SCRATCH_GIB: " GiB"}


def describe_need(need: Need) -> str:
    """As a template writes it."""
    if isinstance(need, AmountNeed):
        if need.minimum <= 0 and need.maximum is not None:
            return f"{need.name} max {quantity(need.name, need.maximum)}"
        source = " (measured)" if need.is_measured else ""
        return f"{need.name} min {quantity(need.name, need.minimum)}{source}"
    lists = (("anyOf", need.any_of), ("allOf", need.all_of))
    return " ".join([need.name, *(f"{key} [{quoted(values)}]" for key, values in lists if values)])


def describe_work(kind: tuple[AttributeNeed, ...]) -> str:
    if not kind:
        return "tasks that require no attribute"
    wanted = (
        names.tag_key(need.name)
        if names.tag_key(need.name) and need.any_of + need.all_of == ("true",)
        else describe_need(need)
        for need in kind
    )
    return f"tasks that require {' and '.join(wanted)}"


def describe_mismatch(mismatch: Mismatch) -> str:
    """What the worker has instead. It follows the worker's name: `has no tag maya`."""
    name = mismatch.need.name
    tag = names.tag_key(name)
    if isinstance(mismatch, TooLittle):
        return f"has {quantity(name, mismatch.offered)}"
    if isinstance(mismatch, Absent | NotReported):
        return f"has no tag {tag}" if tag else "does not report it"
    if isinstance(mismatch, OtherInstall):
        return _describe_other_install(mismatch)
    if isinstance(mismatch, WrongVersion):
        versions = ", ".join(version.text for version in mismatch.offered)
        return f"has {tag} {versions or 'in an unknown version'}" if tag else f"has {versions}"
    if tag and mismatch.offered == ("",):
        return f"has the tag {tag}, but with an empty value"
    return f"has {quoted(mismatch.offered)}"


def _describe_other_install(mismatch: OtherInstall) -> str:
    versions = ", ".join(version.text for version in mismatch.offered)
    plugin = f"{names.tag_key(mismatch.need.name)} {versions}".strip()
    if not mismatch.holders:
        return f"has {plugin}, but in no one install that is in service"
    only = f"has {plugin} only for {' and '.join(mismatch.holders)}"
    return f"{only}, not for {' or '.join(mismatch.wanted_in)}" if mismatch.wanted_in else only


def quantity(amount_name: str, amount: float) -> str:
    return f"{round(amount, 2):.15g}{_UNITS.get(amount_name, '')}"


def quoted(values: Iterable[str]) -> str:
    return ", ".join(json.dumps(value, ensure_ascii=False) for value in values)
