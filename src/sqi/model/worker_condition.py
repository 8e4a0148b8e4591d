"""The one word for a worker that every list and page shows."""

from collections.abc import Sized
from enum import StrEnum
from typing import Protocol

from sqi.model.states import WorkerStatus


class WorkerCondition(StrEnum):
    """A worker's status, with the online ones told apart by what keeps work from them."""

    ONLINE = "online"
    UNHEALTHY = "unhealthy"
    UNAVAILABLE = "unavailable"  # as a workstation that is in use
    QUARANTINED = "quarantined"
    DISABLED = "disabled"
    OFFLINE = "offline"


class _AnyAvailability(Protocol):
    @property
    def cause(self) -> object: ...


class _AnyWorker(Protocol):
    @property
    def status(self) -> WorkerStatus: ...
    @property
    def problem(self) -> str | None: ...
    @property
    def quarantines(self) -> Sized: ...
    @property
    def availability(self) -> _AnyAvailability | None: ...


def condition_of(worker: _AnyWorker) -> WorkerCondition:
    if worker.status != WorkerStatus.ONLINE:
        return WorkerCondition(worker.status)
    if worker.problem:
        return WorkerCondition.UNHEALTHY
    if worker.availability and worker.availability.cause:
        return WorkerCondition.UNAVAILABLE
    return WorkerCondition.QUARANTINED if worker.quarantines else WorkerCondition.ONLINE
