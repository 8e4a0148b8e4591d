"""The API's objects for what admins set up. A PUT resets a field that it leaves out."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

from sqi.model.states import PoolCounting
from sqi.protocol.api import LARGEST_INTEGER, LONGEST_NAME, TemplateFile, bounded

MAX_ALLOWED_SUBMITTERS = 1000

_ANY_NAME = r"\S"
_POOL_NAME = r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$"
_LOCATION_NAME = r"""^[^\s/"']+$"""
_PRODUCT_NAME = r"^[a-z0-9_-]+(/[a-z0-9_-]+)?$"

# What a user is told in place of the pattern.
ADVICE_BY_PATTERN = {
    _ANY_NAME: "write a name",
    _POOL_NAME: (
        "use only letters from A to Z, digits, - and _, with single dots between, "
        "as in nuke-render; templates name a pool in their requirements"
    ),
    _LOCATION_NAME: "write a name without spaces, slashes or quotes, as in london-nas",
    _PRODUCT_NAME: (
        "use only small letters from a to z, digits, - and _, with at most one / between, "
        "as in studio/nuke-render"
    ),
}


def _name(pattern: str = _ANY_NAME) -> Any:
    return field(metadata={"pattern": pattern, "max_length": LONGEST_NAME})


def _text(max_length: int, default: str | None = None) -> Any:
    return field(default=default, metadata={"max_length": max_length})


@dataclass(kw_only=True)
class Stored:
    id: str
    created_at: datetime
    updated_at: datetime


@dataclass(kw_only=True)
class FarmRequest:
    name: str = _name()
    description: str | None = _text(2000)
    max_concurrent_tasks: int = bounded(0, default=0)  # 0 for no cap
    max_attempts: int | None = bounded(1, default=None)
    retry_delay_seconds: int | None = bounded(0, default=None)
    failure_limit: int | None = bounded(0, default=None)
    # For jobs that set none. Kept when left out; null inherits, and 0 is no limit.
    timeout_seconds: int | None = bounded(0, default=None)
    stall_timeout_seconds: int | None = bounded(0, default=None)


@dataclass(kw_only=True)
class Farm(FarmRequest, Stored):
    pass


@dataclass(kw_only=True)
class QueueRequest(FarmRequest):
    farm_id: str = "default"
    priority: int = bounded(-LARGEST_INTEGER, default=0)
    paused: bool = False
    environments: list[TemplateFile] | None = None  # kept when left out
    # The most that a submitter may give a job. Kept when left out; null for no cap.
    max_priority: int | None = bounded(1, default=None)
    # The names of the tokens that may submit to it. Kept when left out; empty for everybody.
    allowed_submitters: list[str] | None = field(
        default=None, metadata={"max_length": MAX_ALLOWED_SUBMITTERS}
    )


@dataclass(kw_only=True)
class Queue(QueueRequest, Stored):
    running_task_count: int


@dataclass(kw_only=True)
class UsagePoolRequest:
    name: str = _name(_POOL_NAME)
    max_concurrent: int = bounded(1)
    counted_per: PoolCounting | None = None  # kept when left out; at first `task`
    server_hint: str | None = _text(2000)


@dataclass(kw_only=True)
class SeatHolder:
    """A job whose running tasks hold seats of a pool."""

    job_id: str
    job_name: str
    owner: str
    seats: int  # in a pool counted per host, jobs on one worker share theirs
    task_count: int
    workers: dict[str, str]  # their names, by id


@dataclass(kw_only=True)
class UsagePool(UsagePoolRequest, Stored):
    in_use: int
    available: int
    holders: list[SeatHolder] = field(default_factory=list)  # the one with most seats first
    waiting_job_count: int = 0  # jobs with tasks that are ready, and need a seat to start


@dataclass(kw_only=True)
class ComputeLocationRequest:
    name: str = _name(_LOCATION_NAME)
    description: str | None = _text(2000)


@dataclass(kw_only=True)
class ComputeLocation(ComputeLocationRequest, Stored):
    worker_count: int  # online


@dataclass(kw_only=True)
class StorageLocationRequest(ComputeLocationRequest):
    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}  # `type` is derived

    roots: dict[str, str] = field(default_factory=dict)  # by compute location


@dataclass(kw_only=True)
class StorageLocation(StorageLocationRequest, Stored):
    type: Literal["filesystem", "s3", "mixed"]


@dataclass(kw_only=True)
class ProductRequest:
    name: str = _name(_PRODUCT_NAME)
    template: str
    format: Literal["yaml", "json"] = "yaml"
    title: str = _text(LONGEST_NAME, "")
    description: str = _text(500, "")
    readme: str = _text(8000, "")
    category: str = _text(LONGEST_NAME, "")
    version: str = _text(LONGEST_NAME, "")


@dataclass(kw_only=True)
class Product(ProductRequest):
    source: Literal["builtin", "custom", "installed"]


@dataclass(kw_only=True)
class UserInterface:
    control: str  # empty when the template leaves the choice to the form
    label: str
    group_label: str
    decimals: int | None
    single_step_delta: str | None = None  # without `decimals`, a FLOAT's is a fraction of its value


@dataclass(kw_only=True)
class FileFilter:
    label: str
    patterns: list[str]


@dataclass(kw_only=True)
class Parameter:
    """A job parameter of a product. Values are text, whatever their type."""

    name: str
    type: str
    description: str
    default: str | None  # None when a value is required
    allowed_values: list[str] | None  # for a check box, [off, on]
    min_value: str | None
    max_value: str | None
    min_length: int | None
    max_length: int | None
    object_type: str
    data_flow: str
    user_interface: UserInterface | None
    file_filters: list[FileFilter] | None
    file_filter_default: FileFilter | None
