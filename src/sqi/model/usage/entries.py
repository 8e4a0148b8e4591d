"""What one attempt adds to the farm's usage totals."""

from typing import NamedTuple

from msgspec import Struct


class UsageNames(NamedTuple):
    """Names and not ids, so that the totals can be read after the things have been deleted."""

    project: str | None
    owner: str | None
    queue: str | None
    worker: str | None


class UsageEntry(Struct, frozen=True, kw_only=True):
    names: UsageNames
    started_at: float
    ended_at: float
    reserved_core_seconds: float
    gpu_seconds: float
    cpu_seconds: float | None  # None if its worker did not measure it
    is_failure: bool
