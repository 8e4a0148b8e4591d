"""What a probe returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqi.capabilities.host import Host, describe_error

Value = TypeVar("Value")


@dataclass(frozen=True)
class Reading(Generic[Value]):
    value: Value  # the field's empty value when there is a problem
    source: str  # the file or call that gave it
    problem: str = ""  # why the value is unknown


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
