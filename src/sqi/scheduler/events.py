"""The scheduler's input. Repeated and stale reports are ordinary events."""

from typing import Generic, TypeVar

from msgspec import Struct

from sqi.model.attempt_usage import AttemptUsage
from sqi.model.catalog import Kind, Record
from sqi.model.job_inputs import JobInputs
from sqi.model.job_options import JobPatch
from sqi.model.lending.availability import Availability
from sqi.model.lending.terms import Lending
from sqi.model.matching.requirements import Requirements
from sqi.model.profile import WorkerProfile
from sqi.model.queue_rules import Person
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome, TaskStatus
from sqi.model.task_report import TaskReport
from sqi.model.task_space import TaskSpace
from sqi.scheduler.entities import Job, JobContent, StepContent

Answer = TypeVar("Answer", covariant=True)


class Event(Struct, Generic[Answer], frozen=True):
    """`Answer` is what its handler returns, and so what the sender gets back."""

    @property
    def job_ids(self) -> tuple[str, ...]:
        """The jobs that the event names. An ended job must be loaded before it is applied."""
        return ()


class Tick(Event[None], frozen=True):
    """Changes nothing itself. It is answered once a batch has run."""


class JobSubmitted(Event[bool], frozen=True):
    """Answers whether the job is new, and not a repeat."""

    job: Job
    content: JobContent
    copy_of: str | None = None  # the job that it is a resubmission of

    @property
    def job_ids(self) -> tuple[str, ...]:
        others = (self.copy_of, self.job.request_digest and self.job.id)
        return (*self.job.options.depends_on, *filter(None, others))


class StepsFoundUnmatched(Event[None], frozen=True):
    """They have waited long with no worker that fits."""

    by_job_id: dict[str, tuple[tuple[int, ...], str]]  # their orders, and the cause


class JobEvent(Event[Answer], frozen=True):
    job_id: str

    @property
    def job_ids(self) -> tuple[str, ...]:
        return (self.job_id,)


class JobCanceled(JobEvent[None], frozen=True):
    pass


class JobRetried(JobEvent[int], frozen=True):
    """Answered with the number of tasks that wait again."""


class JobDeleted(JobEvent[None], frozen=True):
    only_if_ended_before: float | None = None


class WantedStep(Struct, frozen=True):
    """A step as the template gives it with an edit's parameters."""

    content: StepContent
    requirements: Requirements


class Replan(Struct, frozen=True):
    """What the service has worked out for an edit, which takes the template to know."""

    base_revision: int  # refused if the job has another by now
    parameters: dict[str, str]  # all of them
    steps: tuple[WantedStep, ...]
    template: str | None = None  # if it has been fitted to another scene
    inputs: JobInputs | None = None  # if they have changed
    earlier_parameters: dict[str, str] = {}  # those of the base revision, for the history


class JobChanged(JobEvent[bool], frozen=True):
    """Answered with whether anything has changed."""

    patch: JobPatch  # its `queue_id` is an id, and its parameters are in `replan`
    replan: Replan | None = None
    editor: Person = Person("", steers=True)


class FramesSkipped(JobEvent[int], frozen=True):
    """Answered with the number of frames that it has skipped."""

    frames: str  # as typed
    step_order: int | None = None  # None for every step that has them


class TasksRequeued(JobEvent[int], frozen=True):
    tasks_by_step: dict[int, IndexSet]  # later steps that are left out are run again in full


class RequeuedTasks(Struct, frozen=True):
    """What a requeue would do to one step."""

    job_id: str
    job_name: str
    step_name: str
    space: TaskSpace
    tasks: IndexSet
    is_dependent: bool
    running_count: int


class RequeuePreviewed(JobEvent[list[RequeuedTasks]], frozen=True):
    """Changes nothing. It is an event so that it finds the jobs that a requeue would find."""

    tasks_by_step: dict[int, IndexSet]


class TaskCanceled(JobEvent[None], frozen=True):
    step_order: int
    task_index: int


class TaskRetried(JobEvent[TaskStatus], frozen=True):
    step_order: int
    task_index: int


class WorkerConnected(Event[None], frozen=True, kw_only=True):
    worker_id: str
    connection: int
    incarnation: str
    profile: WorkerProfile
    attempt_ids: tuple[str, ...] = ()
    draining: bool = False
    version: str = ""
    ip_address: str = ""
    data_dir_id: str = ""
    holds_next_attempts: bool = False
    availability: Availability | None = None
    problem: str = ""


class LinkEvent(Event[None], frozen=True):
    """Something on one connection. It is ignored once a newer connection has replaced that one."""

    worker_id: str
    connection: int


class WorkerDisconnected(LinkEvent, frozen=True):
    pass


class WorkerDraining(LinkEvent, frozen=True):
    pass


class WorkerChanged(LinkEvent, frozen=True):
    profile: WorkerProfile


class WorkerProblemChanged(LinkEvent, frozen=True):
    problem: str  # empty once it is mended


class WorkerAvailabilityChanged(LinkEvent, frozen=True):
    availability: Availability


class AttemptProgressed(LinkEvent, frozen=True):
    attempt_id: str
    percent: float | None = None
    status: str = ""
    is_transferring: bool = False
    transfer_s: float = 0.0


class AttemptFinished(LinkEvent, frozen=True):
    attempt_id: str
    outcome: Outcome
    exit_code: int | None = None
    message: str = ""
    session_is_open: bool = False
    report: TaskReport | None = None
    is_stalled: bool = False  # the worker ended it at its stall timeout
    usage: AttemptUsage | None = None
    is_out_of_memory: bool = False
    was_only_held: bool = False


class WorkerLost(Event[None], frozen=True):
    """The worker's lease has expired."""

    worker_id: str
    refusal: str = ""  # why the server has sent it away, if it did not just fall silent


class WorkerSwitched(Event[None], frozen=True):
    worker_id: str
    disabled: bool


class WorkerLent(Event[None], frozen=True):
    worker_id: str
    lending: Lending


class WorkerEvicted(Event[None], frozen=True):
    worker_id: str


class WorkerReleased(Event[None], frozen=True):
    """An admin has ended all of the worker's quarantines."""

    worker_id: str


class WorkerDeleted(Event[None], frozen=True):
    worker_id: str


class FleetClaimed(Event[None], frozen=True, kw_only=True):
    name: str
    launch_prefix: str  # if it is new
    controller_id: str
    controller_host: str
    provider: str
    digest: str
    max_workers: int


class LaunchesReserved(Struct, frozen=True):
    numbers: range
    token_ids: tuple[str, ...]  # that awaited launches join with
    spent_token_ids: tuple[str, ...]


class FleetReported(Event[LaunchesReserved], frozen=True, kw_only=True):
    """The fields are those of the API's `FleetReport`."""

    name: str
    token_id: str  # for those that are to start
    controller_id: str
    start_count: int
    next_number: int
    highest_number: int
    released: list[int]
    failed: list[int]
    failure_words: str
    waiting_words: str
    fault: str
    hindrance: str
    is_leaving: bool


class FleetForgotten(Event[tuple[str, ...]], frozen=True):
    """Answered with the ids of its tokens."""

    name: str


class RecordSaved(Event[Kind], frozen=True):
    record: Kind
    is_new: bool
    kept_fields: tuple[str, ...] = ()  # these stay as they are in the record that it replaces


class RecordDeleted(Event[None], frozen=True):
    kind: type[Record]
    record_id: str
