"""The objects of the REST API.

They are plain dataclasses so that the server can describe them in OpenAPI while the client reads
them without importing the server's libraries.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar, overload

from sqi.model.history import SubjectKind
from sqi.model.lending.availability import Unavailable
from sqi.model.lending.terms import OnReturn
from sqi.model.states import (
    AttemptStatus,
    IfNameTaken,
    JobStatus,
    Outcome,
    Role,
    StepStatus,
    TaskStatus,
    Verdict,
    WorkerStatus,
)

API_PREFIX = "/api/v1"
MAX_PAGE_ITEMS = 1000
LONGEST_NAME = 200
LONGEST_JOB_NAME = 128  # OpenJD's
LONGEST_EXTENDED_JOB_NAME = 512  # with FEATURE_BUNDLE_1
MAX_TASK_IDS = 100_000
LARGEST_INTEGER = 2**31 - 1
# The media type of a SubmissionBody, which POST /jobs takes in place of a bare template.
SUBMISSION_TYPE = "application/vnd.sqi.submission+json"

Item = TypeVar("Item")


def bounded(least: int, **default: Any) -> Any:
    """An integer field. The server reads the bounds from its metadata."""
    return field(metadata={"ge": least, "le": LARGEST_INTEGER}, **default)


@overload
def to_datetime(epoch_s: float) -> datetime: ...
@overload
def to_datetime(epoch_s: float | None) -> datetime | None: ...
def to_datetime(epoch_s: float | None) -> datetime | None:
    return None if epoch_s is None else datetime.fromtimestamp(epoch_s, UTC)


@dataclass(kw_only=True)
class Page(Generic[Item]):
    items: list[Item]
    total: int
    limit: int
    offset: int


@dataclass(kw_only=True)
class Problem:
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    instance: str


@dataclass(kw_only=True)
class TaskCounts:
    total: int = 0
    pending: int = 0
    ready: int = 0
    assigned: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    canceled: int = 0
    unschedulable: int = 0  # those of `ready` that no known worker could run
    skipped: int = 0  # those of `succeeded` that somebody skipped


@dataclass(kw_only=True)
class Step:
    id: str
    name: str
    step_order: int
    status: StepStatus
    depends_on: list[str]  # step names
    task_counts: TaskCounts
    created_at: datetime
    updated_at: datetime
    depends_on_frames: list[str] = field(default_factory=list)  # such as `Render -1 1`


@dataclass(kw_only=True)
class EffectiveRetry:
    max_attempts: int
    retry_delay_seconds: int
    failure_limit: int


@dataclass(kw_only=True)
class TimeLimits:
    """The job's own, else its queue's or its farm's. 0 for none."""

    timeout_seconds: int = 0
    stall_timeout_seconds: int = 0


@dataclass(kw_only=True)
class ScoutTask:
    task_id: str
    step: str  # its name
    frames: str  # empty in a step without frames
    status: TaskStatus
    seconds: float | None = None  # that its successful attempt took
    preview_ids: list[str] = field(default_factory=list)
    output_paths: list[str] = field(default_factory=list)  # the first few


@dataclass(kw_only=True)
class Scouting:
    """The frames that a job renders first, and what they predict of the others."""

    tasks: list[ScoutTask]
    remaining_task_count: int  # that the prediction covers
    unmeasured_steps: list[str]  # that it leaves out, since none of their tasks has succeeded
    worker_count: int  # that it assumes
    predicted_seconds: float | None  # None until a scout has succeeded
    predicted_core_hours: float | None


@dataclass(kw_only=True)
class FailureSummary:
    failed_count: int
    dominant_reason: str | None
    distinct_reasons: int


@dataclass(kw_only=True)
class JobWarning:
    """All of a job's reports of one kind and text."""

    kind: str
    message: str
    frames: str = ""  # such as 1-3,7; only the first few runs
    count: int = 1  # one for each frame that has it, and for each task that has it without a frame


@dataclass(kw_only=True)
class Upload:
    """The files that travel with a job."""

    snapshot_id: str
    file_count: int
    total_bytes: int
    sent_bytes: int | None = None  # known only to the client that has just sent them


