"""Each reason why a step waits, as a value. The server's service layer puts them into words.

The API gives a reason's `kind`, and its fields as `details`. So neither may be renamed or removed.
"""

from collections.abc import Sequence
from typing import ClassVar, Generic, Literal, Self, TypeVar

from msgspec import Struct

from sqi.model.matching.mismatch import Mismatch
from sqi.model.matching.requirements import AmountNeed, AttributeNeed, Need
from sqi.model.states import PoolCounting

SAMPLE_SIZE = 10

Item = TypeVar("Item")


class Sample(Struct, Generic[Item], frozen=True):
    """The first few items of a list that may be long, and its length."""

    count: int
    first: tuple[Item, ...]

    @classmethod
    def of(cls, items: Sequence[Item]) -> Self:
        return cls(len(items), tuple(items[:SAMPLE_SIZE]))


class JobName(Struct, frozen=True):
    id: str
    name: str


class QueueName(Struct, frozen=True):
    """A queue and its farm. A name is None if that record has been deleted."""

    queue: str | None
    farm: str | None


class _Delay(Struct, frozen=True):
    kind: ClassVar[str]
    needs_action: ClassVar[bool] = False


class _Obstacle(_Delay, frozen=True):
    """The step will wait until somebody changes something."""

    needs_action = True


# No worker fits


class NoWorkers(_Obstacle, frozen=True):
    kind = "no_workers"


class OtherFarm(_Obstacle, frozen=True):
    kind = "other_farm"
    submitted_to: QueueName
    workers: Sample[str]


class Conflict(_Obstacle, frozen=True):
    kind = "conflict"
    needs: tuple[Need, ...]


class RulesOut(_Obstacle, frozen=True):
    kind = "requirement"
    need: Need
    ruled_out: int
    worker_count: int


class NearestMiss(_Obstacle, frozen=True):
    kind = "nearest_miss"
    worker: str
    mismatches: tuple[Mismatch, ...]


class Origin(_Obstacle, frozen=True):
    kind = "origin"
    need: Need
    origin: str  # why the step has it, in its template's words


class NoneLargeEnough(_Obstacle, frozen=True):
    kind = "too_little"
    need: AmountNeed
    worker: str
    offered: float
    meets_the_rest: bool  # it is the nearest of those that meet every other need


class JustUnder(_Obstacle, frozen=True):
    kind = "just_under"
    need: AmountNeed
    worker: str
    offered: float


class EmptyTag(_Obstacle, frozen=True):
    kind = "empty_tag"
    need: AttributeNeed
    worker: str


class OtherVersion(_Obstacle, frozen=True):
    kind = "version"
    need: AttributeNeed
    cause: Literal["out_of_range", "no_comparison", "no_such_tag"]
    offered: Sample[str]  # versions, or tags for no_such_tag
    worker: str  # the nearest


class OtherValue(_Obstacle, frozen=True):
    kind = "value"
    need: AttributeNeed
    offered: Sample[str]


class MisspeltTag(_Obstacle, frozen=True):
    kind = "misspelt_tag"
    need: AttributeNeed
    suggestion: str


class MissingTag(_Obstacle, frozen=True):
    kind = "missing_tag"
    need: AttributeNeed


class NoneReports(_Obstacle, frozen=True):
    kind = "not_reported"
    need: Need


class UnknownAttribute(_Obstacle, frozen=True):
    kind = "unknown_attribute"
    need: AttributeNeed
    suggestion: str | None


class UnknownAmount(_Obstacle, frozen=True):
    kind = "unknown_amount"
    need: AmountNeed
    suggestion: str | None


# No pool, path or name will do


class NoneAllowed(_Obstacle, frozen=True):
    kind = "none_allowed"
    only: Sample[str]
    exclude: Sample[str]
    workers: Sample[str]  # that fit


class UnknownWorker(_Delay, frozen=True):
    kind = "unknown_worker"
    option: Literal["only", "exclude"]
    patterns: Sample[str]
    suggestion: str | None  # for the first


class UndefinedPool(_Obstacle, frozen=True):
    kind = "undefined_pool"
    pool: str


