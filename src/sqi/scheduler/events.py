"""What can happen to a farm. Repeated and stale reports are ordinary input."""

from dataclasses import dataclass

from sqi.model.catalog import Record
from sqi.model.profile import WorkerProfile
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.scheduler.effects import JobContent
from sqi.scheduler.state import Job


@dataclass(frozen=True, slots=True)
class Event:
    @property
    def job_ids(self) -> tuple[str, ...]:
        """The jobs that it concerns, which may have ended and so need loading first."""
        return ()


@dataclass(frozen=True, slots=True)
class JobSubmitted(Event):
    job: Job
    content: JobContent

    @property
    def job_ids(self) -> tuple[str, ...]:
        return (
            (*self.job.depends_on, self.job.id) if self.job.request_digest else self.job.depends_on
        )


@dataclass(frozen=True, slots=True)
class JobEvent(Event):
    job_id: str

    @property
    def job_ids(self) -> tuple[str, ...]:
        return (self.job_id,)


@dataclass(frozen=True, slots=True)
class JobCanceled(JobEvent):
    pass


@dataclass(frozen=True, slots=True)
class JobRetried(JobEvent):
    pass


@dataclass(frozen=True, slots=True)
class JobDeleted(JobEvent):
    only_if_ended_before: float | None = None


@dataclass(frozen=True, slots=True)
class JobChanged(JobEvent):
    priority: int | None = None
    paused: bool | None = None
    max_attempts: int | None = None
    retry_delay_s: int | None = None
    failure_limit: int | None = None


@dataclass(frozen=True, slots=True)
class TasksRequeued(JobEvent):
    tasks_by_step: dict[int, IndexSet]  # later steps that are left out are run again in full


@dataclass(frozen=True, slots=True)
class TaskCanceled(JobEvent):
    step_order: int
    task_index: int


@dataclass(frozen=True, slots=True)
class TaskRetried(JobEvent):
    step_order: int
    task_index: int


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerConnected(Event):
    worker_id: str
    connection: int
    incarnation: str
    profile: WorkerProfile
    attempt_ids: tuple[str, ...] = ()
    draining: bool = False
    version: str = ""
    ip_address: str = ""


@dataclass(frozen=True, slots=True)
class LinkEvent(Event):
    """Something on one connection. It is ignored once a newer connection has replaced that one."""

    worker_id: str
    connection: int


@dataclass(frozen=True, slots=True)
class WorkerDisconnected(LinkEvent):
    pass


@dataclass(frozen=True, slots=True)
class WorkerDraining(LinkEvent):
    pass


@dataclass(frozen=True, slots=True)
class WorkerChanged(LinkEvent):
    profile: WorkerProfile


@dataclass(frozen=True, slots=True)
class AttemptProgressed(LinkEvent):
    attempt_id: str
    percent: float | None = None
    status: str = ""


@dataclass(frozen=True, slots=True)
class AttemptFinished(LinkEvent):
    attempt_id: str
    outcome: Outcome
    exit_code: int | None = None
    message: str = ""
    session_is_open: bool = False


@dataclass(frozen=True, slots=True)
class WorkerLost(Event):
    """Its lease has run out."""

    worker_id: str


@dataclass(frozen=True, slots=True)
class WorkerSwitched(Event):
    worker_id: str
    disabled: bool


@dataclass(frozen=True, slots=True)
class WorkerReleased(Event):
    """From every quarantine."""

    worker_id: str


@dataclass(frozen=True, slots=True)
class WorkerDeleted(Event):
    worker_id: str


@dataclass(frozen=True, slots=True)
class RecordSaved(Event):
    record: Record
    is_new: bool
    kept_fields: tuple[str, ...] = ()  # these stay as they are in the record that it replaces


@dataclass(frozen=True, slots=True)
class RecordDeleted(Event):
    kind: type[Record]
    record_id: str
