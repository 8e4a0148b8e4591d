"""What a job's scout frames hold back."""

from collections.abc import Iterator

from sqi.model.states import Approval
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.explain import reasons
from sqi.scheduler.placement.scouts import is_holding, scouts_of


def awaited_approval(job: Job) -> reasons.AwaitsApproval:
    scouted = [(step, scouts) for step in job.steps if (scouts := scouts_of(step))]
    return reasons.AwaitsApproval(
        sum(len((scouts & step.succeeded) - step.skipped) for step, scouts in scouted),
        sum(len(scouts & step.failed) for step, scouts in scouted),
    )


def scouting(steps: list[Step]) -> Iterator[reasons.Scouting]:
    """For steps of one job."""
    job = steps[0].job
    if not is_holding(job) or job.approval is Approval.AWAITED:
        return
    held_count = scout_count = 0
    for step in steps:
        if (scouts := scouts_of(step)) is not None:
            held_count += len((step.waiting | step.delayed | step.blocked) - scouts)
            scout_count += len(scouts - step.succeeded - step.failed - step.canceled)
    if held_count:
        yield reasons.Scouting(held_count, scout_count)
