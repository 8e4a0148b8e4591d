"""What a probe returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from sqi.capabilities.host import Host, describe_error

Value = TypeVar("Value")

MANUAL = "manual"  # the source of a value that a setting gave


@dataclass(frozen=True)
class Reading(Generic[Value]):
    value: Value  # the field's empty value when it is unknown
    source: str  # the file or call that gave it
    problem: str = ""  # a warning: why the value is unknown or may be incomplete
    notes: tuple[str, ...] = ()  # what else was seen, for --explain
    withholds_more: bool = False  # the machine may have more, which tasks must be kept from


def take_reading(
    probe: Callable[[Host], Reading[Value]], host: Host, empty: Value
) -> Reading[Value]:
    """Run a probe. Whatever goes wrong in it, the worker goes on without that value."""
    try:
        return probe(host)
    except Exception as error:
        return Reading(empty, "", describe_error(error))


def unreadable(empty: Value, source: str, error: OSError) -> Reading[Value]:
    return Reading(empty, source, f"cannot read {source}: {describe_error(error)}")


def lowest_limit(readings: Sequence[Reading[int]], unit: str) -> Reading[int]:
    """The smallest, with a note of each that was considered. The first wins a tie."""
    least = min(readings, key=lambda reading: reading.value)
    if len(readings) == 1:
        return least
    notes = (each.problem or f"{each.source} allows {each.value} {unit}" for each in readings)
    return replace(least, notes=tuple(notes))


def read_or_empty(host: Host, path: str) -> str:
    """A kernel file's text, or empty: most exist only in some versions and set-ups."""
    try:
        return host.read_text(path).strip()
    except OSError:
        return ""


def list_or_empty(host: Host, folder: str) -> list[str]:
    try:
        return host.list_dir(folder)
    except OSError:
        return []


def exists(host: Host, path: str) -> bool:
    try:
        host.stat(path)
    except OSError:
        return False
    return True
