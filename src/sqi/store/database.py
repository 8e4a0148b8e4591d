"""A database's transactions, whichever kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from sqi.errors import UnavailableError


class Database(ABC):
    def __init__(self, name: str, reader: sa.Engine, writer: sa.Engine) -> None:
        self.name = name  # for messages, so without any password
        self._reader = reader
        self._writer = writer
        self._driver_error: type[Exception] = writer.dialect.loaded_dbapi.Error

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One consistent snapshot."""
        with self._reporting_faults(), self._reader.begin() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, alone among writers, which is on the disk when the block ends."""
        with self._reporting_faults(), self._begin_writing() as connection:
            yield connection

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

    @abstractmethod
    def _begin_writing(self) -> AbstractContextManager[sa.Connection]: ...

    def _describe(self, cause: object) -> str:
        return " ".join(str(cause).split())

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, self._driver_error) as error:
            cause = self._describe(getattr(error, "orig", error))
            raise UnavailableError(f"the database {self.name} failed: {cause}") from error
