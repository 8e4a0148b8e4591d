"""A worker kept from one kind of work, because it failed tasks that then succeeded elsewhere."""

from msgspec import Struct

from sqi.model.matching.requirements import AttributeNeed, Requirements

# Amounts stay out of it: a broken Maya is broken for tasks of any size.
WorkKind = tuple[AttributeNeed, ...]


def kind_of(requirements: Requirements) -> WorkKind:
    return requirements.attributes


class Quarantine(Struct, frozen=True, kw_only=True):
    kind: WorkKind
    until: float
    failure_count: int
    last_failure: str
    last_task_id: str | None = None


class Failure(Struct, frozen=True):
    """A failed attempt that has been charged to its task."""

    worker_id: str
    at: float
    message: str
    is_counted: bool = True  # a failed chunk of several tasks counts once against job and worker
    time_limits: tuple[int, int] | None = None  # the job's at the time, if it passed one of them
