"""Does a task fit beside what already runs on a worker, and what does it get?"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from sqi.model import requirements as names
from sqi.model.allotment import Allotment
from sqi.model.matching import gpus_wanted
from sqi.model.offer import Offer
from sqi.model.requirements import Requirements

# Ten tasks of 0.1 vCPU must fit in one.
_ROUNDING_SLACK = 1e-9


@dataclass(slots=True)
class Usage:
    """The sum of some allotments."""

    reserved: dict[str, float] = field(default_factory=dict)
    gpu_ids: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, allotments: Iterable[Allotment]) -> "Usage":
        usage = cls()
        for allotment in allotments:
            usage.add(allotment)
        return usage

    def add(self, allotment: Allotment) -> None:
        for name, amount in allotment.reserved.items():
            self.reserved[name] = self.reserved.get(name, 0.0) + amount
        self.gpu_ids.update(allotment.gpu_ids)

    def has_room(self, offer: Offer, name: str, amount: float) -> bool:
        total = offer.amounts.get(name, 0.0)
        return self.reserved.get(name, 0.0) + amount <= total + _ROUNDING_SLACK

    def is_full(self, offer: Offer) -> bool:
        return self.reserved.get(names.VCPU, 0.0) >= offer.amounts[names.VCPU] - _ROUNDING_SLACK


def allot(requirements: Requirements, offer: Offer, usage: Usage) -> Allotment | None:
    """The share that a task would get now, on a worker that the matcher has accepted."""
    reserved = _reservation(requirements, offer)
    if not all(usage.has_room(offer, name, amount) for name, amount in reserved.items()):
        return None
    whole_worker = requirements.amount(names.VCPU) is None
    gpu_ids = _choose_gpus(requirements, offer, usage, whole_worker=whole_worker)
    if gpu_ids is None:
        return None
    vcpu = _capped(requirements, names.VCPU, reserved[names.VCPU])
    ram_mb = offer.amounts.get(names.MEMORY_MIB, 0.0)
    if not whole_worker:
        ram_mb = reserved.get(names.MEMORY_MIB) or ram_mb * vcpu / offer.amounts[names.VCPU]
    return Allotment(
        reserved=reserved,
        whole_worker=whole_worker,
        cpu_count=max(1, math.floor(vcpu)),
        ram_mb=math.floor(_capped(requirements, names.MEMORY_MIB, ram_mb)),
        pool_seats=pool_seats(requirements),
        gpu_ids=gpu_ids,
    )


def pool_seats(requirements: Requirements) -> dict[str, int]:
    """Naming a pool takes at least one seat in it."""
    return {
        pool: max(1, math.ceil(need.minimum))
        for need in requirements.amounts
        if (pool := names.pool_name(need.name))
    }


def _reservation(requirements: Requirements, offer: Offer) -> dict[str, float]:
    reserved = {
        need.name: need.minimum
        for need in requirements.amounts
        if need.minimum > 0 and not names.pool_name(need.name)
    }
    reserved.pop(names.GPU_MEMORY_MIB, None)  # a bar that each GPU must clear, not a stock
    if gpu_count := gpus_wanted(requirements):
        reserved[names.GPU] = gpu_count
    vcpu, all_vcpu = requirements.amount(names.VCPU), offer.amounts[names.VCPU]
    if vcpu is None:
        reserved[names.VCPU] = all_vcpu
    elif vcpu.minimum <= 0:
        # Reserving nothing would let one worker take any number of tasks at once.
        reserved[names.VCPU] = min(vcpu.maximum or 1.0, all_vcpu)
    return reserved


def _choose_gpus(
    requirements: Requirements, offer: Offer, usage: Usage, *, whole_worker: bool
) -> tuple[str, ...] | None:
    least_vram_mb = requirements.minimum(names.GPU_MEMORY_MIB)
    free = [
        gpu for gpu in offer.gpus if gpu.id not in usage.gpu_ids and gpu.vram_mb >= least_vram_mb
    ]
    count = gpus_wanted(requirements)
    if len(free) < count:
        return None
    if whole_worker:
        count = max(count, math.floor(_capped(requirements, names.GPU, len(free))))
    elif least_vram_mb:
        free.sort(key=lambda gpu: gpu.vram_mb)  # leave the larger ones to tasks that need them
    return tuple(gpu.id for gpu in free[:count])


def _capped(requirements: Requirements, name: str, amount: float) -> float:
    need = requirements.amount(name)
    return amount if need is None or need.maximum is None else min(amount, need.maximum)
