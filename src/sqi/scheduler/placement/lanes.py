"""Where queued steps stand, so that a worker never walks past steps that it may not take.

A class has a lane for each owner and choice of workers. The steps of a job that is at its
`max_workers` stand aside, and are reached through the attempts that a worker has of that job.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Iterator

from sqi.model.worker_patterns import ANY_WORKER
from sqi.scheduler.entities import Job, Lane, Step, StepClass, Worker
from sqi.scheduler.placement.classes import forget_room
from sqi.scheduler.placement.index import (
    add_lane,
    lanes_in,
    note_lane_changed,
    queued_rank,
    remove_lane,
)
from sqi.scheduler.state import LaneIndex, SchedulerState


def is_at_limit(job: Job) -> bool:
    return 0 < (job.options.max_workers or 0) <= len(job.attempts_by_worker)


def lane_of(state: SchedulerState, step: Step) -> Lane:
    return state.step_classes[step.requirements].steps[step]


def join_lane(state: SchedulerState, step_class: StepClass, step: Step) -> None:
    choice, owner = step.job.choice, step.job.owner
    if (lane := step_class.lanes.get((choice, owner))) is None:
        lane = step_class.lanes[choice, owner] = Lane(step_class, choice, owner)
        _open(state, lane)
    step_class.steps[step] = lane
    _step_in(lane, step)
    note_lane_changed(state, lane)


def leave_lane(state: SchedulerState, step_class: StepClass, step: Step) -> None:
    lane = step_class.steps.pop(step)
    _step_out(lane, step)
    note_lane_changed(state, lane)
    if not (lane.steps or lane.at_limit):
        del step_class.lanes[lane.choice, lane.owner]
        _close(state, lane)


def change_sides(state: SchedulerState, lane: Lane, step: Step) -> None:
    """For a step whose job has reached its `max_workers`, or has fallen below it."""
    _step_out(lane, step)
    _step_in(lane, step)
    note_lane_changed(state, lane)


def allowing(index: LaneIndex, bits: int, workers: Iterable[Worker]) -> int:
    """Those of the lanes whose choice allows one of these workers."""
    refusing = bits & index.choosy_bits
    for worker in workers:
        if not refusing:
            break
        refusing &= _refusing(index, worker.profile.name)
    return bits ^ refusing


def steps_aside(state: SchedulerState, bits: int, workers: Iterable[Worker]) -> Iterator[Step]:
    """Those that stand aside in these lanes, of the jobs that run on these workers."""
    for job in {it.step.job: None for worker in workers for it in worker.attempts.values()}:
        for step in job.steps if job.options.max_workers else ():
            if step.queued_rank is not None:
                lane = lane_of(state, step)
                if lane.bit & bits and step in lane.at_limit:
                    yield step


def steps_for(state: SchedulerState, bits: int, workers: Collection[Worker]) -> Iterator[Step]:
    """Those of these lanes that one of the workers may take, as far as their jobs have a say."""
    bits = allowing(state.lane_index, bits, workers)
    for lane in lanes_in(state.lane_index, bits):
        yield from lane.steps
    if bits & state.lane_index.aside_bits:
        yield from steps_aside(state, bits, workers)


def _refusing(index: LaneIndex, name: str) -> int:
    """It may have bits of lanes that have closed, which count only among `choosy_bits`."""
    known_number, bits = index.refusals.get(name, (0, 0))
    last_number = next(reversed(index.choosy.values()))
    if last_number > known_number:
        for lane, number in reversed(index.choosy.items()):
            if number <= known_number:
                break
            bits = bits & ~lane.bit if lane.choice.allows(name) else bits | lane.bit
        index.refusals[name] = last_number, bits
    return bits


def _open(state: SchedulerState, lane: Lane) -> None:
    index = state.lane_index
    add_lane(index, lane)
    bit = lane.bit
    lane.step_class.lane_bits |= bit
    for worker_class in lane.step_class.worker_classes:
        worker_class.lane_bits |= bit
    if lane.choice is not ANY_WORKER:
        index.choosy[lane] = next(state.numbers)
        index.choosy_bits |= bit


def _close(state: SchedulerState, lane: Lane) -> None:
    index, bit = state.lane_index, lane.bit
    remove_lane(index, lane)
    lane.step_class.lane_bits ^= bit
    for worker_class in lane.step_class.worker_classes:
        worker_class.lane_bits ^= bit
        if worker_class.room_bits and worker_class.room_bits & bit:
            forget_room(worker_class)
    if index.choosy.pop(lane, None):
        index.choosy_bits ^= bit


def _step_in(lane: Lane, step: Step) -> None:
    if is_at_limit(step.job):
        lane.at_limit[step] = None
    else:
        insort(lane.steps, step, key=queued_rank)


def _step_out(lane: Lane, step: Step) -> None:
    if step in lane.at_limit:
        del lane.at_limit[step]
    else:
        del lane.steps[bisect_left(lane.steps, queued_rank(step), key=queued_rank)]
