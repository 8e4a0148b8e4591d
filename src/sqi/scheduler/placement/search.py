"""Which step a worker gets next. Nothing here changes the farm."""

from collections.abc import Collection
from itertools import islice

from sqi.model.matching.capacity import Allotment, Usage, allot
from sqi.model.matching.requirements import Requirements
from sqi.scheduler.entities import Lane, Step, StepClass, Worker, WorkerClass
from sqi.scheduler.placement import refusals
from sqi.scheduler.placement.checks import SeatsHeld, check_limits, check_step
from sqi.scheduler.placement.choice import may_hold
from sqi.scheduler.placement.index import DispatchKey, any_lane, dispatch_key, first_lane
from sqi.scheduler.placement.lanes import allowing, lane_of, steps_aside
from sqi.scheduler.placement.scouts import startable_count
from sqi.scheduler.state import SchedulerState

# A step with what its task would get, and the larger step for which the worker is to be held.
Verdict = tuple[tuple[Step, Allotment] | None, Step | None]


def choose(state: SchedulerState, worker: Worker, now: float) -> Verdict | None:
    """None if the worker can start nothing. A hold that it has then stays as it is."""
    bits = worker.worker_class.lane_bits
    search = _ForRoom(state, worker, worker.usage, now)
    step = search.first(bits, (worker,))
    if step is None:
        return None
    ahead = None
    if larger_bits := bits & search.roomless_bits & ~state.lane_index.served_bits:
        ahead = _ForHold(state, worker, now).first(larger_bits, (worker,), before=step)
    # Shares shift while a worker drains, so only a higher priority may break a hold.
    held = worker.held_for
    if (
        held
        and held.job.effective_priority >= (ahead or step).job.effective_priority
        and not refusals.barred(state, state.step_classes[held.requirements], worker)
        and check_step(state, held, worker, now) is None
    ):
        if allot(held.requirements, worker.offer, worker.usage) is None:
            ahead = held
        else:
            step, ahead = held, None
    if ahead is not None:
        step = _first_beside(state, ahead, worker, bits & ~search.roomless_bits, now)
        if step is None:
            return None, ahead
    allotment = search.allotments.get(step.requirements)
    allotment = allotment or allot(step.requirements, worker.offer, worker.usage)
    assert allotment is not None
    return (step, allotment), ahead


def first_key(state: SchedulerState, worker_class: WorkerClass) -> DispatchKey | None:
    """Of the most urgent step that the limits and the jobs' choices leave to its candidates."""
    if not worker_class.candidates:
        return None
    step = _Search(state).first(worker_class.lane_bits, worker_class.candidates)
    return dispatch_key(state, step) if step else None


def lane_with_room(state: SchedulerState, worker: Worker) -> Lane | None:
    """Any for which the worker has room, whether or not it may take it."""
    bits = worker.worker_class.lane_bits
    while bits:
        lane = any_lane(state, bits)
        if allot(lane.step_class.requirements, worker.offer, worker.usage):
            return lane
        bits &= ~refusals.without_room(
            state.lane_index, lane.step_class, worker.offer, worker.usage
        )
    return None


def _allot_on(worker: Worker, requirements: Requirements, usage: Usage) -> Allotment | None:
    """For requirements whose amounts the worker has."""
    if usage.reserved:
        return allot(requirements, worker.offer, usage)
    if worker.last_fit and worker.last_fit[0] is requirements:
        return worker.last_fit[1]
    if allotment := allot(requirements, worker.offer, usage):
        worker.last_fit = requirements, allotment
    return allotment


def _first_beside(
    state: SchedulerState, ahead: Step, worker: Worker, bits: int, now: float
) -> Step | None:
    """Of the steps that use nothing which the step ahead needs, and so cannot delay it."""
    claim = allot(ahead.requirements, worker.offer, Usage())
    assert claim is not None
    usage = Usage(dict(worker.usage.reserved), dict(worker.usage.gpu_shares))
    usage.add(claim)
    return _ForRoom(state, worker, usage, now).first(bits, (worker,))


