"""Which fleets could run a step: the one matcher, asked about a worker that is yet to start."""

from collections.abc import Iterator

from sqi.model.matching.capacity import Usage, allot
from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.offer import Offer
from sqi.model.matching.requirements import Requirements
from sqi.model.worker_patterns import WorkerChoice
from sqi.scheduler.entities import Fleet
from sqi.scheduler.placement.queues import serves
from sqi.scheduler.state import SchedulerState

_MOST_SLOTS = 1024
_MOST_CACHED = 10_000


def fitting_fleets(
    state: SchedulerState, requirements: Requirements, choice: WorkerChoice
) -> Iterator[Fleet]:
    for fleet in state.fleets.values():
        if (
            fleet.profile
            and slot_count(fleet, requirements)
            and serves(state, fleet.profile, requirements)
            and any(map(choice.allows, fleet.next_names))
        ):
            yield fleet


def slot_count(fleet: Fleet, requirements: Requirements) -> int:
    """How many such tasks one of its workers runs at once."""
    counts = fleet.slot_counts
    if requirements not in counts:
        if len(counts) >= _MOST_CACHED:
            counts.clear()
        counts[requirements] = _count_slots(requirements, fleet.offer) if fleet.offer else 0
    return counts[requirements]


def _count_slots(requirements: Requirements, offer: Offer) -> int:
    if find_mismatches(requirements, offer):
        return 0
    usage, count = Usage(), 0
    while count < _MOST_SLOTS and (allotment := allot(requirements, offer, usage)):
        usage.add(allotment)
        count += 1
    return count
