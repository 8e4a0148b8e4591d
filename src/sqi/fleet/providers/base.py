"""What a fleet asks of Slurm, Kubernetes or a site's own commands."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from sqi.errors import SqiError


class ProviderError(SqiError):
    """The provider refused or did not answer. The message is its own words, without any secret."""


class LaunchState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    STOPPING = "stopping"  # it has been told to end, and still holds its machine
    ENDED = "ended"
    FAILED = "failed"  # also one that is queued and can never run, such as with a wrong image

    @property
    def is_over(self) -> bool:
        return self in (LaunchState.ENDED, LaunchState.FAILED)


@dataclass(frozen=True, slots=True)
class Launch:
    """A request for one worker: a Slurm job, a Kubernetes Job or a machine."""

    name: str  # also its worker's, such as cpu-3fa9c1-17
    state: LaunchState
    id: str = ""  # the provider's own
    words: str = ""  # why it waits or has failed, as the provider says it


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerSize:
    """0 leaves a figure to the provider."""

    cpus: int = 0
    memory_mb: int = 0
    gpus: int = 0
    time_limit_s: int = 0


class Provider(Protocol):
    """Each call may raise ProviderError, ends within `timeout_s`, and may run beside others."""

    title: str  # the subject of "... says"
    timeout_s: float
    fingerprint: str  # changes with any of its own settings that could change what a worker offers

    def list_launches(self, prefix: str) -> list[Launch]:
        """All whose names start with `prefix`, which is a name without its number."""

    def start(self, name: str, variables: Mapping[str, str], join_token: str) -> None:
        """Have `sqi-worker start` run with the variables, and with SQI_WORKER_JOIN_TOKEN.

        The token must show in no command line, listing or Pod spec.
        """

    def stop(self, launch: Launch) -> None:
        """End it if need be, and remove what is left of it. It may be gone already.

        A provider may go on listing it as ended or failed.
        """
