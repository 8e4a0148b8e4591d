"""Match classes: which kinds of step may fit which kinds of worker.

A step class that fits no worker class is linked to nothing, so placement never meets it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce, wraps
from itertools import zip_longest
from operator import or_
from typing import TypeVar, cast

from sqi.model.matching.capacity import pool_seats
from sqi.model.matching.matching import amount_mismatches, attribute_mismatches
from sqi.model.matching.offer import Offer
from sqi.model.matching.requirements import Requirements
from sqi.model.profile import Gpu
from sqi.scheduler.entities import StepClass, Worker, WorkerClass
from sqi.scheduler.placement.index import lanes_in
from sqi.scheduler.placement.queues import serves
from sqi.scheduler.state import PoolUse, SchedulerState

_MAX_CACHED = 512

Key = TypeVar("Key")
Result = TypeVar("Result")
_Work = Callable[[SchedulerState, Key], Result]


def cached_by_classes(work: _Work[Key, Result]) -> _Work[Key, Result]:
    """Keep the result until a worker class changes."""

    @wraps(work)
    def cached(state: SchedulerState, subject: Key) -> Result:
        cache, key = state.class_cache, (work, subject)
        if key not in cache:
            result = work(state, subject)
            if len(cache) >= _MAX_CACHED:
                del cache[next(iter(cache))]
            cache[key] = result
        return cast("Result", cache[key])

    return cached


def join_class(state: SchedulerState, worker: Worker) -> None:
    state.class_cache.clear()
    key = _class_key(worker)
    worker_class = state.worker_classes.get(key)
    ceiling = _higher(worker_class.ceiling if worker_class else worker.offer, worker.offer)
    may_fit_more = worker_class is None or ceiling != worker_class.ceiling
    if worker_class is None:
        worker_class = WorkerClass(worker.profile.farm_id, worker.profile.queue_id, ceiling)
        state.worker_classes[key] = worker_class
    worker_class.ceiling = ceiling
    worker_class.members[worker] = None
    worker.worker_class = worker_class
    if may_fit_more:
        for step_class in state.step_classes.values():
            _link_if_it_may_fit(state, step_class, worker_class)


def leave_class(state: SchedulerState, worker: Worker) -> None:
    worker_class = worker.worker_class
    state.class_cache.clear()
    del worker_class.members[worker]
    worker_class.open_members.pop(worker, None)
    worker_class.candidates.pop(worker, None)
    worker_class.unchecked.pop(worker, None)
    state.partly_used.pop(worker.id, None)
    state.lane_index.refusals.pop(worker.profile.name, None)
    if not worker_class.members:
        del state.worker_classes[_class_key(worker)]
        for lane in lanes_in(state.lane_index, worker_class.lane_bits):
            lane.step_class.worker_classes.pop(worker_class, None)


def open_step_class(state: SchedulerState, requirements: Requirements) -> StepClass:
    if requirements not in state.step_classes:
        step_class = StepClass(requirements, pool_seats(requirements), next(state.numbers))
        state.step_classes[requirements] = step_class
        for name in step_class.pool_seats:
            state.pool_uses.setdefault(name, PoolUse()).step_classes[step_class] = None
        step_class.worker_classes = _classes_that_may_fit(state, requirements).copy()
        _reconsider(step_class.worker_classes)
    return state.step_classes[requirements]


def close_step_class(state: SchedulerState, step_class: StepClass) -> None:
    del state.step_classes[step_class.requirements]
    for name in step_class.pool_seats:
        del state.pool_uses[name].step_classes[step_class]


def relink_classes(state: SchedulerState) -> None:
    state.class_cache.clear()
    for worker_class in state.worker_classes.values():
        worker_class.lane_bits = 0
        forget_room(worker_class)
    for step_class in state.step_classes.values():
        step_class.worker_classes.clear()
        for worker_class in state.worker_classes.values():
            _link_if_it_may_fit(state, step_class, worker_class)


def lanes_of(worker_classes: Iterable[WorkerClass]) -> int:
    return reduce(or_, (it.lane_bits for it in worker_classes), 0)


def forget_room(worker_class: WorkerClass) -> None:
    """For when some of its candidates may have room for none of its lanes."""
    worker_class.unchecked, worker_class.room_bits = worker_class.candidates.copy(), 0


def has_amounts(requirements: Requirements, offer: Offer) -> bool:
    return not any(amount_mismatches(requirements, offer))


def fitting_workers(state: SchedulerState, requirements: Requirements) -> Iterator[Worker]:
    """Every known worker that could run such a step when idle."""
    for worker_class in state.worker_classes.values():
        if _may_fit(state, requirements, worker_class):
            for worker in worker_class.members:
                if has_amounts(requirements, worker.offer):
                    yield worker


def available_workers(state: SchedulerState, requirements: Requirements) -> Iterator[Worker]:
    return (it for it in fitting_workers(state, requirements) if it.is_available_for(requirements))


def _class_key(worker: Worker) -> object:
    offer, binding = worker.offer, (worker.profile.farm_id, worker.profile.queue_id)
    tags = frozenset(offer.attributes.items()), frozenset(offer.versions.items())
    return tags, offer.plugins, binding


def _may_fit(state: SchedulerState, requirements: Requirements, worker_class: WorkerClass) -> bool:
    if not serves(state, worker_class, requirements):
        return False
    if any(attribute_mismatches(requirements, worker_class.ceiling)):
        return False
    return has_amounts(requirements, worker_class.ceiling)


def _link_if_it_may_fit(
    state: SchedulerState, step_class: StepClass, worker_class: WorkerClass
) -> None:
    if _may_fit(state, step_class.requirements, worker_class):
        step_class.worker_classes[worker_class] = None
        worker_class.lane_bits |= step_class.lane_bits
        _reconsider((worker_class,))


@cached_by_classes
def _classes_that_may_fit(
    state: SchedulerState, requirements: Requirements
) -> dict[WorkerClass, None]:
    """Kept, since a step that follows another frame by frame opens its class for each task."""
    return {it: None for it in state.worker_classes.values() if _may_fit(state, requirements, it)}


def _reconsider(worker_classes: Iterable[WorkerClass]) -> None:
    """Members whose room was too small for the earlier step classes may have room for a new one."""
    for worker_class in worker_classes:
        if len(worker_class.candidates) < len(worker_class.open_members):
            worker_class.candidates = worker_class.open_members.copy()
            forget_room(worker_class)


def _higher(first: Offer, second: Offer) -> Offer:
    amounts = {
        name: max(first.amounts.get(name, 0.0), second.amounts.get(name, 0.0))
        for name in {**first.amounts, **second.amounts}
    }
    sizes = (sorted((gpu.vram_mb for gpu in it.gpus), reverse=True) for it in (first, second))
    gpus = tuple(Gpu("", vram_mb=max(pair)) for pair in zip_longest(*sizes, fillvalue=0))
    return Offer(first.attributes, first.versions, amounts, gpus, first.plugins)
