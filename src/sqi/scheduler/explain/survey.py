"""The matcher's answers for every known worker, summed up."""

from collections import Counter
from dataclasses import dataclass, field

from sqi.model.matching.matching import amount_mismatches, attribute_mismatches
from sqi.model.matching.mismatch import Mismatch, TooLittle, WrongValue, WrongVersion
from sqi.model.matching.requirements import Need, Requirements
from sqi.model.versions import Parts, is_range, parse_range
from sqi.scheduler.entities import Worker
from sqi.scheduler.placement.classes import cached_by_classes
from sqi.scheduler.placement.queues import serves
from sqi.scheduler.state import SchedulerState


@dataclass(frozen=True, slots=True)
class Miss:
    worker: Worker
    mismatches: tuple[Mismatch, ...]

    @property
    def distance(self) -> tuple[int, float]:
        return len(self.mismatches), sum(map(_distance, self.mismatches))


@dataclass(slots=True)
class Survey:
    worker_count: int = 0  # those that serve the job's farm and queue
    other_queue_workers: list[Worker] = field(default_factory=list)
    fitting: list[Worker] = field(default_factory=list)
    ruled_out: Counter[Need] = field(default_factory=Counter)
    first_ruled_out: Counter[Need] = field(default_factory=Counter)  # and by no need before it
    nearest: Miss | None = None
    nearest_by_need: dict[Need, Miss] = field(default_factory=dict)

    @property
    def unmet(self) -> list[Need]:
        return [need for need, count in self.ruled_out.items() if count == self.worker_count]


@cached_by_classes
def survey_workers(state: SchedulerState, requirements: Requirements) -> Survey:
    survey = Survey()
    for worker_class in state.worker_classes.values():
        if not serves(state, worker_class, requirements):
            survey.other_queue_workers += worker_class.members
            continue
        survey.worker_count += len(worker_class.members)
        shared = tuple(attribute_mismatches(requirements, worker_class.ceiling))
        alike: dict[tuple[Mismatch, ...], list[Worker]] = {}
        if requirements.amounts:
            for worker in worker_class.members:
                own = tuple(amount_mismatches(requirements, worker.offer))
                alike.setdefault(own, []).append(worker)
        else:
            alike[()] = list(worker_class.members)
        for own, workers in alike.items():
            if shared or own:
                _count_miss(survey, Miss(workers[0], shared + own), len(workers))
            else:
                survey.fitting += workers
    return survey


def _count_miss(survey: Survey, miss: Miss, worker_count: int) -> None:
    survey.first_ruled_out[miss.mismatches[0].need] += worker_count
    if survey.nearest is None or miss.distance < survey.nearest.distance:
        survey.nearest = miss
    for mismatch in miss.mismatches:
        survey.ruled_out[mismatch.need] += worker_count
        alone, best = Miss(miss.worker, (mismatch,)), survey.nearest_by_need.get(mismatch.need)
        if best is None or alone.distance < best.distance:
            survey.nearest_by_need[mismatch.need] = alone


def _distance(mismatch: Mismatch) -> float:
    """From 0 to 1. Having too little, or another version, is nearer than having nothing."""
    if isinstance(mismatch, TooLittle):
        return 0.9 * (1 - mismatch.offered / mismatch.need.minimum)
    if isinstance(mismatch, WrongValue):
        return 0.2 if mismatch.offered == ("",) else 0.5
    if isinstance(mismatch, WrongVersion):
        wanted = filter(is_range, mismatch.need.any_of + mismatch.need.all_of)
        bounds = [bound.parts for value in wanted for bound in parse_range(value)]
        gaps = [_gap(version.parts, bound) for version in mismatch.offered for bound in bounds]
        return 0.4 - 0.1 / (1 + min(gaps)) if gaps else 0.4
    return 1.0


def _gap(first: Parts, second: Parts) -> float:
    pairs = enumerate(zip(first, second, strict=False))
    return next((abs(a - b) / 1000.0**place for place, (a, b) in pairs if a != b), 0.0)
