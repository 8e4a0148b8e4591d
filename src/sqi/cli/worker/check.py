"""`sqi-worker check`: the server's matcher, applied to this machine alone."""

from collections.abc import Iterator

from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.offer import Offer
from sqi.model.matching.wording import describe_mismatch, describe_need
from sqi.templates.prepare import PreparedJob, PreparedStep


def can_run(job: PreparedJob, offer: Offer) -> bool:
    return not any(find_mismatches(step.requirements, offer) for step in job.steps)


def step_report(step: PreparedStep, offer: Offer) -> Iterator[str]:
    unmet = {fault.need: fault for fault in find_mismatches(step.requirements, offer)}
    yield f"{step.name}: {'cannot' if unmet else 'can'} run here"
    if not step.requirements.needs:
        yield "  it has no host requirements"
    for need in step.requirements.needs:
        if need in unmet:
            yield f"  unmet  {describe_need(need)}: this host {describe_mismatch(unmet[need])}"
        else:
            yield f"  met    {describe_need(need)}"
