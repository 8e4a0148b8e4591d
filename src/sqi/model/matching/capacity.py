"""Does a task fit beside what already runs on a worker, and what does it get?"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from sqi.model.matching import requirements as names
from sqi.model.matching.matching import gpus_wanted
from sqi.model.matching.offer import Offer
from sqi.model.matching.requirements import AmountNeed, Requirements, Sharing
from sqi.model.matching.sharing import gpu_place_count, share_count

# Ten tasks of 0.1 vCPU must fit in one.
_ROUNDING_SLACK = 1e-9


class Allotment(Struct, frozen=True, kw_only=True):
    """The share of a worker that one attempt holds."""

    reserved: dict[str, float]  # by amount name
    whole_worker: bool = False
    cpu_count: int = 1
    ram_mb: int = 0
    pool_seats: dict[str, int] = {}  # by the usage pool's name
    gpu_ids: tuple[str, ...] = ()
    gpu_share: float = 1.0  # of each of those


@dataclass(slots=True)
class Usage:
    """The sum of some allotments."""

    reserved: dict[str, float] = field(default_factory=dict)
    gpu_shares: dict[str, float] = field(default_factory=dict)  # by the GPU's id

    @classmethod
    def of(cls, allotments: Iterable[Allotment]) -> "Usage":
        usage = cls()
        for allotment in allotments:
            usage.add(allotment)
        return usage

    def add(self, allotment: Allotment) -> None:
        for name, amount in allotment.reserved.items():
            self.reserved[name] = self.reserved.get(name, 0.0) + amount
        for gpu_id in allotment.gpu_ids:
            self.gpu_shares[gpu_id] = self.gpu_shares.get(gpu_id, 0.0) + allotment.gpu_share

    def has_room(self, offer: Offer, name: str, amount: float) -> bool:
        total = offer.amounts.get(name, 0.0)
        return self.reserved.get(name, 0.0) + amount <= total + _ROUNDING_SLACK

    def is_full(self, offer: Offer) -> bool:
        return self.reserved.get(names.VCPU, 0.0) >= offer.amounts[names.VCPU] - _ROUNDING_SLACK


class _Wants(NamedTuple):
    """What follows from the requirements alone, whichever worker runs the task."""

    reserved: dict[str, float]
    vcpu: AmountNeed | None  # without one, the task takes the whole worker
    most_ram_mb: float
    most_gpus: float
    gpu_count: int
    least_vram_mb: float
    pool_seats: dict[str, int]


def allot(requirements: Requirements, offer: Offer, usage: Usage) -> Allotment | None:
    """The share that a task would get now, on a worker that the matcher has accepted."""
    wants, all_vcpu = _wants_of(requirements), offer.amounts[names.VCPU]
    reserved, sharing = wants.reserved, requirements.sharing
    if wants.vcpu is None:
        if sharing and (count := _share_count(sharing, wants, offer)) > 1:
            return _allot_share(count, wants, offer, usage)
        reserved = reserved | {names.VCPU: all_vcpu}
    elif wants.vcpu.minimum <= 0:
        # Reserving nothing would let one worker take any number of tasks at once.
        reserved = reserved | {names.VCPU: min(wants.vcpu.maximum or 1.0, all_vcpu)}
    if sharing and wants.vcpu:
        reserved = _with_memory(reserved, sharing.memory_mb, offer)
    for name, amount in reserved.items():
        if not usage.has_room(offer, name, amount):
            return None
    gpu_ids = _choose_gpus(wants, offer, usage) if offer.gpus or wants.gpu_count else ()
    if gpu_ids is None:
        return None
    vcpu = min(reserved[names.VCPU], _most(wants.vcpu))
    ram_mb = offer.amounts.get(names.MEMORY_MIB, 0.0)
    if wants.vcpu is not None:
        ram_mb = reserved.get(names.MEMORY_MIB) or ram_mb * vcpu / all_vcpu
    return Allotment(
        reserved=reserved,
        whole_worker=wants.vcpu is None,
        cpu_count=max(1, math.floor(vcpu)),
        ram_mb=math.floor(min(ram_mb, wants.most_ram_mb)),
        pool_seats=wants.pool_seats,
        gpu_ids=gpu_ids,
    )


def pool_seats(requirements: Requirements) -> dict[str, int]:
    """Naming a pool takes at least one seat in it."""
    return {
        pool: max(1, math.ceil(need.minimum))
        for need in requirements.amounts
        if (pool := names.pool_name(need.name))
    }


@lru_cache(maxsize=4096)
def _wants_of(requirements: Requirements) -> _Wants:
    reserved = {
        need.name: need.minimum
        for need in requirements.amounts
        if need.minimum > 0 and not need.is_measured and not names.pool_name(need.name)
    }
    reserved.pop(names.GPU_MEMORY_MIB, None)  # a bar that each GPU must clear, not a stock
    if gpu_count := gpus_wanted(requirements):
        reserved[names.GPU] = gpu_count
    return _Wants(
        reserved=reserved,
        vcpu=requirements.amount(names.VCPU),
        most_ram_mb=_most(requirements.amount(names.MEMORY_MIB)),
        most_gpus=_most(requirements.amount(names.GPU)),
        gpu_count=gpu_count,
        least_vram_mb=requirements.minimum(names.GPU_MEMORY_MIB),
        pool_seats=pool_seats(requirements),
    )


def _share_count(sharing: Sharing, wants: _Wants, offer: Offer) -> int:
    count = share_count(sharing, wants.reserved, offer)
    if gpus := [gpu for gpu in offer.gpus if gpu.vram_mb >= wants.least_vram_mb]:
        place_count = gpu_place_count(sharing, gpus, wants.least_vram_mb)
        return math.floor(min(count, place_count / max(1, wants.gpu_count)))
    return count


def _allot_share(count: int, wants: _Wants, offer: Offer, usage: Usage) -> Allotment | None:
    """One of so many equal parts of the worker. GPUs are shared only if there are too few."""
    gpus = [gpu.id for gpu in offer.gpus if gpu.vram_mb >= wants.least_vram_mb]
    gpu_count = max(wants.gpu_count, math.floor(min(max(1, len(gpus) // count), wants.most_gpus)))
    gpu_share = 1 / max(1, math.ceil(count * gpu_count / len(gpus))) if gpus else 1.0
    reserved = wants.reserved | {names.VCPU: offer.amounts[names.VCPU] / count}
    if ram_mb := offer.amounts.get(names.MEMORY_MIB, 0.0) // count:
        reserved[names.MEMORY_MIB] = max(ram_mb, reserved.get(names.MEMORY_MIB, 0.0))
    if wants.gpu_count:
        reserved[names.GPU] = wants.gpu_count * gpu_share
    loads = {gpu_id: usage.gpu_shares.get(gpu_id, 0.0) for gpu_id in gpus}
    free = [gpu_id for gpu_id in gpus if loads[gpu_id] + gpu_share <= 1 + _ROUNDING_SLACK]
    if len(free) < wants.gpu_count:
        return None
    if not all(usage.has_room(offer, name, amount) for name, amount in reserved.items()):
        return None
    return Allotment(
        reserved=reserved,
        cpu_count=max(1, math.floor(reserved[names.VCPU])),
        ram_mb=math.floor(min(ram_mb, wants.most_ram_mb)),
        pool_seats=wants.pool_seats,
        gpu_ids=tuple(sorted(sorted(free, key=loads.__getitem__)[:gpu_count])),
        gpu_share=gpu_share,
    )


def _with_memory(reserved: dict[str, float], memory_mb: float, offer: Offer) -> dict[str, float]:
    """CPUs are reserved in proportion, or tasks that state no memory would come and use it."""
    if not (all_memory_mb := offer.amounts.get(names.MEMORY_MIB)):
        return reserved
    memory_mb = max(min(memory_mb, all_memory_mb), reserved.get(names.MEMORY_MIB, 0.0))
    vcpu = max(reserved[names.VCPU], offer.amounts[names.VCPU] * (memory_mb / all_memory_mb))
    return reserved | {names.VCPU: vcpu, names.MEMORY_MIB: memory_mb}


def _choose_gpus(wants: _Wants, offer: Offer, usage: Usage) -> tuple[str, ...] | None:
    count, least_vram_mb = wants.gpu_count, wants.least_vram_mb
    free = [
        gpu for gpu in offer.gpus if gpu.id not in usage.gpu_shares and gpu.vram_mb >= least_vram_mb
    ]
    if len(free) < count:
        return None
    if wants.vcpu is None:
        count = max(count, math.floor(min(len(free), wants.most_gpus)))
    elif least_vram_mb:
        free.sort(key=lambda gpu: gpu.vram_mb)  # leave the larger ones to tasks that need them
    return tuple(gpu.id for gpu in free[:count])


def _most(need: AmountNeed | None) -> float:
    return math.inf if need is None or need.maximum is None else need.maximum
