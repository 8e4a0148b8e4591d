"""What the farm tells people of, and who wants to hear it."""

from enum import StrEnum

from msgspec import Struct

from sqi.model.job_warnings import JobWarning
from sqi.model.states import JobStatus

MAX_ADDRESSES = 200
LONGEST_URL = 2000
MAX_CAUSE_CHARS = 600


class Occasion(StrEnum):
    """The gravest come first, as in a digest."""

    FAILED = "failed"
    PAUSED = "paused"
    UNMATCHED = "unmatched"
    QUARANTINED = "quarantined"
    APPROVAL = "approval"
    WARNINGS = "warnings"
    COMPLETED = "completed"


# The webhook's `type` of each that is no job's end.
WEBHOOK_TYPES = {
    Occasion.PAUSED: "job.paused",
    Occasion.APPROVAL: "job.awaits_approval",
    Occasion.UNMATCHED: "job.unmatched",
    Occasion.QUARANTINED: "worker.quarantined",
}
JOB_ENDED_TYPE = "job.ended"


class JobFacts(Struct, frozen=True, kw_only=True):
    status: JobStatus
    owner: str
    project: str | None
    farm_id: str
    queue_id: str


class Alert(Struct, frozen=True, kw_only=True):
    """Something that has happened to a job or a worker, which may be deleted afterwards."""

    occasion: Occasion
    at: float
    subject_id: str
    subject_name: str
    cause: str
    job: JobFacts | None = None  # None for a worker
    warnings: tuple[JobWarning, ...] = ()  # of a job that has ended; only the first few
    warning_count: int = 0

    @property
    def path(self) -> str:
        """Of its subject's page."""
        return f"/{'jobs' if self.job else 'workers'}/{self.subject_id}"


class Address(Struct, frozen=True, kw_only=True):
    """Where messages go, less the URL, which only the sender reads."""

    id: str
    name: str
    service: str
    owner: str | None
    project: str | None
    occasions: tuple[Occasion, ...]
    proxy_url: str  # of the proxy through which it was added, if any
    created_at: float
    delivered_at: float | None = None
    failure_count: int = 0  # since then
    problem: str = ""  # why the last try failed

    def wants(self, alert: Alert) -> bool:
        is_warned = alert.warning_count and Occasion.WARNINGS in self.occasions
        if not (alert.occasion in self.occasions or is_warned):
            return False
        owner, project = (alert.job.owner, alert.job.project) if alert.job else (None, None)
        return _admits(self.owner, owner) and _admits(self.project, project)


def describe_scope(owner: str | None, project: str | None) -> str:
    parts = [owner and f"of {owner}", project and f"in project {project}"]
    return " ".join(["the jobs", *filter(None, parts)]) if any(parts) else "the whole farm"


def _admits(wanted: str | None, name: str | None) -> bool:
    return wanted is None or wanted.casefold() == (name or "").casefold()
