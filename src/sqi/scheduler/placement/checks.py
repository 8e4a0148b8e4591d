"""The checks that a waiting task must pass before it starts, in their order.

Placement asks whether a check fails, and explanations ask which one. So a new rule goes here, with
a value of its own, and mypy then demands a reason for that value in `explain/delays.py`. Before
these come the matcher, `Job.choice`, `ordering.queue_blocks` and `Worker.absence`, which both sides
share in the same way; after them, the worker's free room.
"""

from collections.abc import Iterable
from itertools import chain

from msgspec import Struct

from sqi.model.catalog import WorkGroup
from sqi.model.step_usage import more_than
from sqi.scheduler.entities import Job, RetryState, Step, StepClass, Worker
from sqi.scheduler.placement.allocations import needed_s, seconds_left
from sqi.scheduler.placement.choice import is_kept_off
from sqi.scheduler.placement.ordering import is_ranked_for_scouts
from sqi.scheduler.placement.paths import unmapped_at, workers_for
from sqi.scheduler.placement.pools import has_seats_in
from sqi.scheduler.placement.queues import full_group
from sqi.scheduler.placement.scouts import is_holding, scouts_of
from sqi.scheduler.placement.seat_holds import seats_held_for
from sqi.scheduler.state import SchedulerState


class AtCap(Struct, frozen=True):
    group: WorkGroup


class NoSeat(Struct, frozen=True):
    pool_name: str


class AtWorkerLimit(Struct, frozen=True):
    """The job has all the workers that it may have."""


class CannotMap(Struct, frozen=True):
    """The worker cannot map a path of the job."""


class SeatsHeld(Struct, frozen=True):
    job: Job


class FailedThere(Struct, frozen=True):
    """Every waiting task tries another worker first."""


class TooLittleMemory(Struct, frozen=True):
    """Every waiting task has run out of as much memory as the worker has."""


class TooLittleTime(Struct, frozen=True):
    """The worker's hours end before a task would, and another worker has the time."""


class AllocationEnds(Struct, frozen=True):
    """It does so before any waiting task would."""


LimitBlock = AtCap | NoSeat
StepBlock = (
    AtWorkerLimit | CannotMap | SeatsHeld | FailedThere | TooLittleMemory | TooLittleTime
    | AllocationEnds
)  # fmt: skip


def check_limits(
    state: SchedulerState, step_class: StepClass, worker_id: str | None
) -> LimitBlock | None:
    """The limit that stops every step of the class on that worker, or on any if it is None."""
    if group := full_group(state, step_class.requirements):
        return AtCap(group)
    for name, seats in step_class.pool_seats.items():
        if not has_seats_in(state, name, seats, worker_id):
            return NoSeat(name)
    return None


def check_step(state: SchedulerState, step: Step, worker: Worker, now: float) -> StepBlock | None:
    """What stops this one step on a worker where its class is within the limits."""
    if step.job.options.max_workers and is_kept_off(step.job, worker):
        return AtWorkerLimit()
    if unmapped_at(state, step.job, worker.known_place):
        return CannotMap()
    if state.closing_workers and _is_left_to_others(state, step, worker, now):
        return TooLittleTime()
    if worker.ends_at and not _has_time_for_any(step, seconds_left(worker, now)):
        return AllocationEnds()
    if rival := seats_held_for(state, step, worker):
        return SeatsHeld(rival.job)
    if (step.retry_states or step.streaks) and first_task_for(state, step, worker, now) is None:
        is_too_small = (_is_too_small(worker, step.retry_states.get(it)) for it in _in_order(step))
        return TooLittleMemory() if all(is_too_small) else FailedThere()
    return None


def first_task_for(state: SchedulerState, step: Step, worker: Worker, now: float) -> int | None:
    """The step's first waiting task, passing over those that wait for another worker."""
    if _is_excluded(state, step, worker, now):
        return None
    has_other_worker: dict[tuple[tuple[str, ...], int], bool] = {}
    for task_index in _in_order(step):
        if step.unfinished_runs_s and needed_s(step, task_index) >= seconds_left(worker, now):
            continue
        retry = step.retry_states.get(task_index)
        if retry is None:
            return task_index
        if _is_too_small(worker, retry):
            continue
        if worker.id not in retry.failed_on:
            return task_index
        if now >= retry.retry_at + state.policy.other_worker_wait_s:
            return task_index
        if (history := (retry.failed_on, retry.exhausted_memory_mb)) not in has_other_worker:
            has_other_worker[history] = any(
                other.id not in retry.failed_on
                and not _is_too_small(other, retry)
                and not _is_excluded(state, step, other, now)
                for other in workers_for(state, step)
            )
        if not has_other_worker[history]:
            return task_index
    return None


def _has_time_for_any(step: Step, left_s: float) -> bool:
    if needed_s(step) >= left_s:
        return False
    return not step.unfinished_runs_s or any(needed_s(step, it) < left_s for it in _in_order(step))


def _is_left_to_others(state: SchedulerState, step: Step, worker: Worker, now: float) -> bool:
    ends_at = now + step.seconds_per_task * (step.chunk_size or 1)

    def has_time(it: Worker) -> bool:
        return it.closes_at is None or it.closes_at >= ends_at

    return not has_time(worker) and any(
        has_time(it)
        and not is_kept_off(step.job, it)
        and first_task_for(state, step, it, now) is not None
        for it in workers_for(state, step)
    )


def _in_order(step: Step) -> Iterable[int]:
    """The waiting tasks that may start, with the scouts first."""
    if not is_ranked_for_scouts(step) or (scouts := scouts_of(step)) is None:
        return step.waiting
    first = (index for run in scouts.runs() for part in step.waiting.runs_in(run) for index in part)
    return first if is_holding(step.job) else chain(first, step.waiting)


def _is_too_small(worker: Worker, retry: RetryState | None) -> bool:
    had_mb = retry.exhausted_memory_mb if retry else 0
    return had_mb > 0 and worker.memory_mb < more_than(had_mb)


def _is_excluded(state: SchedulerState, step: Step, worker: Worker, now: float) -> bool:
    """Whether a failure streak bars the worker. Never all workers, so that a bad job can fail."""
    return _has_streak(state, step, worker, now) and not all(
        _has_streak(state, step, other, now) for other in workers_for(state, step)
    )


def _has_streak(state: SchedulerState, step: Step, worker: Worker, now: float) -> bool:
    streak = step.streaks.get(worker.id)
    if streak is None or len(streak.task_indices) < state.policy.quarantine_after:
        return False
    return streak.excludes(now) or any(it.step is step for it in worker.attempts.values())
