"""Why a step waits, found by the same matcher that places it."""

from collections import Counter
from dataclasses import dataclass

from sqi.model.matching import find_mismatches
from sqi.model.sentences import describe_need
from sqi.model.states import JobStatus, StepStatus, Verdict
from sqi.scheduler.classes import fitting_workers
from sqi.scheduler.state import Farm, Step


@dataclass(frozen=True, slots=True)
class Reason:
    kind: str
    message: str


def verdict_of(farm: Farm, step: Step) -> Verdict:
    if not (step.waiting or step.delayed):
        return Verdict.NONE
    return Verdict.QUEUED if any(fitting_workers(farm, step.requirements)) else Verdict.UNMATCHED


def explain_step(farm: Farm, step: Step) -> tuple[Verdict, list[Reason]]:
    verdict = verdict_of(farm, step)
    if verdict == Verdict.NONE:
        return verdict, []
    return verdict, _unmet(farm, step) if verdict == Verdict.UNMATCHED else [_delay(farm, step)]


def _unmet(farm: Farm, step: Step) -> list[Reason]:
    if not farm.workers:
        return [Reason("no_workers", "no worker has joined yet; start one with `sqi-worker start`")]
    total = len(farm.workers)
    ruled_out = Counter(
        mismatch.need
        for worker in farm.workers.values()
        for mismatch in find_mismatches(step.requirements, worker.offer)
    )
    return [
        Reason("requirement", f"{describe_need(need)} rules out {count} of {total} workers")
        for need, count in ruled_out.most_common()
    ]


def _delay(farm: Farm, step: Step) -> Reason:
    if step.job.status == JobStatus.PAUSED:
        return Reason("paused", "the job is paused")
    if step.status == StepStatus.PENDING:
        return Reason("dependency", "a step that it depends on has not completed")
    if not step.waiting:
        return Reason("retry_delay", "a failed task waits for its next attempt")
    if not any(worker.takes_work for worker in fitting_workers(farm, step.requirements)):
        return Reason("offline", "every worker that fits is offline")
    return Reason("busy", "the workers that fit are busy")
