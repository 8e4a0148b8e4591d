"""Usage as people read it, in the command and on the page."""

from datetime import datetime, time, timedelta

_WITHOUT_NAME = {"project": "(none)", "worker": "(not kept)"}


def label(key: str, name: str | None) -> str:
    return name or _WITHOUT_NAME.get(key, "(none)")


def hours(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    count = seconds / 3600
    if 0 < count < 0.01:  # a first try on a new farm should show something
        return f"{count:.4f}" if count >= 0.0001 else "<0.0001"
    return f"{count:,.{0 if count >= 1000 else 2}f}"


def percent(share: float | None) -> str:
    if share is None:
        return "unknown"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def describe_time(since: datetime | None, until: datetime | None, time_zone: str) -> str:
    start, end = "the start", "now"
    if since:
        start = f"{since:%Y-%m-%d %H:%M}"
    if until and until.time() == time():
        end = f"the end of {until - timedelta(days=1):%Y-%m-%d}"
    elif until:
        end = f"{until:%Y-%m-%d %H:%M}"
    return f"from {start} to {end} ({time_zone})"


def describe_unmeasured(core_seconds: float) -> str:
    return (
        f"Of the reserved core-hours, {hours(core_seconds)} were not measured, "
        "so their use is not included."
    )
