"""The states of jobs, steps, tasks, attempts and workers, spelt as the API spells them."""

from enum import StrEnum


class JobStatus(StrEnum):
    PENDING = "pending"
    BLOCKED = "blocked"
    PAUSED = "paused"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"

    @property
    def is_terminal(self) -> bool:
        return self in (JobStatus.COMPLETED, JobStatus.FAILED, JobStatus.CANCELED)


class Approval(StrEnum):
    """Of a job that holds after its scout frames."""

    NOT_ASKED = "not_asked"
    AWAITED = "awaited"
    GIVEN = "given"


class StepStatus(StrEnum):
    PENDING = "pending"
    READY = "ready"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"

    @property
    def is_terminal(self) -> bool:
        return self in (StepStatus.COMPLETED, StepStatus.FAILED, StepStatus.CANCELED)


class TaskStatus(StrEnum):
    PENDING = "pending"
    READY = "ready"
    ASSIGNED = "assigned"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELED = "canceled"

    @property
    def is_terminal(self) -> bool:
        return self in (TaskStatus.SUCCEEDED, TaskStatus.FAILED, TaskStatus.CANCELED)


class AttemptStatus(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELED = "canceled"


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"  # timeouts too; spends one of the task's attempts
    CANCELED = "canceled"
    LOST = "lost"  # the worker or its runner vanished; has a cap of its own
    RETURNED = "returned"  # handed back, or never delivered; costs the task nothing
    DEFERRED = "deferred"  # it printed a retry pattern; tried again later, and costs nothing


class WorkerStatus(StrEnum):
    ONLINE = "online"
    OFFLINE = "offline"
    DISABLED = "disabled"


class PoolCounting(StrEnum):
    TASK = "task"
    HOST = "host"  # all tasks on one worker share their seats


class Verdict(StrEnum):
    UNMATCHED = "unmatched"  # no known worker could run the step, even when idle
    QUEUED = "queued"
    NONE = "none"


class IfNameTaken(StrEnum):
    """What becomes of a request for a token in a name that is somebody's."""

    SHARE = "share"
    REPLACE = "replace"
    REFUSE = "refuse"


class Role(StrEnum):
    VIEWER = "viewer"
    SUBMITTER = "submitter"
    WRANGLER = "wrangler"
    ADMIN = "admin"
    WORKER = "worker"  # a join token
    FLEET = "fleet"  # for `sqi fleet run`
