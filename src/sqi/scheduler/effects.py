"""What the scheduler asks for: changes to commit, then messages to send and notices for listeners.

A change names a live object, and stands for that object as it is at the end of the batch.
"""

from msgspec import Struct

from sqi.model.catalog import Catalog, Record
from sqi.model.history import HistoryEntry
from sqi.model.job_end import JobEnd
from sqi.model.job_inputs import JobInputs
from sqi.model.lending.terms import Lending
from sqi.model.notifications import Alert
from sqi.model.ranges import IndexSet
from sqi.model.task_report import TaskReport
from sqi.model.usage.entries import UsageEntry
from sqi.scheduler.entities import Attempt, Fleet, Job, JobContent, Step, StepContent, Worker


class InsertJob(Struct, frozen=True):
    job: Job
    content: JobContent


class SaveJob(Struct, frozen=True):
    job: Job


class ReviseJob(Struct, eq=False, frozen=True):
    """Store the job's new revision: its parameters, and the contents of the steps that changed."""

    job: Job
    revision: int
    parameters: dict[str, str]
    steps: dict[int, StepContent]  # by order
    template: str | None = None  # if it has been fitted to another scene
    inputs: JobInputs | None = None  # if they have changed


class SaveDependencies(Struct, frozen=True):
    """Store which jobs this one depends on, so that each of them can find it."""

    job: Job


class DeleteJob(Struct, frozen=True):
    job: Job


class SaveStep(Struct, frozen=True):
    step: Step


class SaveSpace(Struct, eq=False, frozen=True):
    """Store the step's task space, and drop what its newly retired tasks have left behind."""

    step: Step
    retired: IndexSet


class SaveSkips(Struct, frozen=True):
    """The job's skipped tasks have changed, and with them its warning of them."""

    job: Job


class SaveRetryState(Struct, frozen=True):
    """Store the task's retry state, or delete the row if it has none."""

    step: Step
    task_index: int


class InsertAttempt(Struct, frozen=True):
    attempt: Attempt


class InsertHeldAttempt(Struct, frozen=True):
    attempt: Attempt


class StartHeldAttempt(Struct, frozen=True):
    attempt: Attempt


class DeleteAttempt(Struct, frozen=True):
    """It was held, and never started."""

    attempt: Attempt


class SaveAttempt(Struct, frozen=True):
    attempt: Attempt


class SaveReport(Struct, frozen=True):
    """Store an ended attempt's outputs and warnings, in place of those that they outdate."""

    attempt: Attempt
    report: TaskReport
    # After a success, only these frames keep earlier outputs. None after anything else.
    skippable_frames: str | None


class CheckOutputs(Struct, frozen=True):
    """The step has ended, so its frames can be compared with each other."""

    step: Step


class SaveWorker(Struct, frozen=True):
    """Store the worker, or delete its row if it has been removed."""

    worker: Worker


class SaveFleet(Struct, frozen=True):
    """Store the fleet, or delete its row if it has been forgotten."""

    fleet: Fleet


class SaveRecord(Struct, frozen=True):
    """Store a catalog record, or delete its row if it has been removed."""

    catalog: Catalog
    kind: type[Record]
    record_id: str


class AddHistory(Struct, eq=False, frozen=True):
    entry: HistoryEntry


class CountUsage(Struct, eq=False, frozen=True):
    """Add to the usage totals, or take back what was added."""

    entry: UsageEntry
    sign: int = 1


class QueueWebhook(Struct, frozen=True):
    end: JobEnd


class QueueAlert(Struct, eq=False, frozen=True):
    """Owe it to each address that wants it. The store adds the job's warnings and last failure."""

    alert: Alert
    job: Job | None
    is_for_webhook: bool


class Notice(Struct, eq=False, frozen=True):
    """An event for listeners that no stored change implies. It is not stored."""


class JobEnded(Notice, eq=False, frozen=True):
    end: JobEnd


class TasksMoved(Notice, eq=False, frozen=True):
    """Tasks changed their status other than through an attempt."""

    step: Step
    tasks: IndexSet


class AttemptBegan(Notice, eq=False, frozen=True):
    """Its worker has reported on it for the first time."""

    attempt: Attempt


class WarningsChanged(Notice, eq=False, frozen=True):
    """The job has gained or lost a warning. Only the commit can tell, so the loop adds this."""

    job: Job


class WorkerLeft(Notice, eq=False, frozen=True):
    worker: Worker


class Send(Struct, frozen=True):
    """A message for one connection. If that has closed, the next Hello reconciles."""

    connection: int


class SendWelcome(Send, frozen=True):
    pass


class SendAssignment(Send, frozen=True):
    attempt: Attempt


class SendStop(Send, frozen=True):
    attempt_id: str
    reason: str
    is_urgent: bool = False


class SendLending(Send, frozen=True):
    lending: Lending


class SendWithdrawal(Send, frozen=True):
    attempt_id: str


class SendStallLimit(Send, frozen=True):
    """The attempt's stall timeout may no longer be the one that it was assigned with."""

    attempt: Attempt


class SendSessionEnd(Send, frozen=True):
    attempt_id: str


class SendAcknowledgement(Send, frozen=True):
    attempt_id: str
    was_last: bool = False  # of its step


Change = (
    InsertJob
    | SaveJob
    | ReviseJob
    | SaveDependencies
    | DeleteJob
    | SaveStep
    | SaveSpace
    | SaveSkips
    | SaveRetryState
    | InsertAttempt
    | InsertHeldAttempt
    | StartHeldAttempt
    | DeleteAttempt
    | SaveAttempt
    | SaveReport
    | CheckOutputs
    | SaveWorker
    | SaveFleet
    | SaveRecord
    | AddHistory
    | CountUsage
    | QueueWebhook
    | QueueAlert
)
Effect = Change | Send | Notice