@dataclass(kw_only=True)
class Job:
    id: str
    farm_id: str
    queue_id: str
    name: str
    owner: str
    submitter: str
    project: str | None
    priority: int
    status: JobStatus
    template_format: str
    created_at: datetime
    updated_at: datetime
    started_at: datetime | None
    completed_at: datetime | None
    failed_attempts: int
    max_attempts: int | None
    retry_delay_seconds: int | None
    failure_limit: int | None
    park_reason: str | None
    depends_on: list[str]  # job ids
    task_counts: TaskCounts
    progress_percent: float  # ended tasks, plus what running tasks have reported
    seconds_left: float | None  # at the present pace
    waiting_reason: str | None  # the most telling reason of `why`; None if it runs as it should
    warnings: list[JobWarning] = field(default_factory=list)
    run_seconds: float | None = None  # since its start, less the time that it lay ended
    cancel_reason: str | None = None  # if nobody canceled this job itself
    depends_on_frames: list[str] = field(default_factory=list)  # job ids, with any offsets
    timeout_seconds: int | None = None
    stall_timeout_seconds: int | None = None
    scout: int | None = None
    hold: bool = False
    max_workers: int | None = None
    tasks_per_worker: str | None = None
    exclude: list[str] = field(default_factory=list)
    only: list[str] = field(default_factory=list)
    awaits_approval: bool = False  # it has paused after its scout frames
    slow_task_count: int = 0  # running far beyond their step's usual time
    lacking_memory_count: int = 0  # of tasks that wait for a worker with more, until a retry
    revision: int = 0  # how often its parameters or frames have been changed
    upload: Upload | None = None  # None for a job on shared storage
    priority_set_by: str | None = None  # a wrangler, whose change its owner cannot undo


@dataclass(kw_only=True)
class JobDetail(Job):
    steps: list[Step]
    parameters: dict[str, str]
    effective_retry: EffectiveRetry
    failure_summary: FailureSummary | None
    effective_limits: TimeLimits = field(default_factory=TimeLimits)
    scouting: Scouting | None = None


@dataclass(kw_only=True)
class TemplateFile:
    template: str
    source: str = "template"  # what messages call it


@dataclass(kw_only=True)
class SubmissionBody(TemplateFile):
    parameters: dict[str, str] = field(default_factory=dict)
    environments: list[TemplateFile] = field(default_factory=list)  # entered after the queue's
    # Each is used only if one of the queue's environments has that parameter.
    queue_parameters: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class RequeueRequest:
    """Name frames, tasks or both."""

    frames: str | None = None  # such as 12,40-45
    step: str | None = None  # the only step whose frames are meant, by name
    task_ids: list[str] = field(default_factory=list, metadata={"max_length": MAX_TASK_IDS})


@dataclass(kw_only=True)
class SkipRequest:
    frames: str  # such as 12,40-45
    step: str | None = None  # the only step whose frames are meant, by name


@dataclass(kw_only=True)
class FramesSkipped:
    job_id: str
    skipped: int  # frames, counted in each step; those that are done already do not count


@dataclass(kw_only=True)
class RequeuedStep:
    name: str
    task_count: int
    frames: str  # all that those tasks render, such as "1-10,21-30 and more"; empty without frames
    is_dependent: bool  # it is redone because an earlier step is
    running_count: int  # those of its tasks that would be stopped first
    job_id: str | None = None  # set for a step of another job, which depends on these frames
    job_name: str | None = None


@dataclass(kw_only=True)
class RequeuePreview:
    task_count: int
    steps: list[RequeuedStep]  # only those that it touches


@dataclass(kw_only=True)
class JobRetried:
    job_id: str
    retried: int


@dataclass(kw_only=True)
class Task:
    id: str  # <job id>.<step order>.<task index>
    job_id: str
    step_id: str
    name: str
    status: TaskStatus
    parameters: dict[str, str]
    assigned_worker_id: str | None
    assigned_at: datetime | None
    failure_reason: str | None
    unschedulable_reason: str | None
    failed_attempts: int
    retry_after: datetime | None
    progress_percent: float | None
    status_message: str | None
    created_at: datetime
    updated_at: datetime
    duration_seconds: float | None = None  # of its latest attempt, so far
    is_slow: bool = False  # running far beyond its step's usual time
    is_skipped: bool = False  # its status is then `succeeded`
    is_transferring: bool = False  # its files are on their way, as `status_message` says


