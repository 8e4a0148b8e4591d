"""Giving waiting tasks to workers that have room."""

from collections.abc import Callable, Iterable

from sqi.model.allotment import Allotment
from sqi.model.capacity import Usage, allot
from sqi.scheduler.attempts import start_attempt
from sqi.scheduler.chunks import chunk_from
from sqi.scheduler.classes import available_workers, has_amounts
from sqi.scheduler.ordering import Turn, hold, release_hold, turn_of
from sqi.scheduler.pools import has_seats
from sqi.scheduler.quarantine import is_braked
from sqi.scheduler.queues import full_group
from sqi.scheduler.seat_holds import seats_held_for
from sqi.scheduler.state import Farm, Step, StepClass, Worker, WorkerClass


def place_work(farm: Farm, now: float) -> None:
    """Give each stirred worker one task a round, which spreads a small job over the farm."""
    while farm.stirred_workers or farm.stirred_classes:
        workers, farm.stirred_workers = farm.stirred_workers, {}
        worker_classes, farm.stirred_classes = farm.stirred_classes, {}
        # The best claim first, because classes that share no worker may still share a pool.
        claims = {it: turn for it in worker_classes if (turn := _best_claim(farm, it))}
        for worker_class in sorted(claims, key=claims.__getitem__):
            members = worker_class.candidates
            # One that has just ended a task has its session open, and the scene in its cache.
            first = [worker for worker in workers if worker in members]
            for worker in dict.fromkeys([*first, *members]):
                workers.pop(worker, None)
                if _give_one_task(farm, worker, now) and not _best_claim(farm, worker_class):
                    break
        for worker in workers:
            if worker in worker.worker_class.candidates:
                _give_one_task(farm, worker, now)


def first_task_for(farm: Farm, step: Step, worker: Worker, now: float) -> int | None:
    """The step's first waiting task, passing over those that hold out for another worker."""
    if is_braked(farm, step, worker, now):
        return None
    has_other_worker: dict[tuple[str, ...], bool] = {}
    for task_index in step.waiting:
        setback = step.setbacks.get(task_index)
        if setback is None or worker.id not in setback.failed_on:
            return task_index
        if now >= setback.retry_at + farm.policy.other_worker_wait_s:
            return task_index
        if setback.failed_on not in has_other_worker:
            has_other_worker[setback.failed_on] = any(
                other.id not in setback.failed_on and not is_braked(farm, step, other, now)
                for other in available_workers(farm, step.requirements)
            )
        if not has_other_worker[setback.failed_on]:
            return task_index
    return None


def is_within_limits(farm: Farm, step_class: StepClass, worker_id: str | None) -> bool:
    if full_group(farm, step_class.requirements):
        return False
    return has_seats(farm, step_class.pool_seats, worker_id)


def _best_claim(farm: Farm, worker_class: WorkerClass) -> Turn | None:
    if not worker_class.candidates:
        return None
    seated = (it for it in worker_class.step_classes if is_within_limits(farm, it, None))
    step = _first_in_turn(farm, seated, lambda _: True)
    return turn_of(farm, step) if step else None


def _give_one_task(farm: Farm, worker: Worker, now: float) -> bool:
    offer = worker.offer
    fit_now: dict[StepClass, Allotment] = {}
    fit_later: list[StepClass] = []
    for step_class in worker.worker_class.step_classes:
        if _may_take(farm, step_class, worker):
            if allotment := allot(step_class.requirements, offer, worker.usage):
                fit_now[step_class] = allotment
            else:
                fit_later.append(step_class)
    if not fit_now:
        step_classes = worker.worker_class.step_classes
        if not any(allot(it.requirements, offer, worker.usage) for it in step_classes):
            worker.worker_class.candidates.pop(worker, None)
        return False

    def has_task(step: Step) -> bool:
        return (
            first_task_for(farm, step, worker, now) is not None
            and seats_held_for(farm, step, worker) is None
        )

    def wants_hold(step: Step) -> bool:
        return len(step.held_workers) < len(step.waiting) and has_task(step)

    step = _first_in_turn(farm, fit_now, has_task)
    if step is None:
        return False
    ahead = _first_in_turn(farm, fit_later, wants_hold)
    if ahead is not None and turn_of(farm, ahead) > turn_of(farm, step):
        ahead = None
    # Shares shift while a worker drains, so only a higher priority may break a hold.
    held = worker.held_for
    release_hold(worker)
    if held and not _may_take(farm, farm.step_classes[held.requirements], worker):
        held = None
    if held and held.job.urgency >= (ahead or step).job.urgency and has_task(held):
        if allot(held.requirements, offer, worker.usage) is None:
            ahead = held
        else:
            step, ahead = held, None
    if ahead is not None:
        hold(worker, ahead)
        step = _first_in_turn(farm, _fit_beside(ahead, fit_now, worker), has_task)
        if step is None:
            return False
    task_index = first_task_for(farm, step, worker, now)
    assert task_index is not None
    allotment = fit_now[farm.step_classes[step.requirements]]
    start_attempt(farm, step, chunk_from(step, task_index), worker, allotment, now)
    return True


def _may_take(farm: Farm, step_class: StepClass, worker: Worker) -> bool:
    return (
        has_amounts(step_class.requirements, worker.offer)
        and worker.quarantine_for(step_class.requirements) is None
        and is_within_limits(farm, step_class, worker.id)
    )


def _fit_beside(ahead: Step, step_classes: Iterable[StepClass], worker: Worker) -> list[StepClass]:
    """Those that take nothing which the step ahead will need, and so cannot delay it."""
    claim = allot(ahead.requirements, worker.offer, Usage())
    assert claim is not None
    usage = Usage.of([claim, *(attempt.allotment for attempt in worker.attempts.values())])
    return [it for it in step_classes if allot(it.requirements, worker.offer, usage) is not None]


def _first_in_turn(
    farm: Farm, step_classes: Iterable[StepClass], is_eligible: Callable[[Step], bool]
) -> Step | None:
    first = None
    for step_class in step_classes:
        for lane in step_class.lanes.values():
            head = next(filter(is_eligible, lane), None)
            if head and (first is None or turn_of(farm, head) < turn_of(farm, first)):
                first = head
    return first
