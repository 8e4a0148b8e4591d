"""The usage report of the REST API, and its form as CSV."""

import re
from dataclasses import dataclass, fields
from datetime import datetime

from sqi.model.usage.query import KEYS

# Spreadsheets also run one that follows white space, or starts with the full-width sign.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Some spreadsheets split at semicolons and tabs too, which could make a formula of a name's end.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


@dataclass(kw_only=True, slots=True)
class UsageRow:
    # Each is None unless the report is grouped by it.
    project: str | None = None  # also for jobs without one
    owner: str | None = None
    queue: str | None = None
    worker: str | None = None  # also for days whose workers are no longer kept
    day: str | None = None  # such as 2027-03-01, in the server's time zone
    cpu_seconds: float | None  # None if no worker measured any of it
    reserved_core_seconds: float
    unmeasured_core_seconds: float  # the part of the reserved that `cpu_seconds` says nothing of
    lost_core_seconds: float  # the part of the reserved that went to attempts which failed
    gpu_seconds: float
    used_share: float | None  # of the reserved time that was measured
    lost_share: float
    attempts: int
    failed_attempts: int


FIGURES = tuple(it.name for it in fields(UsageRow) if it.name not in KEYS)


@dataclass(kw_only=True)
class UsageReport:
    # As they were rounded, with the server's offset. None for all that is known, and for now.
    since: datetime | None
    until: datetime | None
    time_zone: str  # of the server, whose days these are
    by: list[str]
    items: list[UsageRow]  # by day, and within that the most reserved first
    total: UsageRow

    def to_csv(self) -> str:
        """A heading and the items. A name that looks like a formula gets an apostrophe."""
        columns = [*self.by, *FIGURES]
        rows = ([_cell(getattr(item, name)) for name in columns] for item in self.items)
        return "".join(",".join(row) + "\r\n" for row in (columns, *rows))


def _cell(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = f"'{value}" if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