class SmallPool(_Obstacle, frozen=True):
    kind = "small_pool"
    pool: str
    wanted_seats: int
    seats: int


class UnmappedPath(_Obstacle, frozen=True):
    kind = "unmapped_path"
    parameter: str
    path: str
    conflicting_locations: tuple[str, ...]
    left_root: str  # the root that it leaves through `..`, or empty
    system: str
    workers: Sample[str]


# The step is not in the queue


class Parked(_Obstacle, frozen=True):
    kind = "parked"
    cause: str  # the job's `park_reason`, which is stored as text
    failed_attempts: int


class AwaitsApproval(_Obstacle, frozen=True):
    kind = "approval"
    succeeded_count: int  # of its scout tasks
    failed_count: int


class Scouting(_Delay, frozen=True):
    kind = "scouting"
    task_count: int  # that are held back
    scout_count: int  # its scout tasks that have not ended


class Paused(_Delay, frozen=True):
    kind = "paused"


class QueuePaused(_Delay, frozen=True):
    kind = "queue_paused"
    submitted_to: QueueName


class AwaitsJobs(_Delay, frozen=True):
    kind = "job_dependency"
    jobs: Sample[JobName]


class AwaitsSteps(_Delay, frozen=True):
    kind = "dependency"
    steps: Sample[str]


class AwaitsFrames(_Delay, frozen=True):
    kind = "frame_dependency"
    task_count: int
    step: str  # that renders them
    job: JobName | None  # None for a step of the same job
    frames: str


class FramesFailed(_Obstacle, frozen=True):
    kind = "failed_frames"
    task_count: int
    step: str
    job: JobName | None
    frames: str


class Deferred(_Delay, frozen=True):
    kind = "deferred"
    seconds_left: float
    cause: str


class RetryDelay(_Delay, frozen=True):
    kind = "retry_delay"
    task_count: int
    seconds_left: float  # of the first


# Workers that fit take no work


class RuledOut(_Delay, frozen=True):
    kind = "ruled_out"
    only: Sample[str]
    exclude: Sample[str]
    workers: Sample[str]


class Offline(_Delay, frozen=True):
    kind = "offline"
    workers: Sample[str]


class Stopping(_Delay, frozen=True):
    kind = "stopping"
    workers: Sample[str]


class Disabled(_Delay, frozen=True):
    kind = "disabled"
    workers: Sample[str]


class WorkerProblem(_Delay, frozen=True):
    kind = "worker_problem"
    workers: Sample[str]
    problem: str  # of the first


class ComeOn(_Delay, frozen=True):
    kind = "come_on"
    workers: Sample[str]
    at: str  # on their own clocks
    seconds_left: float
    or_when_idle: bool


class Unavailable(_Delay, frozen=True):
    kind = "unavailable"
    workers: Sample[str]
    cause: str
    detail: str  # of the first


class HoursEnd(_Delay, frozen=True):
    kind = "hours_end"
    workers: Sample[str]
    task_seconds: float


class AllocationsEnd(_Delay, frozen=True):
    kind = "allocations_end"
    workers: Sample[str]


class Quarantined(_Delay, frozen=True):
    kind = "quarantined"
    workers: Sample[str]
    seconds_left: float  # of the first
    last_failure: str


# The step is in the queue


class CapReached(_Delay, frozen=True):
    kind = "limit"
    scope: str  # queue or farm
    name: str
    max_concurrent_tasks: int


class WorkerLimit(_Delay, frozen=True):
    kind = "worker_limit"
    max_workers: int
    workers: Sample[str]  # that the job runs on


class PoolFull(_Delay, frozen=True):
    kind = "pool"
    pool: str
    in_use: int
    seats: int
    counted_per: PoolCounting


class SeatsHeldForOther(_Delay, frozen=True):
    kind = "seats_held"
    jobs: Sample[JobName]


class Held(_Delay, frozen=True):
    kind = "held"
    workers: Sample[str]


class Busy(_Delay, frozen=True):
    kind = "busy"
    workers: Sample[str]
    used_up: tuple[str, ...]  # amounts that one of them lacks although it has CPUs free


class HeldForOther(_Delay, frozen=True):
    kind = "held_for_other"
    workers: Sample[str]
    jobs: Sample[JobName]


