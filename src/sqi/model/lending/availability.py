"""Whether a machine may render just now, as its worker has decided."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from sqi.formatting import exact_duration
from sqi.model.lending.terms import Lending

MAX_TEXT_CHARS = 500

Text = Annotated[str, Meta(max_length=MAX_TEXT_CHARS)]


class Unavailable(StrEnum):
    PAUSED = "paused"
    ON_BATTERY = "on_battery"
    OUTSIDE_HOURS = "outside_hours"
    IN_USE = "in_use"
    IDLENESS_UNKNOWN = "idleness_unknown"
    STARTING = "starting"  # it has yet to apply what an admin has set


class Availability(Struct, frozen=True, kw_only=True, omit_defaults=True):
    cause: Unavailable | None = None
    detail: Text = ""  # why it cannot tell whether somebody is there
    # When its hours end or, if it is unavailable, when they start or its pause ends.
    changes_at: Annotated[float, Meta(ge=0, le=1e11)] | None = None
    changes_text: Text = ""  # that moment on its own clock
    # When its allocation makes it hand back whatever still runs, and leave.
    ends_at: Annotated[float, Meta(ge=0, le=1e11)] | None = None
    own: Lending = Lending()  # its settings
    applied: Lending = Lending()  # the admin's, as far as it has heard of them

    def moved(self, by_s: float) -> "Availability":
        """On a clock that is so far ahead."""
        changes_at, ends_at = (it and max(1.0, it + by_s) for it in (self.changes_at, self.ends_at))
        return replace(self, changes_at=changes_at, ends_at=ends_at)

    def describe(self) -> str:
        """Empty if there is nothing to say."""
        at = self.changes_text
        comes_on = f"; it comes on at {at}" if at else ""
        match self.cause:
            case None:
                return f"it renders until {at}" if at else ""
            case Unavailable.PAUSED:
                return f"it is paused at the machine, until {at or '`sqi-worker resume`'}"
            case Unavailable.ON_BATTERY:
                return "it runs on battery"
            case Unavailable.OUTSIDE_HOURS:
                return f"it is outside its hours{comes_on}"
            case Unavailable.IN_USE:
                wait = exact_duration(self.applied.over(self.own).idle_after_seconds or 0)
                return f"somebody has used it within {wait}{comes_on}"
            case Unavailable.IDLENESS_UNKNOWN:
                return f"it cannot tell whether somebody uses it ({self.detail}){comes_on}"
            case Unavailable.STARTING:
                return "it has yet to look at its hours and its idleness"
