"""The named things that an admin defines on a farm. Every kind has the same five routes."""

from dataclasses import fields
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import msgspec

from sqi.client.transport import Transport, encode, segment
from sqi.errors import NotFoundError
from sqi.protocol.api import Job, Page
from sqi.protocol.catalog import Farm, FarmRequest, Queue, QueueRequest

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


class _HasName(Protocol):
    name: str


Request = TypeVar("Request", bound="DataclassInstance")
Named = TypeVar("Named", bound=_HasName)

DEFAULT_FARM_ID = "default"


class Catalog(Generic[Request, Named]):
    """The things of one kind. A `Request` holds the fields that can be set."""

    def __init__(
        self, api: Transport, path: str, noun: str, request: type[Request], item: type[Named]
    ) -> None:
        self.noun = noun
        self._api = api
        self._path = path
        self._request = request
        self._item = item

    def all(self) -> list[Named]:
        """In order of name."""
        listing = self._api.get(self._path, list[msgspec.Raw])
        items = [self._api.decode(bytes(each), self._item) for each in listing]
        return sorted(items, key=lambda item: item.name.casefold())

    def get(self, item_id: str) -> Named:
        return self._api.get(self._path_of(item_id), self._item)

    def find(self, name: str) -> Named:
        """By its whole name, in any case."""
        named = self._by_name()
        for known, item in named.items():
            if known.casefold() == name.strip().casefold():
                return item
        from sqi.documents.values import suggest

        advice = suggest(name, list(named)) if named else "the farm has none"
        raise NotFoundError(f"no {self.noun} is named {name!r}; {advice}")

    def create(self, request: Request) -> Named:
        return self._write("POST", self._path, request)

    def update(self, item_id: str, request: Request) -> Named:
        """Replace every field. A changed copy of the item itself serves as the request."""
        return self._write("PUT", self._path_of(item_id), request)

    def delete(self, item_id: str) -> None:
        self._api.send("DELETE", self._path_of(item_id))

    def _by_name(self) -> dict[str, Named]:
        return {item.name: item for item in self.all()}

    def _path_of(self, item_id: str) -> str:
        return f"{self._path}/{segment(item_id)}"

    def _write(self, method: str, path: str, request: Request) -> Named:
        body = encode({each.name: getattr(request, each.name) for each in fields(self._request)})
        return self._api.decode(self._api.send(method, path, body=body), self._item)


class Queues(Catalog[QueueRequest, Queue]):
    """Each farm has its own names: `find` takes FARM/NAME, or NAME for the default farm."""

    def __init__(self, api: Transport, farms: Catalog[FarmRequest, Farm]) -> None:
        super().__init__(api, "/queues", "queue", QueueRequest, Queue)
        self._farms = farms

    def all(self) -> list[Queue]:
        queues = self._api.items(self._path, Page[Queue])
        return sorted(queues, key=lambda queue: queue.name.casefold())

    def job_count(self, queue_id: str, status: str | None = None) -> int:
        query = {"queue_id": queue_id, "status": status, "limit": "1"}
        return self._api.get("/jobs", Page[Job], query).total

    def _by_name(self) -> dict[str, Queue]:
        queues = self.all()
        farm_names = {farm.id: farm.name for farm in self._farms.all()}
        bare = {queue.name: queue for queue in queues if queue.farm_id == DEFAULT_FARM_ID}
        return bare | {f"{farm_names.get(each.farm_id)}/{each.name}": each for each in queues}
