"""Giving waiting tasks to workers that have room."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import filterfalse, islice

from sqi.model.matching.capacity import Allotment, Usage, allot
from sqi.model.worker_patterns import ANY_WORKER
from sqi.scheduler.entities import Step, StepClass, Worker, WorkerClass
from sqi.scheduler.placement.checks import check_limits, check_step, first_task_for
from sqi.scheduler.placement.choice import may_hold, note_worker_added, wake_for_freed_jobs
from sqi.scheduler.placement.chunks import chunk_from
from sqi.scheduler.placement.classes import has_amounts
from sqi.scheduler.placement.lanes import lanes_for
from sqi.scheduler.placement.ordering import DispatchKey, dispatch_key, hold, release_hold
from sqi.scheduler.placement.scouts import scouts_of, startable_count
from sqi.scheduler.state import SchedulerState

StartAttempt = Callable[[SchedulerState, Step, range, Worker, Allotment, float], None]


def place_work(state: SchedulerState, now: float, start: StartAttempt) -> None:
    _place_on_dirty_workers(state, now, start)
    if state.freed_jobs:
        wake_for_freed_jobs(state)
        _place_on_dirty_workers(state, now, start)


def _place_on_dirty_workers(state: SchedulerState, now: float, start: StartAttempt) -> None:
    """Give each dirty worker one task a round, which spreads a small job over the farm."""
    while state.dirty_workers or state.dirty_classes:
        workers, state.dirty_workers = state.dirty_workers, {}
        worker_classes, state.dirty_classes = state.dirty_classes, {}
        # The class with the most urgent step first, since classes may compete for one pool.
        for worker_class in _by_urgency(state, worker_classes):
            if not worker_class.step_classes:  # a class before it has taken all there was
                continue
            for worker in _in_turn(worker_class.candidates, workers):
                workers.pop(worker, None)
                if _give_one_task(state, worker, now, start) and not _first_key(
                    state, worker_class
                ):
                    break
        for worker in workers:
            if worker in worker.worker_class.candidates:
                _give_one_task(state, worker, now, start)


def _by_urgency(state: SchedulerState, worker_classes: Iterable[WorkerClass]) -> list[WorkerClass]:
    """Those that may find a task. Classes that fit the same steps share one search."""
    keys: dict[WorkerClass, DispatchKey] = {}
    shared: dict[tuple[StepClass, ...], DispatchKey | None] = {}
    for worker_class in (it for it in worker_classes if it.candidates):
        step_classes = tuple(worker_class.step_classes)
        if step_classes in shared:
            key = shared[step_classes]
        else:
            key = _first_key(state, worker_class)
            if all(map(_is_alike_to_all, step_classes)):
                shared[step_classes] = key
        if key:
            keys[worker_class] = key
    return sorted(keys, key=keys.__getitem__)


def _is_alike_to_all(step_class: StepClass) -> bool:
    return all(it.choice is ANY_WORKER and not it.at_limit for it in step_class.groups.values())


def _in_turn(members: dict[Worker, None], dirty_workers: Iterable[Worker]) -> Iterator[Worker]:
    """Each once. They are copied a few at a time, since the first mostly takes all there is."""
    # One that has just ended a task has its session open, and the scene in its cache.
    first = [worker for worker in dirty_workers if worker in members]
    yield from first
    seen = set(first)
    while more := list(islice(filterfalse(seen.__contains__, members), len(seen) + 1)):
        seen.update(more)
        yield from more


def _first_key(state: SchedulerState, worker_class: WorkerClass) -> DispatchKey | None:
    if not worker_class.candidates:
        return None
    allowed = (it for it in worker_class.step_classes if not check_limits(state, it, None))
    step = _first_in_order(state, allowed, worker_class.candidates, lambda _: True)
    return dispatch_key(state, step) if step else None


def _give_one_task(state: SchedulerState, worker: Worker, now: float, start: StartAttempt) -> bool:
    offer = worker.offer
    fit_now: dict[StepClass, Allotment] = {}
    fit_later: list[StepClass] = []
    for step_class in worker.worker_class.step_classes:
        if _may_take(state, step_class, worker):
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
        return check_step(state, step, worker, now) is None

    def wants_hold(step: Step) -> bool:
        is_short = len(step.held_workers) < startable_count(step)
        return is_short and may_hold(step.job, worker) and has_task(step)

    step = _first_in_order(state, fit_now, (worker,), has_task)
    if step is None:
        return False
    ahead = _first_in_order(state, fit_later, (worker,), wants_hold) if fit_later else None
    if ahead is not None and dispatch_key(state, ahead) > dispatch_key(state, step):
        ahead = None
    # Shares shift while a worker drains, so only a higher priority may break a hold.
    held = worker.held_for
    release_hold(worker)
    if held and not _may_take(state, state.step_classes[held.requirements], worker):
        held = None
    if (
        held
        and held.job.effective_priority >= (ahead or step).job.effective_priority
        and has_task(held)
    ):
        if allot(held.requirements, offer, worker.usage) is None:
            ahead = held
        else:
            step, ahead = held, None
    if ahead is not None:
        hold(worker, ahead)
        step = _first_in_order(state, _fit_beside(ahead, fit_now, worker), (worker,), has_task)
        if step is None:
            return False
    task_index = first_task_for(state, step, worker, now)
    assert task_index is not None
    allotment = fit_now[state.step_classes[step.requirements]]
    is_scout = step.chunking and task_index in (scouts_of(step) or ())
    tasks = range(task_index, task_index + 1) if is_scout else chunk_from(step, task_index)
    start(state, step, tasks, worker, allotment, now)
    if step.job.options.max_workers:
        note_worker_added(state, step.job)
    return True


def _may_take(state: SchedulerState, step_class: StepClass, worker: Worker) -> bool:
    return (
        has_amounts(step_class.requirements, worker.offer)
        and worker.is_available_for(step_class.requirements)
        and check_limits(state, step_class, worker.id) is None
    )


def _fit_beside(ahead: Step, step_classes: Iterable[StepClass], worker: Worker) -> list[StepClass]:
    """The step classes that use nothing which the step ahead needs, and so cannot delay it."""
    claim = allot(ahead.requirements, worker.offer, Usage())
    assert claim is not None
    usage = Usage.of([claim, *(attempt.allotment for attempt in worker.attempts.values())])
    return [it for it in step_classes if allot(it.requirements, worker.offer, usage) is not None]


def _first_in_order(
    state: SchedulerState,
    step_classes: Iterable[StepClass],
    workers: Collection[Worker],
    is_eligible: Callable[[Step], bool],
) -> Step | None:
    first, first_key = None, None
    for step_class in step_classes:
        for lane in lanes_for(step_class, workers):
            for step in lane:
                key = dispatch_key(state, step)
                if first_key is not None and key > first_key:
                    break
                if is_eligible(step):
                    first, first_key = step, key
                    break
    return first
