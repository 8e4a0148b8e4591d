"""The named things that admins set up. There are few, so all are kept in memory."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

from msgspec import Struct

from sqi.errors import NotFoundError
from sqi.model.plan import TemplateText
from sqi.model.states import PoolCounting


class Record(Struct, frozen=True, kw_only=True):
    noun: ClassVar[str]

    id: str
    name: str
    created_at: float
    updated_at: float

    @property
    def unique_name(self) -> str:
        return self.name.lower()


class UsagePool(Record, frozen=True, kw_only=True, tag="usage_pool"):
    noun = "usage pool"

    max_concurrent: int
    counted_per: PoolCounting = PoolCounting.TASK
    server_hint: str | None = None


class WorkGroup(Record, frozen=True, kw_only=True):
    """What farms and queues have in common. A retry setting or time limit of None is inherited."""

    description: str | None = None
    max_concurrent_tasks: int = 0  # 0 for no cap
    max_attempts: int | None = None
    retry_delay_seconds: int | None = None
    failure_limit: int | None = None
    timeout_seconds: int | None = None
    stall_timeout_seconds: int | None = None


class FarmRecord(WorkGroup, frozen=True, kw_only=True, tag="farm"):
    noun = "farm"


class Queue(WorkGroup, frozen=True, kw_only=True, tag="queue"):
    noun = "queue"

    farm_id: str
    priority: int = 0
    paused: bool = False
    environments: tuple[TemplateText, ...] = ()
    max_priority: int | None = None  # that a submitter may give a job
    allowed_submitters: tuple[str, ...] = ()  # empty for everybody

    @property
    def unique_name(self) -> str:
        return f"{self.farm_id}/{self.name.lower()}"


class StorageLocation(Record, frozen=True, kw_only=True, tag="storage_location"):
    noun = "storage location"

    description: str | None = None
    roots: dict[str, str] = {}  # by compute location


class ComputeLocation(Record, frozen=True, kw_only=True, tag="compute_location"):
    noun = "compute location"

    description: str | None = None


class Product(Record, frozen=True, kw_only=True, tag="product"):
    """A job template that an admin has added to the presets. Its id is its name."""

    noun = "product"

    template: str
    format: str
    title: str = ""
    description: str = ""
    readme: str = ""
    category: str = ""
    version: str = ""


AnyRecord = UsagePool | FarmRecord | Queue | StorageLocation | ComputeLocation | Product
Kind = TypeVar("Kind", bound=Record)


class Catalog:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._by_id: dict[type, dict[str, Any]] = defaultdict(dict)
        self._by_name: dict[type, dict[str, Any]] = defaultdict(dict)
        for record in records:
            self.put(record)

    def all(self, kind: type[Kind]) -> list[Kind]:
        return list(self._by_id[kind].values())

    def find(self, kind: type[Kind], record_id: str) -> Kind | None:
        return self._by_id[kind].get(record_id)

    def get(self, kind: type[Kind], record_id: str) -> Kind:
        record = self.find(kind, record_id)
        if record is None:
            raise NotFoundError(f"there is no {kind.noun} {record_id!r}")
        return record

    def named(self, kind: type[Kind], unique_name: str) -> Kind | None:
        return self._by_name[kind].get(unique_name)

    def resolve(self, kind: type[Kind], id_or_name: str) -> Kind:
        found = self.find(kind, id_or_name) or self.named(kind, id_or_name.lower())
        return found or self.get(kind, id_or_name)

    def put(self, record: Record) -> None:
        kind = type(record)
        if earlier := self.find(kind, record.id):
            del self._by_name[kind][earlier.unique_name]
        self._by_id[kind][record.id] = self._by_name[kind][record.unique_name] = record

    def remove(self, record: Record) -> None:
        del self._by_id[type(record)][record.id]
        del self._by_name[type(record)][record.unique_name]