class OtherWorkerFirst(_Delay, frozen=True):
    kind = "other_worker_first"
    workers: Sample[str]
    has_failed: bool  # if not, its tasks were deferred there, or somebody moved them


class WorkAhead(_Delay, frozen=True):
    kind = "work_ahead"
    task_count: int
    jobs: Sample[JobName]


class FairShare(_Delay, frozen=True):
    kind = "fair_share"
    owners: Sample[str]


# Fleets


class FleetStarting(_Delay, frozen=True):
    kind = "fleet_starting"
    fleet: str
    worker_count: int
    provider: str
    words: str  # the provider's, for most of them


class FleetLearning(_Delay, frozen=True):
    kind = "fleet_learning"
    fleet: str
    is_starting: bool
    provider: str
    words: str


class FleetReady(_Delay, frozen=True):
    kind = "fleet_ready"
    fleet: str


class FleetFull(_Delay, frozen=True):
    kind = "fleet_full"
    fleet: str
    max_workers: int


class FleetFailing(_Delay, frozen=True):
    kind = "fleet_failing"
    fleet: str
    cause: str
    seconds_left: float  # until it tries again; 0 if that is not known


class FleetBlocked(_Delay, frozen=True):
    kind = "fleet_blocked"
    fleet: str
    cause: str


class FleetUncontrolled(_Delay, frozen=True):
    kind = "fleet_uncontrolled"
    fleet: str
    controller_host: str


class FleetLacks(_Obstacle, frozen=True):
    kind = "fleet_lacks"
    fleet: str
    needs: tuple[Need, ...]


class FleetTooShort(_Obstacle, frozen=True):
    kind = "fleet_time_limit"
    fleet: str
    task_seconds: float
    allocation_seconds: float


# Tasks need more memory


class NoneHasMore(_Obstacle, frozen=True):
    kind = "needs_more_memory"
    task_count: int
    frames: str
    had_mb: int  # the most that has proved too little
    needed_mb: int  # by a worker that is to take them all


class OutOfMemory(_Delay, frozen=True):
    kind = "out_of_memory"
    task_count: int
    frames: str
    had_mb: int


class TooSmall(_Delay, frozen=True):
    kind = "measured_memory"
    needed_mb: int
    workers: Sample[str]


# Tasks take too long


class SlowTasks(_Delay, frozen=True):
    kind = "slow"
    task_count: int
    task_id: str  # of the one that has run the longest, like the next three
    frames: str
    worker: str
    seconds: float
    usual_seconds: float


class TimedOut(_Delay, frozen=True):
    kind = "timed_out"
    task_count: int  # that wait for their next attempt, or are in it
    frames: str
    last_failure: str


MatchReason = (
    NoWorkers | OtherFarm | Conflict | RulesOut | NearestMiss | NoneLargeEnough | JustUnder
    | EmptyTag | OtherVersion | OtherValue | MisspeltTag | MissingTag | NoneReports
    | UnknownAttribute | UnknownAmount | Origin
)  # fmt: skip
WaitReason = (
    UndefinedPool | SmallPool | UnmappedPath | Parked | Paused | QueuePaused | AwaitsJobs
    | AwaitsSteps | Deferred | RetryDelay | Offline | Stopping | Disabled | Quarantined
    | CapReached | PoolFull | SeatsHeldForOther | Held | Busy | HeldForOther | OtherWorkerFirst
    | WorkAhead | FairShare | WorkerProblem | ComeOn | Unavailable | HoursEnd | AllocationsEnd
)  # fmt: skip
SteeringReason = (
    NoneAllowed | UnknownWorker | RuledOut | WorkerLimit | AwaitsApproval | Scouting
    | AwaitsFrames | FramesFailed | SlowTasks | TimedOut
)  # fmt: skip
MemoryReason = NoneHasMore | OutOfMemory | TooSmall
FleetReason = (
    FleetStarting | FleetLearning | FleetReady | FleetFull | FleetFailing | FleetUncontrolled
    | FleetBlocked | FleetLacks | FleetTooShort
)  # fmt: skip
Reason = MatchReason | WaitReason | SteeringReason | MemoryReason | FleetReason
