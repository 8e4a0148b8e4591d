"""A job as it was at the moment when it ended. It may be retried or deleted afterwards."""

from msgspec import Struct

from sqi.model.job_warnings import JobWarning
from sqi.model.states import JobStatus


class JobEnd(Struct, frozen=True, kw_only=True):
    job_id: str
    name: str
    status: JobStatus
    owner: str
    project: str | None
    farm_id: str
    queue_id: str
    created_at: float
    started_at: float | None
    completed_at: float
    succeeded_count: int
    failed_count: int
    canceled_count: int
    skipped_count: int = 0  # of those that succeeded
    warnings: tuple[JobWarning, ...] = ()
