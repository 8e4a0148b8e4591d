"""Jobs, steps, attempts, workers and fleets, as the scheduler holds them.

Fields above a `# Derived` line are stored, and each but a `Final` one is written again at every
save. The others are rebuilt at load. Times are seconds since the epoch. Dicts with None values
stand for sets, whose order would differ from run to run.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Final

from msgspec import Struct

from sqi.errors import NotFoundError
from sqi.model.files.manifest import SnapshotSummary
from sqi.model.fleets.launches import Batch
from sqi.model.fleets.names import LaunchName, read_launch_name
from sqi.model.frames.frame_links import FrameLink
from sqi.model.frames.frame_map import FrameMap
from sqi.model.job_inputs import JobInputs
from sqi.model.job_options import JobOptions
from sqi.model.job_warnings import JobWarning
from sqi.model.lending.availability import Availability
from sqi.model.lending.terms import Lending
from sqi.model.matching.capacity import Allotment, Usage
from sqi.model.matching.offer import Offer, make_offer
from sqi.model.matching.requirements import MEMORY_MIB, Requirements
from sqi.model.paths import Place, UnmappedPath, known_place_of
from sqi.model.plan import StepPlan
from sqi.model.profile import WorkerProfile
from sqi.model.profile_changes import ProfileChange
from sqi.model.quarantine import Failure, Quarantine, WorkKind, kind_of
from sqi.model.ranges import IndexSet
from sqi.model.states import Approval, JobStatus, Outcome, StepStatus, WorkerStatus
from sqi.model.step_usage import StepUsage
from sqi.model.task_ids import TaskKey
from sqi.model.task_space import Chunking, TaskSpace
from sqi.model.usage.entries import UsageEntry
from sqi.model.worker_patterns import WorkerChoice, worker_choice

Priority = tuple[int, int]  # the queue's, then the job's; the highest goes first
_SILENT_CONTROLLER_S = 90.0  # one that waits for a slow provider has not stopped


@dataclass(eq=False, slots=True, kw_only=True)
class Job:
    id: Final[str]
    name: str
    farm_id: str
    queue_id: str
    owner: str
    submitter: Final[str]
    template_format: Final[str]
    options: JobOptions = field(default_factory=JobOptions)
    awaiting: tuple[str, ...] = ()  # those of `options.depends_on` that have not completed
    # Those of `options.depends_on_frames` that had not completed when it last gave tasks up.
    lacking: tuple[str, ...] = ()
    request_digest: str | None = None  # of a submission that may be repeated
    status: JobStatus = JobStatus.PENDING
    park_reason: str | None = None  # why the job paused itself
    cancel_reason: str | None = None  # set if it was canceled with a job that it depends on
    was_paused: bool = False  # by somebody, when it ended
    approval: Approval = Approval.NOT_ASKED
    revision: int = 0  # of its parameters and plans; an edit that changes them adds one
    priority_set_by: str | None = None  # a wrangler or admin, whose change the owner cannot undo
    is_errand: Final[bool] = False  # the farm's own, such as reading a scene; nobody is told of it
    told_unmatched: tuple[int, ...] = ()  # the steps whose lack of a worker has been told
    failed_attempts: int = 0
    created_at: Final[float]
    updated_at: float
    started_at: float | None = None
    completed_at: float | None = None
    uncounted_s: float = 0.0  # since its start: the time that it lay ended, and steps of the clock
    paths: tuple[tuple[str, str], ...] = ()  # that a worker must map, after their parameters' names
    # Of the files that travel with it. None for a job on shared storage.
    snapshot_id: Final[str | None] = None
    snapshot: Final[SnapshotSummary | None] = None
    # A new job brings those of its submission. From then on the store groups them, at each commit.
    warnings: tuple[JobWarning, ...] = ()
    # Derived
    # Empty in an ended job that was loaded only to be looked at, for one batch.
    steps: list[Step] = field(default_factory=list, repr=False)
    queue_priority: int = 0
    is_queue_paused: bool = False
    unmapped: dict[Place, UnmappedPath | None] = field(default_factory=dict, repr=False)  # a cache
    attempts_by_worker: Counter[str] = field(default_factory=Counter, repr=False)  # no zeros

    @property
    def effective_priority(self) -> Priority:
        return self.queue_priority, self.options.priority

    @property
    def choice(self) -> WorkerChoice:
        return worker_choice(self.options.only, self.options.exclude)

    def run_seconds(self, now: float) -> float | None:
        """From its start to its end, less the time that it lay ended before it was run again."""
        if self.started_at is None:
            return None
        return max(0.0, (self.completed_at or now) - self.started_at - self.uncounted_s)


@dataclass(eq=False, slots=True, kw_only=True)
class Step:
    """Each index is in one of: succeeded, failed, canceled, retired, running, delayed, blocked,
    waiting.

    A task that is canceled, skipped or retired also stays in `running` until it has stopped.
    So do the tasks that have taken over the frames of a retired one, under its attempt. A task
    that a worker holds for later is there too, although to users it still waits.
    """

    job: Final[Job] = field(repr=False)
    order: Final[int]
    name: Final[str]
    depends_on: Final[tuple[int, ...]]
    requirements: Requirements
    frame_links: tuple[FrameLink, ...] = ()  # for some of `depends_on`
    task_count: int  # of indices, retired ones too; it only grows
    chunking: Chunking | None = None
    status: StepStatus = StepStatus.PENDING
    succeeded: IndexSet = field(default_factory=IndexSet)
    failed: IndexSet = field(default_factory=IndexSet)
    canceled: IndexSet = field(default_factory=IndexSet)
    # Those of `canceled` that nobody canceled: a step before this one did not complete.
    abandoned: IndexSet = field(default_factory=IndexSet)
    skipped: IndexSet = field(default_factory=IndexSet)  # of `succeeded`, by somebody's word
    # No longer tasks of the job: an edit has dropped their frames, or moved them to new tasks.
    retired: IndexSet = field(default_factory=IndexSet)
    seconds_per_task: float = 0.0  # a moving average; 0 until a task has succeeded
    has_reports: bool = False  # whether any attempt has announced an output or a warning
    backoff_count: int = 0  # since its last success
    measured: StepUsage = field(default_factory=StepUsage)
    updated_at: float
    # Derived
    space: TaskSpace | None = field(default=None, repr=False)  # None only in a job loaded to view
    blocked: IndexSet = field(default_factory=IndexSet)  # frames that they need are not ready
    # Its scout tasks, after what they were worked out from. Read it through `scouts_of`.
    scouts: tuple[object, IndexSet | None] = field(default=(None, None), repr=False)
    running: dict[int, Attempt] = field(default_factory=dict, repr=False)
    retry_states: dict[int, RetryState] = field(default_factory=dict)
    delayed: IndexSet = field(default_factory=IndexSet)
    waiting: IndexSet = field(default_factory=IndexSet)
    dependents: list[Step] = field(default_factory=list, repr=False)
    frame_sources: list[FrameTie] = field(default_factory=list, repr=False)  # it is their target
    frame_targets: list[FrameTie] = field(default_factory=list, repr=False)  # it is their source
    frame_map: FrameMap | None = field(default=None, repr=False)  # a cache
    queued_rank: Rank | None = None  # set while the step stands in a lane
    held_workers: dict[Worker, None] = field(default_factory=dict, repr=False)
    streaks: dict[str, FailureStreak] = field(default_factory=dict)  # by worker id
    backoff: Backoff | None = None
    chunk_size: int = 0  # what the last adaptive chunk suggests; 0 until one has succeeded
    warm_worker_ids: frozenset[str] = frozenset()  # for `auto`: they have run one of its tasks
    # By task: its two longest runs that an allocation handed back. And what the longest implies.
    unfinished_runs_s: dict[int, tuple[float, float]] = field(default_factory=dict, repr=False)
    least_task_s: float = 0.0

    def exhausted_tasks(self) -> dict[int, int]:
        """The memory that has proved too little, by the index of each task that waits for more."""
        return {
            index: retry.exhausted_memory_mb
            for index, retry in self.retry_states.items()
            if retry.exhausted_memory_mb and index not in self.running
        }

    @property
    def ended_count(self) -> int:
        return len(self.succeeded) + len(self.failed) + len(self.canceled)

    @property
    def unended_count(self) -> int:
        return self.task_count - len(self.retired) - self.ended_count

    @property
    def running_count(self) -> int:
        return sum(not it.is_held for it in self.running.values())

    @property
    def waiting_count(self) -> int:
        """Of the tasks that have not started and lack no frame."""
        held_count = sum(it.is_held and not it.stopping for it in self.running.values())
        return len(self.waiting) + len(self.delayed) + held_count

    def is_settled(self, task_index: int) -> bool:
        places = self.succeeded, self.failed, self.canceled, self.retired
        return any(task_index in tasks for tasks in places)

    def all_tasks(self) -> IndexSet:
        return IndexSet([range(self.task_count)]) - self.retired

    def unended(self) -> IndexSet:
        return self.all_tasks() - self.succeeded - self.failed - self.canceled

    def going(self) -> IndexSet:
        """The tasks that run and are not being stopped."""
        return IndexSet.of(*sorted(index for index, it in self.running.items() if it.is_going))

    def task_key(self, task_index: int) -> TaskKey:
        return TaskKey(self.job.id, self.order, task_index)


@dataclass(eq=False, frozen=True, slots=True)
class FrameTie:
    """A step needs frames of another, whose job may be another one and may have left memory."""

    source: Step
    target: Step
    offsets: tuple[int, int]


@dataclass(eq=False, slots=True, kw_only=True)
class RetryState:
    """What has gone wrong so far with a task that has not ended."""

    failures: tuple[Failure, ...] = ()
    loss_count: int = 0
    retry_at: float = 0.0
    failed_on: tuple[str, ...] = ()  # ids of workers to avoid, whether or not it was charged
    written_frames: str = ""  # those whose outputs its failed attempts announced
    exhausted_memory_mb: int = 0  # the most that has proved too little for it
    # Its worker may yet return with it, until the task is given to another.
    lost_attempt: Attempt | None = None


@dataclass(eq=False, slots=True)
class FailureStreak:
    """A step's tasks that failed only on one worker, since that worker's last success."""

    task_indices: set[int] = field(default_factory=set)
    exclusion: Backoff | None = None  # the latest
    exclusion_count: int = 0
    successes_left: int = 0  # of other workers, after which the exclusion ends early; 0 for never

    def excludes(self, now: float) -> bool:
        exclusion = self.exclusion
        return exclusion is not None and not exclusion.is_over and now < exclusion.ends_at


@dataclass(eq=False, slots=True, kw_only=True)
class Backoff:
    """A pause: of a step after a deferral, or of a worker that fails tasks or hands them back."""

    began_at: float
    length_s: float
    cause: str
    is_over: bool = False
    ends_at: float = field(init=False)

    def __post_init__(self) -> None:
        self.ends_at = self.began_at + self.length_s

    def move(self, by_s: float) -> None:
        self.began_at += by_s
        self.ends_at += by_s


@dataclass(eq=False, slots=True, kw_only=True)
class Attempt:
    id: Final[str]
    step: Final[Step] = field(repr=False)
    task_index: Final[int]
    task_count: Final[int] = 1  # more in an adaptive chunk, which takes the tasks that follow too
    worker_id: Final[str]
    worker_name: Final[str]
    allotment: Final[Allotment]
    revision: Final[int] = 0  # the job's, when it started
    started_at: float  # while it is held: when it was given out
    stopping: bool = False
    is_timed_out: bool = False  # `stopping` is only for one that is no longer wanted
    outcome: Outcome | None = None
    exit_code: int | None = None
    message: str = ""
    ended_at: float | None = None
    follows_id: str | None = None  # set while its worker holds it behind that attempt
    # These four are None unless its worker measured them.
    run_seconds: float | None = None
    cpu_seconds: float | None = None
    peak_memory_mb: int | None = None
    peak_gpu_memory_mb: int | None = None
    is_out_of_memory: bool = False
    # What the usage totals hold for it, while it may yet be resumed or go on.
    provisional_usage: UsageEntry | None = None
    # Derived
    cpu_wait_seconds: float = 0.0  # for `auto`, as the attempt ends
    has_reported: bool = False
    progress_percent: float | None = None
    progress_status: str = ""
    # Fetching inputs and storing outputs does not count as the task's time.
    is_transferring: bool = False
    transfer_s: float = 0.0
    asleep_s: float = 0.0  # nor does the time for which its workstation was away
    is_asleep: bool = False  # it was lost because its workstation fell silent, which is no fault
    is_evicted: bool = False
    # Of a running attempt: those that its worker holds behind it, in their order.
    followers: tuple[Attempt, ...] = field(default=(), repr=False)

    @property
    def is_held(self) -> bool:
        return self.follows_id is not None

    @property
    def is_going(self) -> bool:
        """Of one that has not ended: it has started, and is still wanted."""
        return not self.stopping and self.follows_id is None

    @property
    def task_key(self) -> TaskKey:
        return self.step.task_key(self.task_index)

    @property
    def task_indices(self) -> range:
        return range(self.task_index, self.task_index + self.task_count)


class Absence(Enum):
    """Why a worker takes no work, in the order in which explanations list them."""

    OFFLINE = auto()
    STOPPING = auto()
    DISABLED = auto()
    PROBLEM = auto()
    UNAVAILABLE = auto()


@dataclass(eq=False, slots=True, kw_only=True)
class Worker:
    id: str
    profile: WorkerProfile
    version: str = ""
    ip_address: str = ""
    incarnation: str = ""
    data_dir_id: str = ""  # empty if the worker is too old to send one
    disabled: bool = False
    is_away: bool = False  # the history last told that it was lost or had left
    lending: Lending = field(default_factory=Lending)
    quarantines: tuple[Quarantine, ...] = ()
    changes: tuple[ProfileChange, ...] = ()  # the latest few, the newest first
    registered_at: float
    updated_at: float
    # Derived
    offer: Offer = field(init=False, repr=False)
    known_place: Place | None = field(init=False, repr=False)
    launch: LaunchName | None = field(init=False, repr=False)
    worker_class: WorkerClass = field(init=False, repr=False)
    connection: int | None = None
    draining: bool = False
    holds_next_attempts: bool = False
    reported_problem: str = ""
    availability: Availability | None = None  # None if it has not told, as older ones do not
    backoff: Backoff | None = None  # after it handed tasks back
    backoff_count: int = 0  # since it last ran a task to its end
    last_attempt_ended_at: float = 0.0
    is_deleted: bool = False
    attempts: dict[str, Attempt] = field(default_factory=dict, repr=False)
    usage: Usage = field(default_factory=Usage)
    lost_attempts: dict[str, Attempt] = field(default_factory=dict, repr=False)
    # Superseded attempts that it was told to stop. They still use the machine.
    stray_attempt_ids: set[str] = field(default_factory=set)
    # Of the files that it has lately been sent, the oldest first.
    file_marks: dict[str, None] = field(default_factory=dict, repr=False)
    # What it last gave a task when it was empty, which is mostly what it gives next.
    last_fit: tuple[Requirements, Allotment] | None = field(default=None, repr=False)
    held_for: Step | None = field(default=None, repr=False)
    succeeded_at: dict[WorkKind, float] = field(default_factory=dict, repr=False)
    # Its failures since then of tasks that succeeded on another worker, with their jobs' ids.
    strikes: dict[WorkKind, list[tuple[str, Failure]]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.set_profile(self.profile)

    def set_profile(self, profile: WorkerProfile) -> None:
        self.profile, self.offer = profile, make_offer(profile)
        self.known_place, self.last_fit = known_place_of(profile), None
        self.launch = read_launch_name(profile.name)

    @property
    def memory_mb(self) -> int:
        """0 if it does not say."""
        return int(self.offer.amounts.get(MEMORY_MIB, 0))

    @property
    def problem(self) -> str | None:
        """Why the machine itself can take no work just now."""
        if self.connection is None:
            return None
        if self.reported_problem:
            return self.reported_problem
        if self.backoff is None or self.backoff.is_over:
            return None
        return f"it keeps handing its tasks back: {self.backoff.cause or 'it gives no cause'}"

    @property
    def status(self) -> WorkerStatus:
        if self.disabled:
            return WorkerStatus.DISABLED
        return WorkerStatus.OFFLINE if self.connection is None else WorkerStatus.ONLINE

    @property
    def absence(self) -> Absence | None:
        if self.disabled:
            return Absence.DISABLED
        if self.connection is None:
            return Absence.OFFLINE
        if self.draining:
            return Absence.STOPPING
        if self.problem:
            return Absence.PROBLEM
        told = self.availability
        is_withheld = told and (told.cause or told.applied != self.lending)
        return Absence.UNAVAILABLE if is_withheld else None

    @property
    def terms(self) -> Lending:
        """The admin's, over its own."""
        return self.lending.over(self.availability.own) if self.availability else self.lending

    @property
    def closes_at(self) -> float | None:
        """Of one that takes work: when its hours end."""
        return self.availability.changes_at if self.availability else None

    @property
    def ends_at(self) -> float | None:
        """When its allocation makes it hand back whatever still runs."""
        return self.availability.ends_at if self.availability else None

    @property
    def takes_work(self) -> bool:
        return self.absence is None

    def quarantine_for(self, requirements: Requirements) -> Quarantine | None:
        if not self.quarantines:
            return None
        return next((it for it in self.quarantines if it.kind == kind_of(requirements)), None)

    def is_available_for(self, requirements: Requirements) -> bool:
        return self.takes_work and self.quarantine_for(requirements) is None


