"""A decision in words, for the controller's log and for a dry run."""

import math
from collections.abc import Iterator

from sqi.fleet.deciding import Decision
from sqi.fleet.planning import Share
from sqi.formatting import counted, duration

_SHARES_SHOWN = 5


def describe_decision(decision: Decision, verb: str) -> Iterator[str]:
    """A headline that begins with the verb, and then the reasons."""
    plan = decision.plan
    workers = counted(plan.start_count, "worker") if plan.start_count else "no worker"
    is_first = decision.is_learning and plan.start_count
    yield f"{verb} {workers}{', to learn what it offers' if is_first else ''}"
    shares = sorted(plan.shares, key=lambda it: -it.worker_count)
    yield from map(_describe_share, shares[:_SHARES_SHOWN])
    if rest := shares[_SHARES_SHOWN:]:
        workers = counted(math.ceil(sum(it.worker_count for it in rest)), "worker")
        yield f"{workers} for {counted(len(rest), 'more step')}"
    for limit in list(plan.limits)[:_SHARES_SHOWN]:
        yield f"it keeps within {limit}"
    if decision.restraint:
        yield decision.restraint


def _describe_share(share: Share) -> str:
    work, count = share.work, round(share.worker_count, 2)
    workers = counted(int(count), "worker") if count >= 1 and count % 1 == 0 else f"{count} workers"
    each = f"of {duration(work.task_seconds)} each" if work.task_seconds else "of unknown length"
    return (
        f"{workers} for step {work.step} of {work.job_name} ({work.job_id[:8]}): "
        f"{counted(work.task_count, 'waiting task')} {each}, {share.slot_count:,} to a worker"
    )
