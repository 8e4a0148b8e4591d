"""The retry settings that hold for a job."""

from dataclasses import dataclass

from sqi.scheduler.state import Farm, Job


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    max_attempts: int
    retry_delay_s: int


def retry_policy(farm: Farm, job: Job) -> RetryPolicy:
    return RetryPolicy(
        max_attempts=_first_set(job.max_attempts, farm.policy.max_attempts),
        retry_delay_s=_first_set(job.retry_delay_s, farm.policy.retry_delay_s),
    )


def _first_set(*values: int | None) -> int:
    return next(value for value in values if value is not None)