@dataclass(eq=False, slots=True, kw_only=True)
class Fleet:
    name: Final[str]
    launch_prefix: Final[str]
    provider: str = ""
    digest: str = ""  # of its settings
    max_workers: int = 0
    controller_host: str = ""
    profile: WorkerProfile | None = None  # of its latest worker with these settings
    lifetime_s: float | None = None  # for which its workers can run tasks, if that is limited
    start_s: float = 0.0  # from a launch to its worker's joining; a moving average
    next_number: int = 1
    current_from: int = 1  # lower numbers were launched with other settings
    awaited: IndexSet = field(default_factory=IndexSet)
    batches: tuple[Batch, ...] = ()  # of those
    failure_count: int = 0  # since a worker last joined
    failure_words: str = ""
    retry_at: float = 0.0
    probing_from: int = 0  # the first number after the last failure
    # Derived
    offer: Offer | None = field(init=False, repr=False)
    known_place: Place | None = field(init=False, repr=False)
    slot_counts: dict[Requirements, int] = field(init=False, repr=False)  # a cache
    controller_id: str = ""
    heard_at: float | None = None
    waiting_words: str = ""
    fault: str = ""  # why its provider cannot be asked
    hindrance: str = ""
    early_end_count: int = 0  # in a row, of workers that were stopped in their first task
    early_from: int = 0  # the first number after the last of those
    is_deleted: bool = False

    def __post_init__(self) -> None:
        self.learn(self.profile)

    def learn(self, profile: WorkerProfile | None) -> None:
        self.profile, self.slot_counts = profile, {}
        self.offer = make_offer(profile) if profile else None
        self.known_place = known_place_of(profile) if profile else None

    @property
    def next_names(self) -> tuple[str, ...]:
        """Two, so that a job which excludes one name does not shut out the fleet."""
        return tuple(f"{self.launch_prefix}{self.next_number + it}" for it in range(2))

    @property
    def is_failing(self) -> bool:
        """One failure counts only until it has launched again."""
        has_retried = self.next_number > self.probing_from
        return bool(self.fault) or self.failure_count > has_retried

    def is_controlled(self, now: float) -> bool:
        return bool(self.controller_id) and now < (self.heard_at or 0) + _SILENT_CONTROLLER_S


