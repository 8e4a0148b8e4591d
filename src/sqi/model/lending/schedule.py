"""A weekly schedule, such as `Mon-Fri 19:00-08:00`. It goes by the clock on the wall."""

import re
import time
from collections.abc import Sequence
from itertools import pairwise

MAX_ENTRIES = 100
MAX_ENTRY_CHARS = 200

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_WEEK_MINUTES = 7 * _DAY_MINUTES
_CLOCK_CHANGE_MINUTES = 15  # every time zone sets its clocks at a multiple of this
_TIME = r"([0-9]{1,2})(?:[:.]([0-9]{2}))?"
_ENTRY = re.compile(rf"([a-z, -]*?) ?(?:{_TIME}-{_TIME})?")
_DASH = re.compile(r" ?[-\u2010-\u2015] ?")
_FORM = "write days, hours or both, like 'Mon-Fri 19:00-08:00' or 'Sat-Sun'"


class Schedule:
    def __init__(self, open_minutes: bytes) -> None:
        self._open_minutes = open_minutes  # a 1 for each of the week's, from Monday

    def is_open(self, at: float) -> bool:
        return bool(self._open_minutes[_minute_of_week(at)])

    def next_change(self, now: float) -> float | None:
        """When it next opens or closes. None if it never does."""
        is_open, at = self.is_open(now), now - now % 60
        for _ in range(2 * _WEEK_MINUTES // _CLOCK_CHANGE_MINUTES):
            minute = _minute_of_week(at)
            steady_count = _CLOCK_CHANGE_MINUTES - minute % _CLOCK_CHANGE_MINUTES
            offset = self._open_minutes[minute : minute + steady_count].find(not is_open)
            if offset >= 0:
                return at + 60 * offset
            at += 60 * steady_count
        return None


def read_schedule(entries: Sequence[str]) -> Schedule:
    """The days are those on which the hours start. Raises ValueError."""
    if len(entries) > MAX_ENTRIES or any(len(it) > MAX_ENTRY_CHARS for it in entries):
        raise ValueError(
            f"a schedule has up to {MAX_ENTRIES} entries of {MAX_ENTRY_CHARS} characters"
        )
    open_minutes = bytearray(2 * _WEEK_MINUTES)  # Sunday's night runs past the week's end
    for entry in entries:
        days, start, length = _read_entry(entry)
        for day in days:
            first = day * _DAY_MINUTES + start
            open_minutes[first : first + length] = b"\1" * length
    return Schedule(bytes(map(max, open_minutes[:_WEEK_MINUTES], open_minutes[_WEEK_MINUTES:])))


def split_entries(text: str) -> tuple[str, ...]:
    """Of one text, in which semicolons, lines or commas part them. Raises ValueError."""
    entries: list[str] = []
    for line in re.split(r"[;\n]", text):
        parts = [it for part in line.split(",") if (it := part.strip().strip("\"'"))]
        has_hours = [any(map(str.isdigit, it)) for it in parts]
        if (False, True) in pairwise(has_hours):
            raise ValueError(
                f"in {line.strip()[:MAX_ENTRY_CHARS]!r} it is not clear whether the hours are also "
                "for the days before the comma; part entries with `;`, and days with a space"
            )
        entries += parts
    return tuple(entries)


def spell_moment(at: float, now: float) -> str:
    """`19:00`, with the day if it is a day or more away."""
    moment = time.localtime(at)
    day = f" on {_DAYS[moment.tm_wday].capitalize()}" * (at - now >= 60 * _DAY_MINUTES)
    return f"{moment.tm_hour:02}:{moment.tm_min:02}{day}"


def _read_entry(entry: str) -> tuple[list[int], int, int]:
    text = _DASH.sub("-", " ".join(entry.lower().split()))
    if not text or not (match := _ENTRY.fullmatch(text)):
        raise ValueError(f"{entry!r} is no entry of a schedule; {_FORM}")
    days = [day for part in re.findall("[^, ]+", match[1]) for day in _read_days(part, entry)]
    if match[2] is None:
        if not days:
            raise ValueError(f"{entry!r} is no entry of a schedule; {_FORM}")
        return days, 0, _DAY_MINUTES
    start, end = (_read_time(match[at], match[at + 1], entry) for at in (2, 4))
    if start in (end, _DAY_MINUTES):
        raise ValueError(f"{entry!r} has hours of no clear length; for whole days, leave them out")
    return days or list(range(7)), start, (end - start) % _DAY_MINUTES or _DAY_MINUTES


def _read_days(part: str, entry: str) -> list[int]:
    found = [
        next((at for at, day in enumerate(_DAYS) if len(word) > 2 and day.startswith(word)), -1)
        for word in part.split("-")
    ]
    if -1 in found or len(found) > 2:
        raise ValueError(f"{entry!r} has {part!r}, which is no day or range of days; {_FORM}")
    return [(found[0] + step) % 7 for step in range((found[-1] - found[0]) % 7 + 1)]


def _read_time(hours: str, minutes: str | None, entry: str) -> int:
    minute = 60 * int(hours) + int(minutes or 0)
    if minute > _DAY_MINUTES or int(minutes or 0) > 59:
        raise ValueError(f"{entry!r} has a time that no clock shows; write 00:00 to 24:00")
    return minute


def _minute_of_week(at: float) -> int:
    moment = time.localtime(at)
    return moment.tm_wday * _DAY_MINUTES + 60 * moment.tm_hour + moment.tm_min
