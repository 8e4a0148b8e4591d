"""What an admin has set or changed in a catalog record, in words for the history."""

from collections.abc import Iterator

from msgspec import NODEFAULT, structs

from sqi.model.catalog import Catalog, FarmRecord, Queue, Record
from sqi.model.history import spell_change, spell_value
from sqi.model.matching.requirements import DEFAULT_ID

_UNTOLD_FIELDS = ("id", "created_at", "updated_at")
# These are long, and templates may hold passwords, so only the fact of a change is told.
_UNQUOTED_FIELDS = ("template", "readme")


def full_name(catalog: Catalog, record: Record) -> str:
    """As commands take it: a queue outside the default farm is FARM/NAME."""
    if isinstance(record, Queue) and record.farm_id != DEFAULT_ID:
        return f"{_farm_name(catalog, record.farm_id)}/{record.name}"
    return record.name


def describe_new_record(record: Record) -> str:
    """The settings that are not at their defaults."""
    told = (
        f"{it.name}: {spell_value(_plain(value))}"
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
            yield f"{name}: a new value"
        elif name == "farm_id":
            yield f"farm: {_farm_name(catalog, old)} -> {_farm_name(catalog, new)}"
        elif name == "roots":
            for place in old | new:
                if old.get(place) != new.get(place):
                    yield spell_change(f"root at {place}", old.get(place), new.get(place))
        else:
            yield spell_change(name, _plain(old), _plain(new))


def _plain(value: object) -> object:
    if isinstance(value, dict):  # a location's roots
        return tuple(f"{place}={root}" for place, root in value.items())
    if isinstance(value, tuple):  # a queue's environments or submitters
        return tuple(it if isinstance(it, str) else it.source for it in value)
    return value


def _farm_name(catalog: Catalog, farm_id: str) -> str:
    farm = catalog.find(FarmRecord, farm_id)
    return farm.name if farm else farm_id
