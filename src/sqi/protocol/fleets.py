"""The API's objects for fleets. What a controller reads is in `model/fleets/demand.py`."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqi.formatting import counted
from sqi.model.fleets.names import MAX_FLEET_WORKERS, MAX_FOUND_NUMBER, MAX_LAUNCH_NUMBER

MAX_LAUNCHES_PER_REPORT = 4000  # in each of its lists, and to start
MAX_WORDS_CHARS = 600


def _text(most_chars: int, **default: Any) -> Any:
    return field(metadata={"max_length": most_chars}, **default)


def _number(most: int, **default: Any) -> Any:
    return field(metadata={"ge": 0, "le": most}, **default)


@dataclass(kw_only=True)
class FleetOffer:
    """What the fleet's latest worker reported."""

    cpu_count: int
    ram_mb: int
    gpu_count: int
    applications: dict[str, list[str]]
    allocation_seconds: float | None  # for which a new worker can run tasks, if that is limited

    def describe(self) -> str:
        parts = [counted(self.cpu_count, "CPU"), self.ram_mb and f"{self.ram_mb:,} MiB"]
        parts += [self.gpu_count and counted(self.gpu_count, "GPU"), *self.applications]
        return ", ".join(str(it) for it in parts if it)


@dataclass(kw_only=True)
class Fleet:
    name: str
    provider: str
    max_workers: int
    launch_prefix: str  # of its workers' names
    status: str  # ready, learning, starting, full, blocked, failing or uncontrolled
    message: str  # what there is to say about that; empty if nothing
    starting_count: int
    busy_count: int
    idle_count: int
    failure_count: int  # in a row
    offer: FleetOffer | None  # None until it has been learned
    controller_host: str
    heard_at: datetime | None  # from its controller


@dataclass(kw_only=True)
class FleetClaim:
    controller_id: str = field(metadata={"min_length": 1, "max_length": 100})
    controller_host: str = _text(255)
    provider: str = _text(100)
    digest: str = _text(100)  # of its settings; another one makes the fleet learn again
    max_workers: int = _number(MAX_FLEET_WORKERS)


@dataclass(kw_only=True)
class FleetReport:
    controller_id: str = field(metadata={"min_length": 1, "max_length": 100})
    start_count: int = _number(MAX_LAUNCHES_PER_REPORT, default=0)
    next_number: int = _number(MAX_LAUNCH_NUMBER, default=0)  # as read, if any are to start
    highest_number: int = _number(MAX_FOUND_NUMBER, default=0)  # that the provider lists
    released: list[int] = field(default_factory=list)  # no longer awaited, through no fault
    failed: list[int] = field(default_factory=list)
    failure_words: str = _text(MAX_WORDS_CHARS, default="")
    waiting_words: str = _text(MAX_WORDS_CHARS, default="")  # why launches are pending
    fault: str = _text(MAX_WORDS_CHARS, default="")  # why the provider cannot be asked
    hindrance: str = _text(MAX_WORDS_CHARS, default="")  # what else keeps it from starting some
    is_leaving: bool = False  # so another controller need not wait


@dataclass(kw_only=True)
class ReservedLaunches:
    first_number: int
    count: int
    join_token: str  # empty if there are none
