"""What step classes have in common, so that a worker's refusal of one can rule out all like it.

A trait is equal in like classes, and a measure is a number by which they are sorted. They only
save time: the matcher, `allot` and the checks still judge every step that starts.
"""

from collections.abc import Hashable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from sqi.model.matching import requirements as names
from sqi.model.matching.requirements import AmountNeed, Requirements
from sqi.model.quarantine import kind_of
from sqi.scheduler.entities import StepClass

# Traits
KIND, QUEUE, FARM, ALL_SEATS, SHAPE = "kind", "queue", "farm", "all seats", "shape"
# Measures
OFFERED, RESERVED, SEATS, OPENED = "offered", "reserved", "seats", "opened"

_SHAPING = (names.VCPU, names.GPU, names.GPU_MEMORY_MIB)


def traits_of(step_class: StepClass) -> Iterator[Hashable]:
    requirements = step_class.requirements
    yield KIND, kind_of(requirements)
    yield QUEUE, requirements.queue_id
    yield FARM, requirements.farm_id
    yield ALL_SEATS, tuple(step_class.pool_seats.items())
    yield SHAPE, shape_of(requirements)


def measures_of(step_class: StepClass) -> Iterator[tuple[Hashable, float]]:
    requirements = step_class.requirements
    offered: dict[str, float] = {}
    for need in requirements.amounts:
        if need.minimum > 0 and not names.pool_name(need.name):
            offered[need.name] = max(need.minimum, offered.get(need.name, 0.0))
    for name, minimum in offered.items():
        yield (OFFERED, name), minimum
        # Tasks that share a GPU reserve only a part of it.
        if name != names.GPU and (stated := requirements.minimum(name)) > 0:
            yield (RESERVED, name), stated
    for name, seats in step_class.pool_seats.items():
        yield (SEATS, name), seats
    if step_class.pool_seats:
        yield (OPENED, ""), step_class.number


@lru_cache(maxsize=4096)
def shape_of(requirements: Requirements) -> Requirements:
    """Only how it divides a worker's CPUs and GPUs. Where this has no room, neither has that."""
    amounts = (it for it in requirements.amounts if it.name in _SHAPING and not it.is_measured)
    if requirements.sharing is None:
        amounts = (_any_gpu(it) if it.name == names.GPU_MEMORY_MIB else it for it in amounts)
    return replace(requirements, attributes=(), amounts=tuple(amounts), farm_id="", queue_id="")


def _any_gpu(need: AmountNeed) -> AmountNeed:
    return AmountNeed(need.name, min(need.minimum, 1.0))
