"""Who did what, and when."""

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


def actor_label(actor: str, *, by_farm: bool) -> str:
    """An actor for people to read, who must not take a token for the farm."""
    return f"{actor} (token)" if not by_farm and name_key_of(actor) == FARM_ACTOR else actor
