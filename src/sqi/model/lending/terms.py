"""The terms on which a machine is lent, and what it says of itself under them."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from sqi.formatting import exact_duration

LONGEST_IDLE_AFTER_S = 7 * 24 * 3600


class OnReturn(StrEnum):
    """What becomes of running tasks when the machine stops being available."""

    HAND_BACK = "hand_back"
    FINISH = "finish"


class Lending(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an admin has set. None leaves that to the worker's own settings."""

    schedule: tuple[str, ...] | None = None
    idle_after_seconds: Annotated[int, Meta(ge=0, le=LONGEST_IDLE_AFTER_S)] | None = None
    on_return: OnReturn | None = None

    def over(self, own: "Lending") -> "Lending":
        values = (
            (name, getattr(self, name), getattr(own, name)) for name in self.__struct_fields__
        )
        return Lending(**{name: its if it is None else it for name, it, its in values})

    @property
    def is_workstation(self) -> bool:
        return bool(self.schedule or self.idle_after_seconds)


class _AnyTerms(Protocol):
    @property
    def schedule(self) -> Sequence[str] | None: ...
    @property
    def idle_after_seconds(self) -> int | None: ...
    @property
    def on_return(self) -> OnReturn | None: ...


def describe_terms(terms: _AnyTerms) -> str:
    parts = []
    if terms.schedule is not None:
        parts.append("; ".join(terms.schedule) or "no hours")
    if (seconds := terms.idle_after_seconds) is not None:
        parts.append(f"after {exact_duration(seconds)} idle" if seconds else "not when idle")
    if terms.on_return is not None:
        parts.append(
            "tasks finish" if terms.on_return is OnReturn.FINISH else "tasks are handed back"
        )
    return "; ".join(parts)
