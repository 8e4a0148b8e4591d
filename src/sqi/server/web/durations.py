"""Lengths of time in a form's fields."""

import math

from sqi.documents.values import seconds_in
from sqi.formatting import exact_parts
from sqi.protocol import api
from sqi.server.web.field_errors import FieldError

_DAY_S = 86400
_LONGEST_CHARS = 60


def spell_duration(seconds: int | None) -> str:
    """Exact, such as `1h 30m`, so that it is read back as the same number."""
    if not seconds:
        return "" if seconds is None else "0"
    return " ".join(exact_parts(seconds, "dhms"))


def read_duration(field: str, text: str) -> int | None:
    """In seconds; None if empty. A bare `30` is refused: it may mean minutes as well."""
    if not text.strip("\"' "):
        return None
    # In these fields, 5ms is a slip for 5m.
    if len(text) > _LONGEST_CHARS or "ms" in text or (seconds := seconds_in(text)) is None:
        raise FieldError({field: "write a time with its unit, such as 90s, 20m or 1h 30m"})
    if seconds > api.LARGEST_INTEGER:
        raise FieldError({field: f"write at most {api.LARGEST_INTEGER // _DAY_S}d"})
    return math.ceil(round(seconds, 6))
