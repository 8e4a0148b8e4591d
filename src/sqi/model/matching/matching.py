"""The one matcher: could this worker run that step, were it idle?"""

import math
from collections.abc import Iterator

from sqi.model.matching import requirements as names
from sqi.model.matching.mismatch import (
    Absent,
    Mismatch,
    NotReported,
    TooLittle,
    WrongValue,
    WrongVersion,
)
from sqi.model.matching.offer import Offer
from sqi.model.matching.requirements import AmountNeed, AttributeNeed, Requirements
from sqi.model.versions import in_range, is_range

_SYNONYMS = {
    names.OS_FAMILY: {"darwin": "macos"},
    names.CPU_ARCH: {"amd64": "x86_64", "aarch64": "arm64"},
}


def find_mismatches(requirements: Requirements, offer: Offer) -> list[Mismatch]:
    return [
        *attribute_mismatches(requirements, offer),
        *amount_mismatches(requirements, offer),
    ]


def attribute_mismatches(requirements: Requirements, offer: Offer) -> Iterator[Mismatch]:
    for need in requirements.attributes:
        if mismatch := _check_attribute(need, offer):
            yield mismatch


def amount_mismatches(requirements: Requirements, offer: Offer) -> Iterator[Mismatch]:
    for need in requirements.amounts:
        if need.minimum <= 0 or names.pool_name(need.name):
            continue
        offered = _offered_amount(need, requirements, offer)
        if offered is None:
            yield NotReported(need)
        elif offered < need.minimum:
            yield TooLittle(need, offered)


def gpus_wanted(requirements: Requirements) -> int:
    """Asking for GPU memory is asking for a GPU."""
    count = math.ceil(requirements.minimum(names.GPU))
    return max(count, int(requirements.minimum(names.GPU_MEMORY_MIB) > 0))


def _offered_amount(need: AmountNeed, requirements: Requirements, offer: Offer) -> float | None:
    if need.name != names.GPU_MEMORY_MIB:
        return offer.amounts.get(need.name)
    # Each GPU that the task gets must have that much, so the smallest of them decides.
    largest = sorted((gpu.vram_mb for gpu in offer.gpus), reverse=True)
    return min(largest[: gpus_wanted(requirements)], default=0) or None


def _check_attribute(need: AttributeNeed, offer: Offer) -> Mismatch | None:
    offered, versions = offer.attributes.get(need.name), offer.versions.get(need.name, ())
    values = {_comparable(need.name, value) for value in offered or ()}

    def holds(wanted: str) -> bool:
        if is_range(wanted):
            return any(in_range(version, wanted) for version in versions)
        return _comparable(need.name, wanted) in values

    if (not need.any_of or any(map(holds, need.any_of))) and all(map(holds, need.all_of)):
        return None
    if any(map(is_range, need.any_of + need.all_of)) and (versions or values == {"true"}):
        return WrongVersion(need, versions)
    return Absent(need) if offered is None else WrongValue(need, offered)


def _comparable(name: str, value: str) -> str:
    value = value.strip().casefold()
    return _SYNONYMS.get(name, {}).get(value, value)
