"""How the model's values are stored in columns."""

from enum import StrEnum
from types import UnionType
from typing import Any, Generic, TypeVar

import msgspec
import sqlalchemy as sa

from sqi.model.ranges import IndexSet

Value = TypeVar("Value")


class Text(sa.TypeDecorator[str]):
    """Text that any database takes. One that refused a character would refuse a whole batch."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value is None or (value.isascii() and "\0" not in value):
            return value
        return value.replace("\0", "\ufffd").encode(errors="replace").decode()


class Json(sa.TypeDecorator[Value], Generic[Value]):
    """A typed value, stored as JSON text."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, kind: type[Value] | UnionType) -> None:
        super().__init__()
        self.kind = kind

    def process_bind_param(self, value: Value | None, dialect: sa.Dialect) -> str:
        return msgspec.json.encode(value).decode()

    def process_result_value(self, value: Any | None, dialect: sa.Dialect) -> Value | None:
        return None if value is None else msgspec.json.decode(value, type=self.kind)


class Indices(sa.TypeDecorator[IndexSet]):
    """Task indices, stored as text such as `0-41,43`."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: IndexSet | None, dialect: sa.Dialect) -> str:
        return str(value)

    def process_result_value(self, value: Any | None, dialect: sa.Dialect) -> IndexSet:
        return IndexSet.parse(value or "")


class Choice(sa.TypeDecorator[StrEnum]):
    """An enum's value as plain text, so that a new member needs no migration."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__()
        self.kind = kind

    def process_bind_param(self, value: StrEnum | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: Any | None, dialect: sa.Dialect) -> StrEnum | None:
        return None if value is None else self.kind(value)
