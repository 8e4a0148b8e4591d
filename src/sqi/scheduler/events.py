"""What can happen to a farm. Repeated and stale reports are ordinary input."""

from msgspec import Struct

from sqi.model.catalog import Record
from sqi.model.profile import WorkerProfile
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.scheduler.effects import JobContent
from sqi.scheduler.state import Job


class Event(Struct, frozen=True):
    @property
    def job_ids(self) -> tuple[str, ...]:
        """The jobs that it concerns, which may have ended and so need loading first."""
        return ()


class JobSubmitted(Event, frozen=True):
    job: Job
    content: JobContent

    @property
    def job_ids(self) -> tuple[str, ...]:
        return (
            (*self.job.depends_on, self.job.id) if self.job.request_digest else self.job.depends_on
        )


class JobEvent(Event, frozen=True):
    job_id: str

    @property
    def job_ids(self) -> tuple[str, ...]:
        return (self.job_id,)


class JobCanceled(JobEvent, frozen=True):
    pass


class JobRetried(JobEvent, frozen=True):
    pass


class JobDeleted(JobEvent, frozen=True):
    only_if_ended_before: float | None = None


class JobChanged(JobEvent, frozen=True):
    priority: int | None = None
    paused: bool | None = None
    max_attempts: int | None = None
    retry_delay_s: int | None = None
    failure_limit: int | None = None


class TasksRequeued(JobEvent, frozen=True):
    tasks_by_step: dict[int, IndexSet]  # later steps that are left out are run again in full


class TaskCanceled(JobEvent, frozen=True):
    step_order: int
    task_index: int


class TaskRetried(JobEvent, frozen=True):
    step_order: int
    task_index: int


class WorkerConnected(Event, frozen=True, kw_only=True):
    worker_id: str
    connection: int
    incarnation: str
    profile: WorkerProfile
    attempt_ids: tuple[str, ...] = ()
    draining: bool = False
    version: str = ""
    ip_address: str = ""


class LinkEvent(Event, frozen=True):
    """Something on one connection. It is ignored once a newer connection has replaced that one."""

    worker_id: str
    connection: int


class WorkerDisconnected(LinkEvent, frozen=True):
    pass


class WorkerDraining(LinkEvent, frozen=True):
    pass


class WorkerChanged(LinkEvent, frozen=True):
    profile: WorkerProfile


class AttemptProgressed(LinkEvent, frozen=True):
    attempt_id: str
    percent: float | None = None
    status: str = ""


class AttemptFinished(LinkEvent, frozen=True):
    attempt_id: str
    outcome: Outcome
    exit_code: int | None = None
    message: str = ""
    session_is_open: bool = False


class WorkerLost(Event, frozen=True):
    """Its lease has run out."""

    worker_id: str


class WorkerSwitched(Event, frozen=True):
    worker_id: str
    disabled: bool


class WorkerReleased(Event, frozen=True):
    """From every quarantine."""

    worker_id: str


class WorkerDeleted(Event, frozen=True):
    worker_id: str


class RecordSaved(Event, frozen=True):
    record: Record
    is_new: bool
    kept_fields: tuple[str, ...] = ()  # these stay as they are in the record that it replaces


class RecordDeleted(Event, frozen=True):
    kind: type[Record]
    record_id: str
