"""What an admin has set or changed in a catalog record, in words for the history."""

import re
from collections.abc import Iterator

from msgspec import NODEFAULT, structs

from sqi.model.catalog import Catalog, FarmRecord, Queue, Record
from sqi.model.history import shortened
from sqi.model.matching.requirements import DEFAULT_ID

_LONGEST_VALUE_CHARS = 120
_UNTOLD_FIELDS = ("id", "created_at", "updated_at")
# These are long, and templates may hold passwords, so only the fact of a change is told.
_UNQUOTED_FIELDS = ("template", "readme")
_URL_USER = re.compile(r"://[^@\s]+@")


def full_name(catalog: Catalog, record: Record) -> str:
    """As commands take it: a queue outside the default farm is FARM/NAME."""
    if isinstance(record, Queue) and record.farm_id != DEFAULT_ID:
        return f"{_farm_name(catalog, record.farm_id)}/{record.name}"
    return record.name


def describe_new_record(record: Record) -> str:
    """The settings that are not at their defaults."""
    told = (
        f"{it.name}: {_spell(value)}"
        for it in structs.fields(record)
        if it.name not in (*_UNTOLD_FIELDS, *_UNQUOTED_FIELDS, "name", "farm_id")
        and (value := getattr(record, it.name))
        != (it.default if it.default_factory is NODEFAULT else it.default_factory())
    )
    return "; ".join(told)


def describe_record_change(catalog: Catalog, earlier: Record, record: Record) -> str:
    """Empty if nothing has changed."""
    return "; ".join(_changes(catalog, earlier, record))


def _changes(catalog: Catalog, earlier: Record, record: Record) -> Iterator[str]:
    for name in record.__struct_fields__:
        old, new = getattr(earlier, name), getattr(record, name)
        if old == new or name in _UNTOLD_FIELDS:
            continue
        if name in _UNQUOTED_FIELDS:
            yield f"{name}: new text"
        elif name == "farm_id":
            yield f"farm: {_farm_name(catalog, old)} -> {_farm_name(catalog, new)}"
        elif name == "roots":
            for place in old | new:
                if old.get(place) != new.get(place):
                    yield _change(f"root at {place}", old.get(place), new.get(place))
        else:
            yield _change(name, old, new)


def _change(name: str, old: object, new: object) -> str:
    before, after = _spell(old), _spell(new)
    return f"{name}: new text" if before == after else f"{name}: {before} -> {after}"


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        value = ", ".join(f"{place}={root}" for place, root in value.items())
    elif isinstance(value, tuple):  # a queue's environments
        value = ", ".join(it.source for it in value)
    if value is None:
        return "unset"
    text = _URL_USER.sub("://***@", shortened(str(value)))
    return shortened(text, _LONGEST_VALUE_CHARS) or "empty"


def _farm_name(catalog: Catalog, farm_id: str) -> str:
    farm = catalog.find(FarmRecord, farm_id)
    return farm.name if farm else farm_id
