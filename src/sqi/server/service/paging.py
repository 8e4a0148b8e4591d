"""Dividing a list into the API's pages."""

from collections.abc import Sequence
from typing import TypeVar

from sqi.model.listing import PageRequest
from sqi.protocol import api

Item = TypeVar("Item")


def page_of(items: list[Item], total: int, paging: PageRequest) -> api.Page[Item]:
    return api.Page(items=items, total=total, limit=paging.limit, offset=paging.offset)


def slice_page(items: Sequence[Item], paging: PageRequest) -> Sequence[Item]:
    return items[paging.offset : paging.offset + paging.limit]
