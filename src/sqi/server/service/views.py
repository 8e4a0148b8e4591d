"""Small conversions that every part of the service needs."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TypeVar

from sqi.protocol import api
from sqi.store.queries import PageRequest

Item = TypeVar("Item")


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def optional_moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)


def page_of(items: list[Item], total: int, window: PageRequest) -> api.Page[Item]:
    return api.Page(items=items, total=total, limit=window.limit, offset=window.offset)


def cut(items: Sequence[Item], window: PageRequest) -> Sequence[Item]:
    return items[window.offset : window.offset + window.limit]
