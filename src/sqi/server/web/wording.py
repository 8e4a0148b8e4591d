"""Numbers and times as a page shows them."""

from datetime import UTC, datetime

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
        amount = rough_duration(int(abs(seconds)))
        return f"{amount} ago" if seconds > 0 else f"in {amount}"
    return "just now" if seconds > -1 else "within a minute"


def memory(mebibytes: float) -> str:
    if not mebibytes:
        return "unknown"
    return f"{mebibytes / 1024:,.1f} GiB" if mebibytes >= 1024 else f"{mebibytes:.0f} MiB"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")
