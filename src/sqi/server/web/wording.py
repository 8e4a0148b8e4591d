"""Numbers and times as a page shows them."""

import re
from datetime import UTC, datetime

from markupsafe import Markup

from sqi.formatting import duration, rough_duration


def span(seconds: float | None) -> str:
    return "" if seconds is None else duration(seconds)


def time_left(seconds: float | None) -> str:
    """Rounded to minutes. Zero means that every running task has taken longer than usual."""
    if seconds is None:
        return ""
    if not seconds:
        return "overdue"
    if seconds < 60:
        return "< 1 min left"
    return f"{span(round(seconds / 60) * 60).removesuffix(' 0 s')} left"


def from_now(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if abs(seconds) >= 60:
        amount = rough_duration(int(seconds) if seconds > 0 else _rounded_s(-seconds))
        return f"{amount} ago" if seconds > 0 else f"in {amount}"
    return "just now" if seconds > -1 else "within a minute"


def _rounded_s(seconds: float) -> int:
    """To the nearest whole unit, so that a new token for 7 days does not end in 6."""
    unit_s = next(it for it in (86400, 3600, 60) if seconds >= it)
    return round(seconds / unit_s) * unit_s


def memory(mebibytes: float) -> str:
    if not mebibytes:
        return "unknown"
    return f"{mebibytes / 1024:,.1f} GiB" if mebibytes >= 1024 else f"{mebibytes:.0f} MiB"


def sentence(text: str) -> Markup:
    return prose(text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else "."))


def prose(text: str) -> Markup:
    """A message that was written for a terminal, with what it has in backticks set as code."""
    return Markup().join(
        Markup("<code>{}</code>").format(part) if number % 2 else part
        for number, part in enumerate(re.split(r"`([^`\n]+)`", text))
    )
