"""Who did what, and when."""

from enum import StrEnum

from msgspec import Struct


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


class HistoryEntry(Struct, frozen=True, kw_only=True):
    at: float
    actor: str | None  # a token's name; None for the farm itself
    subject_kind: SubjectKind
    subject_id: str
    subject_name: str
    action: str
    detail: str = ""