@dataclass(eq=False, slots=True)
class WorkerClass:
    """Workers with equal attributes."""

    farm_id: str
    queue_id: str
    ceiling: Offer  # no member offers more than this
    members: dict[Worker, None] = field(default_factory=dict)
    # Those that take work and have room. The numbers rise in the order of the dict.
    open_members: dict[Worker, int] = field(default_factory=dict)
    # The same, less those whose room has proved too small for every step class.
    candidates: dict[Worker, int] = field(default_factory=dict)
    # Each candidate that is not in `unchecked` has room for one of the lanes in `room_bits`.
    unchecked: dict[Worker, int] = field(default_factory=dict)
    room_bits: int = 0
    lane_bits: int = 0  # of the step classes that may fit


Rank = tuple[Priority, float, str, int]  # the lowest goes first


@dataclass(eq=False, slots=True)
class Lane:
    """The steps of one class and one owner whose jobs may use the same workers."""

    step_class: StepClass = field(repr=False)
    choice: WorkerChoice
    owner: str
    bit: int = 0  # a set of lanes is the sum of their bits
    steps: list[Step] = field(default_factory=list)  # sorted by rank
    # These stand aside, since their jobs are at `max_workers`. Only those jobs' workers look here.
    at_limit: dict[Step, None] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class StepClass:
    """Steps with equal requirements that have tasks to place."""

    requirements: Requirements
    pool_seats: dict[str, int]
    number: int  # higher in one that was opened later
    worker_classes: dict[WorkerClass, None] = field(default_factory=dict)
    steps: dict[Step, Lane] = field(default_factory=dict)
    lanes: dict[tuple[WorkerChoice, str], Lane] = field(default_factory=dict)
    lane_bits: int = 0


class StepContent(Struct, frozen=True):
    tasks: TaskSpace
    plan: StepPlan


class JobContent(Struct, eq=False, frozen=True):
    """A job's template and plans. They are stored, and the scheduler does not keep them."""

    template: str
    parameters: dict[str, str]
    steps: tuple[StepContent, ...]
    inputs: JobInputs | None = None  # None for a job that an earlier version stored


def step_of(job: Job, task: TaskKey) -> Step:
    if task.step_order < len(job.steps):
        step = job.steps[task.step_order]
        if task.task_index < step.task_count:
            return step
    raise NotFoundError(f"there is no task {str(task)!r}")