@dataclass(kw_only=True)
class TaskChanged:
    task_id: str
    status: TaskStatus


@dataclass(kw_only=True)
class Attempt:
    id: str
    task_id: str
    task_count: int  # more than 1 for an adaptive chunk
    attempt_number: int
    status: AttemptStatus
    outcome: Outcome | None
    worker_id: str
    worker_name: str
    exit_code: int | None
    message: str | None
    started_at: datetime
    ended_at: datetime | None
    revision: int = 0  # of the job, when this began
    # Of its whole process tree. None until it has ended, or if its worker did not measure them.
    run_seconds: float | None = None  # on the worker's clock, so without the time its report took
    cpu_seconds: float | None = None
    peak_memory_mb: int | None = None
    peak_gpu_memory_mb: int | None = None
    is_out_of_memory: bool = False
    # The job's values that it ran with. Empty in the list of a whole job's attempts.
    parameters: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class Attempts:
    items: list[Attempt]


@dataclass(kw_only=True)
class LogChunk:
    id: str
    task_id: str
    attempt_id: str
    seq_num: int
    nats_seq: int  # the cursor; it keeps rising from one attempt of a task to the next
    stream: str
    data: str
    at: datetime
    received_at: datetime


@dataclass(kw_only=True)
class LogPage:
    items: list[LogChunk]
    after_nats_seq: int
    limit: int


@dataclass(kw_only=True)
class LogReceipt:
    stored_bytes: int
    pause_s: float = 0.0  # before the next upload, unless the task ends or much has piled up


@dataclass(kw_only=True)
class GpuSummary:
    vendor: str = ""
    model: str = ""
    vram_mb: int = 0
    count: int = 0


@dataclass(kw_only=True)
class CurrentTask:
    id: str
    job_id: str
    name: str
    status: TaskStatus
    assigned_at: datetime


@dataclass(kw_only=True)
class Quarantine:
    work: str  # the kind of work that the worker is kept from, in words
    failure_count: int
    last_failure: str
    until: datetime
    last_task_id: str | None = None  # the task that `last_failure` is of


@dataclass(kw_only=True)
class Lending:
    """When a workstation renders. In what an admin sets, None leaves that to its own settings."""

    schedule: list[str] | None = None
    idle_after_seconds: int | None = None  # 0 for not when idle
    on_return: OnReturn | None = None


@dataclass(kw_only=True)
class Availability:
    cause: Unavailable | None  # None if it may render
    message: str
    changes_at: datetime | None  # when its hours start or end, or its pause does


@dataclass(kw_only=True)
class Worker:
    id: str
    farm_id: str  # empty when it serves all
    queue_id: str | None
    name: str
    hostname: str
    status: WorkerStatus
    removable: bool
    registered_at: datetime
    updated_at: datetime
    last_heartbeat_at: datetime | None
    ip_address: str
    compute_location: str
    os: str
    os_version: str
    arch: str
    version: str
    cpu_count: int
    ram_mb: int
    gpu: GpuSummary
    tags: dict[str, str]
    applications: dict[str, list[str]]  # their versions, the oldest first; [] when unknown
    running_task_count: int
    quarantines: list[Quarantine]
    problem: str | None = None  # of the machine itself; it takes no work until that is mended
    availability: Availability | None = None  # of a connected workstation, or a paused worker
    lending: Lending | None = None  # in force; None if it is no workstation
    lending_by_admin: Lending = field(default_factory=Lending)
    has_other_version: bool = False  # than the server


@dataclass(kw_only=True)
class CapabilityChange:
    at: datetime
    description: str


@dataclass(kw_only=True)
class WorkerDetail(Worker):
    tag_sources: dict[str, str]
    tag_evidence: dict[str, str]  # the file, key or call that gave each detected tag
    gpus: list[GpuSummary]
    scratch_mb: int
    changes: list[CapabilityChange]  # the newest first
    current_tasks: list[CurrentTask]


