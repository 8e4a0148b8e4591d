"""How many workers each fleet should have starting. A pure function of what waits and what exists.

Amounts of workers are fractions until the end, so that small tasks of many jobs share one.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqi.model.fleets.demand import IdleWorkers, Limit, WaitingWork

# A new slot should find at least so much work, or it is not worth a start and an idle timeout.
WORTHWHILE_S = 60.0
# A slow queue says little about the next launch, and trusting it would leave work to few workers.
_LONGEST_START_S = 300.0
_NOTHING = 1e-6


@dataclass(frozen=True, kw_only=True)
class Supply:
    name: str
    starting_count: int = 0
    room: int = 0  # how many more it may start
    idle: Sequence[IdleWorkers] = ()
    start_s: float = 0


@dataclass(frozen=True)
class Share:
    work: WaitingWork
    slot_count: int  # on one worker
    worker_count: float


@dataclass
class Plan:
    start_count: int = 0
    withdraw_count: int = 0
    shares: list[Share] = field(default_factory=list)  # of the workers that start or are starting
    limits: dict[str, None] = field(default_factory=dict)  # those that keep it from starting more


def plan_launches(
    supplies: Sequence[Supply], work: Sequence[WaitingWork], limits: Mapping[str, Limit]
) -> dict[str, Plan]:
    """Of several fleets that fit, the first with room is taken."""
    stocks = _share_out(supplies, work, limits, patience=1.0)
    plans = {name: stock.plan for name, stock in stocks.items()}
    for name, stock in stocks.items():
        plans[name].start_count = max(0, stock.wanted_count - stock.supply.starting_count)
    if any(it.wanted_count < it.supply.starting_count for it in stocks.values()):
        # By a wider estimate, so that noise in the measured times costs no place in a queue.
        full = [replace(it, room=0) for it in supplies]
        for name, stock in _share_out(full, work, limits, patience=0.5).items():
            kept_count = max(stock.wanted_count, stocks[name].wanted_count)
            plans[name].withdraw_count = max(0, stock.supply.starting_count - kept_count)
    return plans


class _Stock:
    """What is left of a supply."""

    def __init__(self, supply: Supply) -> None:
        self.supply, self.plan = supply, Plan()
        self.idle = [float(it.count) for it in supply.idle]
        self.starting, self.room = float(supply.starting_count), float(supply.room)

    @property
    def wanted_count(self) -> int:
        supply = self.supply
        return math.ceil(supply.starting_count - self.starting + supply.room - self.room - _NOTHING)


class _Need:
    """The slots that some work could still use, within the limits that it shares."""

    def __init__(
        self, work: WaitingWork, slots: float, limits: Mapping[str, Limit], used: dict[str, float]
    ) -> None:
        self.work, self.slots, self._limits, self._used = work, slots, limits, used

    def take(self, stock: _Stock, available: float) -> float:
        """Returns how many of the available workers it uses."""
        if available <= _NOTHING or self.slots <= _NOTHING:
            return 0.0
        slot_count = self.work.slots[stock.supply.name]
        workers = min(available, self.slots / slot_count)
        per_worker = {}
        for key, each in self.work.uses.items():
            limit = self._limits[key]
            per_worker[key] = each if limit.counts_workers else each * slot_count
            left = max(0.0, limit.left // each * each - self._used[key])
            if left / per_worker[key] < workers:
                workers = left / per_worker[key]
                stock.plan.limits[limit.name] = None
        for key, amount in per_worker.items():
            self._used[key] += amount * workers
        self.slots -= workers * slot_count
        return workers


def _share_out(
    supplies: Sequence[Supply],
    all_work: Sequence[WaitingWork],
    limits: Mapping[str, Limit],
    patience: float,
) -> dict[str, _Stock]:
    stocks = {it.name: _Stock(it) for it in supplies}
    used: dict[str, float] = defaultdict(float)
    for work in all_work:
        if not (fitting := [stock for name, stock in stocks.items() if name in work.slots]):
            continue
        need = _Need(work, _slots_wanted(work, fitting[0].supply.start_s, patience), limits, used)
        for stock in fitting:
            for place, group in enumerate(stock.supply.idle if work.takes_any_worker else ()):
                if group.seconds_left is None or group.seconds_left > work.needed_seconds:
                    stock.idle[place] -= need.take(stock, stock.idle[place])
        taken = [need.take(stock, stock.starting) for stock in fitting]
        for stock, starting in zip(fitting, taken, strict=True):
            new = need.take(stock, stock.room)
            stock.starting -= starting
            stock.room -= new
            if starting + new > _NOTHING:
                stock.plan.shares.append(Share(work, work.slots[stock.supply.name], starting + new))
    return stocks


def _slots_wanted(work: WaitingWork, start_s: float, patience: float) -> float:
    """A task whose time is unknown counts as long. Pending launches go once it proves short."""
    chunk_count, chunk_s = (
        math.ceil(work.task_count / work.chunk_size),
        work.task_seconds * work.chunk_size,
    )
    if not chunk_s:
        return chunk_count
    worthwhile_s = patience * WORTHWHILE_S
    horizon_s = patience * min(start_s, _LONGEST_START_S) + worthwhile_s
    left = chunk_count - work.running_count / work.chunk_size * (horizon_s // chunk_s)
    return max(0.0, left) / max(1.0, worthwhile_s / chunk_s)
