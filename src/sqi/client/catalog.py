"""The named things that an admin defines on a farm. Every kind has the same five routes."""

from dataclasses import fields
from typing import TYPE_CHECKING, Generic, TypeVar

import msgspec

from sqi.client.lookup import Named
from sqi.client.transport import Transport, encode, segment
from sqi.errors import NotFoundError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Request = TypeVar("Request", bound="DataclassInstance")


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
        items = self.all()
        for item in items:
            if item.name.casefold() == name.strip().casefold():
                return item
        from sqi.documents.values import suggest

        advice = suggest(name, [item.name for item in items]) if items else "the farm has none"
        raise NotFoundError(f"no {self.noun} is named {name!r}; {advice}")

    def create(self, request: Request) -> Named:
        return self._write("POST", self._path, request)

    def update(self, item_id: str, request: Request) -> Named:
        """Replace every field. A changed copy of the item itself serves as the request."""
        return self._write("PUT", self._path_of(item_id), request)

    def delete(self, item_id: str) -> None:
        self._api.send("DELETE", self._path_of(item_id))

    def _path_of(self, item_id: str) -> str:
        return f"{self._path}/{segment(item_id)}"

    def _write(self, method: str, path: str, request: Request) -> Named:
        body = encode({each.name: getattr(request, each.name) for each in fields(self._request)})
        return self._api.decode(self._api.send(method, path, body=body), self._item)
