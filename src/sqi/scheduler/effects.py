"""What the scheduler asks for: changes to commit, then messages to send and notices for onlookers.

A change names a live object, and stands for that object as it is at the end of the batch.
"""

from dataclasses import dataclass

from sqi.model.catalog import Catalog, Record
from sqi.model.job_end import JobEnd
from sqi.model.plan import StepPlan
from sqi.model.ranges import IndexSet
from sqi.model.task_space import TaskSpace
from sqi.scheduler.state import Attempt, Job, Step, Worker


@dataclass(frozen=True, slots=True)
class StepContent:
    tasks: TaskSpace
    plan: StepPlan


@dataclass(eq=False, frozen=True, slots=True)
class JobContent:
    """The bulky part of a job. It is stored, and the scheduler never looks inside."""

    template: str
    parameters: dict[str, str]
    steps: tuple[StepContent, ...]


@dataclass(frozen=True, slots=True)
class InsertJob:
    job: Job
    content: JobContent


@dataclass(frozen=True, slots=True)
class SaveJob:
    job: Job


@dataclass(frozen=True, slots=True)
class DeleteJob:
    job: Job


@dataclass(frozen=True, slots=True)
class SaveStep:
    step: Step


@dataclass(frozen=True, slots=True)
class SaveSetback:
    """Store the task's setback, or its absence."""

    step: Step
    task_index: int


@dataclass(frozen=True, slots=True)
class InsertAttempt:
    attempt: Attempt


@dataclass(frozen=True, slots=True)
class SaveAttempt:
    attempt: Attempt


@dataclass(frozen=True, slots=True)
class SaveWorker:
    """Store the worker or, if it is deleted, its absence."""

    worker: Worker


@dataclass(frozen=True, slots=True)
class SaveRecord:
    """Store the catalog's record, or its absence."""

    catalog: Catalog
    kind: type[Record]
    record_id: str


@dataclass(frozen=True, slots=True)
class QueueWebhook:
    end: JobEnd


@dataclass(eq=False, frozen=True, slots=True)
class Notice:
    """Something that onlookers want to know, and that no change tells them. It is not stored."""


@dataclass(eq=False, frozen=True, slots=True)
class JobEnded(Notice):
    end: JobEnd


@dataclass(eq=False, frozen=True, slots=True)
class TasksMoved(Notice):
    """Tasks changed their status other than through an attempt."""

    step: Step
    tasks: IndexSet


@dataclass(eq=False, frozen=True, slots=True)
class AttemptBegan(Notice):
    """Its worker has reported on it for the first time."""

    attempt: Attempt


@dataclass(eq=False, frozen=True, slots=True)
class WorkerLeft(Notice):
    worker: Worker


@dataclass(frozen=True, slots=True)
class Send:
    """A message for one connection. If that is gone, the next Hello makes up for it."""

    connection: int


@dataclass(frozen=True, slots=True)
class SendWelcome(Send):
    pass


@dataclass(frozen=True, slots=True)
class SendAssignment(Send):
    attempt: Attempt


@dataclass(frozen=True, slots=True)
class SendStop(Send):
    attempt_id: str
    reason: str


@dataclass(frozen=True, slots=True)
class SendSessionEnd(Send):
    attempt_id: str


@dataclass(frozen=True, slots=True)
class SendAcknowledgement(Send):
    attempt_id: str


Change = (
    InsertJob
    | SaveJob
    | DeleteJob
    | SaveStep
    | SaveSetback
    | InsertAttempt
    | SaveAttempt
    | SaveWorker
    | SaveRecord
    | QueueWebhook
)
Effect = Change | Send | Notice
