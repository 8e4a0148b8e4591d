"""The order in which workers look at the queue, and which of them need not."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

from sqi.model.catalog import UsagePool
from sqi.model.states import PoolCounting
from sqi.scheduler.entities import Worker, WorkerClass
from sqi.scheduler.placement import refusals
from sqi.scheduler.placement.checks import NoSeat, check_limits
from sqi.scheduler.placement.index import DispatchKey, any_lane, lanes_in
from sqi.scheduler.placement.lanes import allowing
from sqi.scheduler.placement.search import first_key
from sqi.scheduler.state import SchedulerState

NEWCOMER = ""  # the id of no worker, so of one that holds no seat


def by_urgency(state: SchedulerState, worker_classes: Iterable[WorkerClass]) -> list[WorkerClass]:
    """Those that may find a task. Classes that fit the same steps share one search."""
    personal_bits = state.lane_index.choosy_bits | state.lane_index.aside_bits
    by_key: dict[DispatchKey | None, list[WorkerClass]] = {}
    by_lanes: dict[int, list[WorkerClass]] = {}
    for worker_class in worker_classes:
        if worker_class.candidates:
            bits = worker_class.lane_bits
            if (equals := by_lanes.get(bits)) is None:
                equals = by_key.setdefault(first_key(state, worker_class), [])
                if not bits & personal_bits:
                    by_lanes[bits] = equals
            equals.append(worker_class)
    for equals in by_key.values() if state.fleets else ():
        equals.sort(key=lambda it: bool(_launch_number(next(iter(it.members)))))
    return [it for key in sorted(filter(None, by_key)) for it in by_key[key]]


def _launch_number(worker: Worker) -> int:
    """The farm's own workers go first, then a fleet's oldest, so that its others can leave."""
    return worker.launch.number if worker.launch else 0


class Turns:
    """Where all lanes are shut to newcomers, only those that have a seat or a place need look."""

    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self._start_count = 0
        self._shut_bits = 0
        self._insiders: dict[WorkerClass, set[Worker]] = {}  # to whom they may be open

    def note_start(self) -> None:
        """A start changes the lanes and who holds seats, so what was known no longer counts."""
        self._start_count += 1
        self._shut_bits, self._insiders = 0, {}

    def classes_of(self, dirty_classes: Collection[WorkerClass]) -> Iterator[WorkerClass]:
        """The class with the most urgent step first, since classes may compete for one pool."""
        if self._shut_bits and not any(self._hopeful(dirty_classes)):
            return iter(())
        return self._hopeful(by_urgency(self._state, dirty_classes))

    def members_of(
        self, worker_class: WorkerClass, dirty_workers: Iterable[Worker]
    ) -> Iterator[Worker]:
        """Each once. They are copied a few at a time, since the first mostly takes all there is."""
        members = worker_class.candidates
        # One that has just ended a task has its session open, and the scene in its cache.
        first = [worker for worker in dirty_workers if worker in members]
        yield from first
        seen, passed = set(first), 0

        def is_due(worker: Worker) -> bool:
            return members.get(worker, 0) > passed and worker not in seen

        while True:
            start_count, is_shut = self._start_count, self._is_shut(worker_class)
            if is_shut:
                # The unchecked look too, so that those without room cease to be candidates.
                few = {*worker_class.unchecked, *self._insiders.get(worker_class, ())}
                more = sorted(filter(is_due, few), key=members.__getitem__)
            elif self._state.fleets and any(it.launch for it in members):
                yield from sorted(filter(is_due, members), key=_launch_number)
                return
            else:
                more = list(islice(filter(is_due, members), len(seen) + 1))
            if not more:
                return
            for worker in more:
                seen.add(worker)
                passed = members.get(worker, passed)
                yield worker
                if is_shut and self._start_count != start_count:
                    break

    def _hopeful(self, worker_classes: Iterable[WorkerClass]) -> Iterator[WorkerClass]:
        """Each is judged at its turn, since a class before it may have taken all there was."""
        for it in worker_classes:
            if (bits := it.lane_bits) and (
                bits & self._shut_bits != bits or it.unchecked or it in self._insiders
            ):
                yield it

    def _is_shut(self, worker_class: WorkerClass) -> bool:
        state, index = self._state, self._state.lane_index
        bits = worker_class.lane_bits & ~self._shut_bits
        if bits & index.choosy_bits:
            bits = allowing(index, bits, worker_class.candidates)
        while standing := bits & index.standing_bits & ~self._shut_bits:
            step_class = any_lane(state, standing).step_class
            if (block := check_limits(state, step_class, NEWCOMER)) is None:
                return False
            self._shut_bits |= refusals.at_limit(index, step_class, block)
            if isinstance(block, NoSeat):
                pool = state.catalog.named(UsagePool, block.pool_name)
                if pool and pool.counted_per == PoolCounting.HOST:
                    self._let_in(state.pool_uses[block.pool_name].seats_by_worker)
        for lane in lanes_in(index, bits & ~self._shut_bits):
            self._shut_bits |= lane.bit
            for step in lane.at_limit:
                self._let_in(step.job.attempts_by_worker)
        return True

    def _let_in(self, by_worker_id: Mapping[str, object]) -> None:
        partly_used = self._state.partly_used
        for worker in map(partly_used.__getitem__, partly_used.keys() & by_worker_id.keys()):
            self._insiders.setdefault(worker.worker_class, set()).add(worker)
