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
    Role,
    StepStatus,
    TaskStatus,
    Verdict,
    WorkerStatus,
)
from sqi.protocol.api import (
    Attempt,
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

__all__ = [
    "Attempt",
    "AttemptEnded",
    "AttemptStatus",
    "Client",
    "ConflictError",
    "Explanation",
    "ForbiddenError",
    "InputError",
    "Job",
    "JobDetail",
    "JobStatus",
    "LogLine",
    "NewToken",
    "NotFoundError",
    "Outcome",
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
    "Verdict",
    "Worker",
    "WorkerDetail",
    "WorkerStatus",
]
