"""The retry settings that hold for a job: its own, else its queue's, its farm's, the server's."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqi.scheduler.queues import groups_of
from sqi.scheduler.state import Farm, Job


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    max_attempts: int
    retry_delay_s: int
    failure_limit: int  # 0 for none


def retry_policy(farm: Farm, job: Job) -> RetryPolicy:
    layers = [
        (job.max_attempts, job.retry_delay_s, job.failure_limit),
        *(
            (it.max_attempts, it.retry_delay_seconds, it.failure_limit)
            for it in groups_of(farm, job)
        ),
        (farm.policy.max_attempts, farm.policy.retry_delay_s, farm.policy.failure_limit),
    ]
    return RetryPolicy(*map(_first_set, zip(*layers, strict=True)))


def _first_set(values: Iterable[int | None]) -> int:
    return next(value for value in values if value is not None)
