"""All that the scheduler knows."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from sqi.errors import NotFoundError
from sqi.model.bit_order import BitOrder
from sqi.model.catalog import Catalog
from sqi.model.job_end import JobEnd
from sqi.model.matching.requirements import Requirements
from sqi.model.paths import PathRule, Place
from sqi.model.task_ids import TaskKey
from sqi.scheduler.effects import Effect
from sqi.scheduler.entities import (
    Attempt,
    Fleet,
    Job,
    Lane,
    Rank,
    Step,
    StepClass,
    Worker,
    WorkerClass,
)


@dataclass(frozen=True, slots=True)
class Policy:
    """The server's defaults, for jobs that set none of their own."""

    max_attempts: int = 3
    retry_delay_s: int = 5
    failure_limit: int = 0
    max_lost_attempts: int = 5
    # How long a failed task holds out for a worker on which it has not failed.
    other_worker_wait_s: float = 300.0
    quarantine_after: int = 3  # 0 for never
    quarantine_s: float = 600.0
    # Pauses of a step with no success between, after which its job pauses itself. About a day.
    max_backoffs: int = 300
    has_webhook: bool = False  # that takes the ends of jobs
    webhook_types: frozenset[str] = frozenset()  # of all the calls that it takes


@dataclass(slots=True)
class OwnerShare:
    """How much of the farm one owner has."""

    vcpu: float = 0.0
    last_dispatch: int = 0


@dataclass(eq=False, slots=True)
class PoolUse:
    """Who holds and who wants the seats of one name, whether or not such a pool is defined."""

    seats_by_worker: dict[str, list[int]] = field(default_factory=dict)
    counted_per_task: int = 0
    counted_per_host: int = 0
    step_classes: dict[StepClass, None] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class LaneIndex:
    """All lanes. Each `int` that is named `bits` is a set of them."""

    lanes: dict[int, Lane] = field(default_factory=dict)  # by the `bit_length` of their bits
    open_bits: int = 0
    standing_bits: int = 0  # with a step that does not stand aside
    aside_bits: int = 0  # with one that does
    served_bits: int = 0  # known to have as many workers held for them as they can use
    choosy_bits: int = 0  # with `only` or `exclude`
    choosy: dict[Lane, int] = field(default_factory=dict)  # the same, each with a rising number
    # By a worker's name: the number of the last of those that it was tried on, and which refuse it.
    refusals: dict[str, tuple[int, int]] = field(default_factory=dict)
    # The rest is brought up to date only when it is needed, so a short queue never pays for it.
    unfiled: dict[Lane, None] = field(default_factory=dict)  # new, or with another first step
    filed_ranks: dict[Lane, Rank | None] = field(default_factory=dict)
    filed_owners: dict[str, tuple[tuple[float, int], int]] = field(default_factory=dict)
    by_priority: BitOrder = field(default_factory=BitOrder)
    by_share: BitOrder = field(default_factory=BitOrder)
    by_rank: BitOrder = field(default_factory=BitOrder)
    by_measure: dict[Hashable, BitOrder] = field(default_factory=dict)
    by_trait: dict[Hashable, int] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class SchedulerState:
    policy: Policy
    attempt_id_prefix: str  # new at each load, so that not even an uncommitted id is reused
    attempt_count: int = 0
    catalog: Catalog = field(default_factory=Catalog)
    running_by_queue: Counter[str] = field(default_factory=Counter)
    running_by_farm: Counter[str] = field(default_factory=Counter)
    # The jobs in memory, by each id that they depend on, as a whole or frame by frame.
    dependent_jobs: dict[str, dict[Job, None]] = field(default_factory=dict)
    pool_uses: dict[str, PoolUse] = field(default_factory=dict)
    # What explanations have worked out from the worker classes. Cleared when any of those changes.
    class_cache: dict[object, Any] = field(default_factory=dict)
    path_rules: dict[Place, tuple[PathRule, ...]] = field(default_factory=dict)  # a cache
    jobs: dict[str, Job] = field(default_factory=dict)  # only those with something left to do
    workers: dict[str, Worker] = field(default_factory=dict)
    fleets: dict[str, Fleet] = field(default_factory=dict)
    worker_classes: dict[object, WorkerClass] = field(default_factory=dict)
    step_classes: dict[Requirements, StepClass] = field(default_factory=dict)
    lane_index: LaneIndex = field(default_factory=LaneIndex)
    numbers: Iterator[int] = field(default_factory=lambda: count(1))  # for what came first
    shares: dict[str, OwnerShare] = field(default_factory=dict)  # see `share_to_change`
    moved_owners: dict[str, None] = field(default_factory=dict)  # placement must sort them again
    timers: list[tuple[float, TaskKey]] = field(default_factory=list)  # a heap
    worker_timers: list[tuple[float, str]] = field(default_factory=list)  # a heap
    timeout_check_at: float | None = None  # no running attempt passes its timeout before this
    partly_used: dict[str, Worker] = field(default_factory=dict)  # they run tasks and have room
    closing_workers: dict[Worker, None] = field(default_factory=dict)  # their hours will end
    # The workers that have lately been sent a file, by its mark.
    file_holders: dict[str, dict[Worker, None]] = field(default_factory=dict)
    # Where placement must look again.
    dirty_uploads: dict[Step, None] = field(default_factory=dict)
    dirty_workers: dict[Worker, None] = field(default_factory=dict)
    dirty_classes: dict[WorkerClass, None] = field(default_factory=dict)
    freed_jobs: dict[Job, None] = field(default_factory=dict)  # they fell below max_workers
    # Held attempts that have not been withdrawn, the oldest first.
    held_attempts: dict[Step, dict[Attempt, None]] = field(default_factory=dict)
    started_attempts: dict[Attempt, None] = field(default_factory=dict)  # in this batch
    newly_queued: dict[Step, None] = field(default_factory=dict)  # in this batch
    ended_jobs: dict[Job, None] = field(default_factory=dict)
    reopened_jobs: dict[Job, None] = field(default_factory=dict)  # failed or canceled before
    deleted_job_ids: set[str] = field(default_factory=set)  # in this batch
    job_ends: dict[Job, JobEnd] = field(default_factory=dict)  # in this batch
    held_jobs: dict[Job, None] = field(default_factory=dict)  # with `hold`, changed in this batch
    parked_jobs: dict[Job, None] = field(default_factory=dict)  # paused by the farm, in this batch
    actor: str | None = None  # who sent the event that is being applied; None for the farm itself
    effects: list[Effect] = field(default_factory=list)

    def share_to_change(self, owner: str) -> OwnerShare:
        """The only way to change a share, since placement keeps the owners in their order."""
        self.moved_owners[owner] = None
        if owner not in self.shares:
            self.shares[owner] = OwnerShare()
        return self.shares[owner]

    def job(self, job_id: str) -> Job:
        if job_id not in self.jobs:
            raise NotFoundError(f"there is no job {job_id!r}")
        return self.jobs[job_id]

    def worker(self, worker_id: str) -> Worker:
        if worker_id not in self.workers:
            raise NotFoundError(f"there is no worker {worker_id!r}")
        return self.workers[worker_id]
