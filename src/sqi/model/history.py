"""Who did what, and when."""

import re
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

FARM_ACTOR = "farm"  # how the farm itself is shown; a token may have this name too

MAX_DETAIL_CHARS = 1000
KEPT_DAYS = 730
# Each holds apart for what people did and what the farm did, so neither pushes out the other.
KEPT_PER_SUBJECT = 1000
KEPT_PER_KIND = 500_000

_NAME_KEY_CHARS = 512  # PostgreSQL cannot index much more
_LONGEST_VALUE_CHARS = 120
_CONTEXT_CHARS = 30  # kept before the first difference of two long values
_SECRET_NAME = re.compile(
    r"passw|secret|token|credential|(api|access|licen[cs]e|private)_?key", re.I
)
_URL_USER = re.compile(r"://[^@\s]+@")


class SubjectKind(StrEnum):
    JOB = "job"
    WORKER = "worker"
    QUEUE = "queue"
    FARM = "farm"
    POOL = "pool"
    STORAGE_LOCATION = "storage_location"
    COMPUTE_LOCATION = "compute_location"
    PRODUCT = "product"
    TOKEN = "token"

    @property
    def noun(self) -> str:
        return self.replace("_", " ")


class HistoryEntry(Struct, frozen=True, kw_only=True):
    at: float
    actor: str | None  # a token's name; None for the farm itself
    subject_kind: SubjectKind
    subject_id: str
    subject_name: str
    action: str
    detail: str = ""

    @property
    def name_key(self) -> str:
        return name_key_of(self.subject_name)


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryFilter:
    subject_kind: SubjectKind | None = None
    subject_id: str | None = None
    subject: str | None = None  # an id or a name, else the start of an id
    actors: tuple[str, ...] = ()  # any of them
    by_farm: bool | None = None
    before_id: int | None = None
    with_tokens: bool = True

    @property
    def has_subject(self) -> bool:
        return bool(self.subject_id or self.subject)


def name_key_of(name: str) -> str:
    """What a name is looked up by. SQLite itself knows the case of ASCII letters only."""
    return name.strip().casefold()[:_NAME_KEY_CHARS]


def shortened(text: str, most_chars: int = MAX_DETAIL_CHARS) -> str:
    return text if len(text) <= most_chars else f"{text[: most_chars - 1]}…"


def spell_value(value: object) -> str:
    """A setting's or parameter's value for a detail, which outlasts any correction of it."""
    return shortened(_text_of(value), _LONGEST_VALUE_CHARS)


def spell_change(name: str, old: object, new: object) -> str:
    """Such as `priority: 50 -> 80`. Of long values, such as paths, it keeps where they differ."""
    before, after = _text_of(old), _text_of(new)
    if before == after or _SECRET_NAME.search(name):
        return f"{name}: a new value"
    if max(len(before), len(after)) > _LONGEST_VALUE_CHARS:
        pairs = enumerate(zip(before, after, strict=False))
        same = next((at for at, (a, b) in pairs if a != b), min(len(before), len(after)))
        if (start := same - _CONTEXT_CHARS) > 0:
            before, after = f"…{before[start:]}", f"…{after[start:]}"
    return f"{name}: {spell_value(before)} -> {spell_value(after)}"


def _text_of(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = ", ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)
    return _URL_USER.sub("://***@", shortened(text)) or "unset"


def actor_label(actor: str, *, by_farm: bool) -> str:
    """An actor for people to read, who must not take a token for the farm."""
    return f"{actor} (token)" if not by_farm and name_key_of(actor) == FARM_ACTOR else actor