@dataclass(kw_only=True)
class WorkerChanged:
    id: str
    status: WorkerStatus


@dataclass(kw_only=True)
class Enrollment:
    worker_id: str
    credential: str


@dataclass(kw_only=True)
class Reason:
    kind: str
    message: str
    needs_action: bool = False  # the step will wait until somebody changes something
    details: dict[str, Any] = field(default_factory=dict)  # the message's facts, by `kind`


@dataclass(kw_only=True)
class Need:
    """One host requirement: an attribute with its lists, or an amount with its bounds."""

    name: str
    any_of: list[str] = field(default_factory=list)
    all_of: list[str] = field(default_factory=list)
    minimum: float | None = None
    maximum: float | None = None


@dataclass(kw_only=True)
class FunnelStage:
    requirement: str
    ruled_out: int  # by this requirement, whatever the others say
    remaining: int  # meet this one and all before it
    need: Need | None = None  # None for the stage that is about the farm and queue
    origin: str = ""  # why it is required, if the template says


@dataclass(kw_only=True)
class StepExplanation:
    name: str
    verdict: Verdict
    reasons: list[Reason] = field(default_factory=list)  # the most telling first
    waiting_task_count: int = 0
    worker_count: int = 0
    fitting_worker_count: int = 0  # could run it when idle
    available_worker_count: int = 0  # those of them that are online, enabled and not quarantined
    funnel: list[FunnelStage] = field(default_factory=list)


@dataclass(kw_only=True)
class Explanation:
    steps: list[StepExplanation]


@dataclass(kw_only=True)
class Shortage:
    """Something that no worker offers, or no pool provides."""

    requirement: str
    task_count: int
    job_count: int
    job_ids: list[str]  # the first few
    needs: list[Need] = field(default_factory=list)  # `requirement`, as values


@dataclass(kw_only=True)
class Backlog:
    """Tasks with equal requirements that could run, and wait for a worker."""

    requirements: list[str]
    task_count: int
    job_count: int
    available_worker_count: int
    needs: list[Need] = field(default_factory=list)  # `requirements`, as values
    farm_id: str = ""
    queue_id: str = ""


@dataclass(kw_only=True)
class Demand:
    unmet: list[Shortage]  # the most tasks first
    queued: list[Backlog]


@dataclass(kw_only=True)
class TokenRequest:
    role: Role
    name: str = ""  # owns the jobs submitted with the token; the role and id when empty
    expires_in_seconds: int | None = None
    # If the name is somebody's: make one more token for them, revoke their others, or answer 409.
    if_name_taken: IfNameTaken = IfNameTaken.SHARE


@dataclass(kw_only=True)
class Token:
    id: str
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


@dataclass(kw_only=True)
class NewToken(Token):
    token: str  # shown this once; only its hash is stored
    replaced_ids: list[str] = field(default_factory=list)  # of the tokens that it has revoked


@dataclass(kw_only=True)
class Principal:
    subject: str
    display_name: str
    kind: str
    roles: list[str]
    permissions: list[str]


@dataclass(kw_only=True)
class SignInLink:
    path: str  # follows the server's URL


@dataclass(kw_only=True)
class Preview:
    id: str
    task_id: str
    name: str  # of the image's file


@dataclass(kw_only=True)
class Output:
    """A file that a task has announced."""

    task_id: str
    step: str  # its name
    frame: int | None
    path: str  # as the worker names it, or for an uploaded job as its submitter does
    size_bytes: int


@dataclass(kw_only=True)
class HistoryEntry:
    id: int  # rises with each entry
    at: datetime
    actor: str  # a token's name, or `farm`
    action: str
    detail: str
    by_farm: bool  # the farm did it by itself
    subject_kind: SubjectKind
    subject_id: str
    subject_name: str


@dataclass(kw_only=True)
class Version:
    version: str
    commit: str = ""
    build_date: str = ""
    go_version: str = ""  # always empty; existing clients expect the field
