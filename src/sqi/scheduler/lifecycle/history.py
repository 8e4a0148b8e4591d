"""Writing history. An entry is committed with the change that it tells of."""

from sqi.model.history import HistoryEntry, SubjectKind
from sqi.scheduler.effects import AddHistory
from sqi.scheduler.entities import Job
from sqi.scheduler.state import SchedulerState


def record_job(
    state: SchedulerState,
    job: Job,
    action: str,
    now: float,
    detail: str = "",
    *,
    by_farm: bool = False,
) -> None:
    """The actor is whoever sent the event, unless the farm itself has drawn this consequence."""
    entry = HistoryEntry(
        at=now,
        actor=None if by_farm else state.actor,
        subject_kind=SubjectKind.JOB,
        subject_id=job.id,
        subject_name=job.name,
        action=action,
        detail=detail,
    )
    state.effects.append(AddHistory(entry))