class _Search:
    """Lanes are met in the order of their first steps, and a refusal rules out all like it."""

    __slots__ = ("state",)

    def __init__(self, state: SchedulerState) -> None:
        self.state = state

    def refuse_class(self, step_class: StepClass) -> int:
        """The lanes to leave out, the class's own among them; or 0."""
        block = check_limits(self.state, step_class, None)
        return refusals.at_limit(self.state.lane_index, step_class, block) if block else 0

    def refuse_step(self, step: Step, lane: Lane) -> int:
        """Likewise, with the step's own lane, though the other steps in that still count."""
        return 0

    def first(
        self, bits: int, workers: Collection[Worker], before: Step | None = None
    ) -> Step | None:
        state, index = self.state, self.state.lane_index
        first, limit = None, dispatch_key(state, before) if before else None
        if bits & index.choosy_bits:
            bits = allowing(index, bits, workers)
        if bits & index.aside_bits:
            for step in steps_aside(state, bits, workers):
                lane, key = lane_of(state, step), dispatch_key(state, step)
                if (limit is None or key < limit) and not (
                    self.refuse_class(lane.step_class) or self.refuse_step(step, lane)
                ):
                    first, limit = step, key
            bits &= index.standing_bits
        while bits:
            lane = first_lane(state, bits)
            head = lane.steps[0]
            if limit is not None and dispatch_key(state, head) > limit:
                break
            if refused := self.refuse_class(lane.step_class):
                bits &= ~refused
                continue
            if not (refused := self.refuse_step(head, lane)):
                return head
            bits &= ~refused
            for step in islice(lane.steps, 1, None):
                key = dispatch_key(state, step)
                if limit is not None and key > limit:
                    break
                if not self.refuse_step(step, lane):
                    first, limit = step, key
                    break
        return first


class _ForWorker(_Search):
    __slots__ = ("now", "worker")

    now: float
    worker: Worker

    def refuse_step(self, step: Step, lane: Lane) -> int:
        block = check_step(self.state, step, self.worker, self.now)
        if block is None:
            return 0
        if isinstance(block, SeatsHeld):
            return lane.bit | refusals.behind_held_seats(self.state, step, block.job)
        return lane.bit


class _ForRoom(_ForWorker):
    """For a step that fits beside the usage."""

    __slots__ = ("allotments", "roomless_bits", "usage")

    def __init__(self, state: SchedulerState, worker: Worker, usage: Usage, now: float) -> None:
        self.state, self.worker, self.usage, self.now = state, worker, usage, now
        self.allotments: dict[Requirements, Allotment] = {}
        self.roomless_bits = 0

    def refuse_class(self, step_class: StepClass) -> int:
        state, worker, requirements = self.state, self.worker, step_class.requirements
        if refused := refusals.barred(state, step_class, worker):
            return refused
        if allotment := _allot_on(worker, requirements, self.usage):
            self.allotments[requirements] = allotment
            return 0
        offer = worker.offer
        self.roomless_bits |= refusals.without_room(state.lane_index, step_class, offer, self.usage)
        return self.roomless_bits


class _ForHold(_ForWorker):
    """For a step that could use one more worker's being held for it."""

    __slots__ = ()

    def __init__(self, state: SchedulerState, worker: Worker, now: float) -> None:
        self.state, self.worker, self.now = state, worker, now

    def refuse_class(self, step_class: StepClass) -> int:
        return refusals.barred(self.state, step_class, self.worker)

    def refuse_step(self, step: Step, lane: Lane) -> int:
        if len(step.held_workers) >= startable_count(step):
            if len(lane.steps) + len(lane.at_limit) == 1:
                self.state.lane_index.served_bits |= lane.bit
            return lane.bit
        return super().refuse_step(step, lane) if may_hold(step.job, self.worker) else lane.bit
