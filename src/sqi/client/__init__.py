"""The Python client of a farm. The names in `__all__` are the project's public interface."""

from sqi.client.client import Client
from sqi.client.logs import AttemptEnded, LogLine
from sqi.client.template import Template
from sqi.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    SqiError,
    UnauthenticatedError,
    UnavailableError,
)
from sqi.model.states import (
    AttemptStatus,
    JobStatus,
    Outcome,
    PoolCounting,
    Role,
    StepStatus,
    TaskStatus,
    Verdict,
    WorkerStatus,
)
from sqi.protocol.api import (
    Attempt,
    Demand,
    Explanation,
    Job,
    JobDetail,
    NewToken,
    Principal,
    Task,
    Token,
    Worker,
    WorkerDetail,
)
from sqi.protocol.catalog import UsagePool, UsagePoolRequest
from sqi.protocol.joining import FarmAddress

__all__ = [
    "Attempt",
    "AttemptEnded",
    "AttemptStatus",
    "Client",
    "ConflictError",
    "Demand",
    "Explanation",
    "FarmAddress",
    "ForbiddenError",
    "InputError",
    "Job",
    "JobDetail",
    "JobStatus",
    "LogLine",
    "NewToken",
    "NotFoundError",
    "Outcome",
    "PoolCounting",
    "Principal",
    "Role",
    "SqiError",
    "StepStatus",
    "Task",
    "TaskStatus",
    "Template",
    "Token",
    "UnauthenticatedError",
    "UnavailableError",
    "UsagePool",
    "UsagePoolRequest",
    "Verdict",
    "Worker",
    "WorkerDetail",
    "WorkerStatus",
]
