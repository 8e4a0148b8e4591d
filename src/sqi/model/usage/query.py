"""What a usage report is asked for: a time, and the keys to group by."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqi.documents.values import seconds_in
from sqi.errors import BadRequestError
from sqi.model.usage.periods import midnight_of, round_back

KEYS = ("project", "owner", "queue", "worker", "day")
DEFAULT_KEYS = ("project", "owner")
DEFAULT_SINCE = "7d"
LONGEST_TEXT = 100
MOST_ROWS = 100_000

_DAYS_BACK = {"today": 0, "yesterday": 1}
_EARLIEST = 2 * 86400.0  # before it, Windows knows no local time in some zones
_LAST_YEAR = 2999


@dataclass(frozen=True, slots=True)
class UsageQuery:
    keys: tuple[str, ...]
    since: float | None  # the start of a period; None for all that is known
    until: float | None  # likewise, and left out; None for up to now


def parse_query(by: Iterable[str], since: str, until: str, now: float) -> UsageQuery:
    start = None
    if since.strip().lower() != "all":
        start = _parse_moment("since", since.strip() or DEFAULT_SINCE, now)
    end = None
    if until.strip().lower() not in ("", "now"):
        end = _parse_moment("until", until.strip(), now)
    if start is not None and start > now:
        raise BadRequestError(f"since: {since!r} is in the future; give an earlier time")
    if start is not None and end is not None and end <= start:
        raise BadRequestError(
            f"until: {until!r} leaves no time after since, which is "
            f"{since.strip() or DEFAULT_SINCE!r}; give an earlier since"
        )
    return UsageQuery(parse_keys(by), start, end)


def parse_keys(texts: Iterable[str]) -> tuple[str, ...]:
    """Each text may list several, in any case and also in the plural."""
    keys: dict[str, None] = {}
    for word in (word for text in texts for word in re.findall(r"[^\s,]+", text)):
        key = word.lower().removesuffix("s")
        if key not in KEYS:
            raise BadRequestError(
                f"by: usage cannot be grouped by {word[:LONGEST_TEXT]!r}; "
                f"choose among {', '.join(KEYS)}"
            )
        keys[key] = None
    return tuple(keys) or DEFAULT_KEYS


def _parse_moment(name: str, text: str, now: float) -> float:
    """A whole day belongs to the report, at either end of it."""
    weeks = re.fullmatch(r"([0-9]{1,6}) *w(eeks?)?", text.lower())
    if (seconds := seconds_in(f"{7 * int(weeks[1])}d" if weeks else text)) is not None:
        return round_back(max(_EARLIEST, now - seconds), now)
    if day := _parse_day(text, now):
        return midnight_of(day + timedelta(days=name == "until"))
    with suppress(ValueError):
        if 1970 < (moment := datetime.fromisoformat(text.upper())).year <= _LAST_YEAR:
            return round_back(moment.timestamp(), now)
    raise BadRequestError(
        f"{name}: {text[:LONGEST_TEXT]!r} is no time; write a duration such as 1h or 7d, a date "
        f"such as {date.fromtimestamp(now)}, today or yesterday" + (", or all" * (name == "since"))
    )


def _parse_day(text: str, now: float) -> date | None:
    if (days_back := _DAYS_BACK.get(text.lower())) is not None:
        return date.fromtimestamp(now) - timedelta(days=days_back)
    with suppress(ValueError):
        if 1970 < (day := date.fromisoformat(text)).year <= _LAST_YEAR:
            return day
    return None
