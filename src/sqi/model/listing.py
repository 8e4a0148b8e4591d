"""What a caller asks of a list: which items, and which page of them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from sqi.model.states import JobStatus


@dataclass(frozen=True, slots=True, kw_only=True)
class JobFilter:
    status: JobStatus | None = None
    or_ids: Collection[str] | None = None  # jobs that pass whatever their status
    farm_id: str | None = None
    queue_id: str | None = None
    owner: str | None = None
    project: str | None = None
    id_prefix: str | None = None
    search: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class PageRequest:
    limit: int
    offset: int = 0
    sort_by: str = "created_at"
    descending: bool = False

    def sorted_by(self, field_name: str) -> Self:
        return replace(self, sort_by=field_name)
