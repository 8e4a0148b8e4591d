"""PostgreSQL, which several servers share."""

import copy
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import sqlalchemy as sa

from sqi.errors import InputError, UnavailableError
from sqi.extras import describe_missing_extra
from sqi.store.database import Database
from sqi.store.schema import leader

_SET_UP_LOCK = 0x737169  # "sqi"
_LONGEST_SETTING_MS = 2**31 - 1
_MOST_KEEPALIVES = 127  # Linux refuses a socket more
_EXAMPLE = "write it like postgresql://USER:PASSWORD@HOST:5432/NAME"

_FENCE = (
    sa.update(leader)
    .where(leader.c.epoch == sa.bindparam("own_epoch"))
    .values(renewed_at=sa.extract("epoch", sa.func.clock_timestamp()))
)


class DeposedError(UnavailableError):
    """Another server has become the leader."""


class PostgresDatabase(Database):
    def __init__(self, url: str, timeout_s: float) -> None:
        """A writer that idles in its transaction for `timeout_s` is cut off by PostgreSQL."""
        options = _parse(url)
        self._password = options.get("password", "")
        self._epoch: int | None = None
        timeout_ms = min(math.ceil(1000 * timeout_s), _LONGEST_SETTING_MS)
        reader = _engine(options, timeout_s, isolation_level="REPEATABLE READ", max_overflow=8)
        writer = _engine(options, timeout_s, max_overflow=4)

        @sa.event.listens_for(writer, "connect")
        def limit_idling(connection: Any, _record: object) -> None:
            # Or a frozen leader would hold the leader's row, and nobody could take over.
            connection.execute(f"SET idle_in_transaction_session_timeout = {timeout_ms}")
            connection.commit()

        super().__init__(_describe_place(options), reader, writer)

    def fenced(self, epoch: int) -> Self:
        """The same database, refusing writes once a leader with a later epoch is elected."""
        view = copy.copy(self)
        view._epoch = epoch
        return view

    @contextmanager
    def _begin_writing(self) -> Iterator[sa.Connection]:
        with self._writer.begin() as connection:
            if self._epoch is None:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SET_UP_LOCK)))
            elif not connection.execute(_FENCE, {"own_epoch": self._epoch}).rowcount:
                raise DeposedError("another server has taken over")
            yield connection

    def _describe(self, cause: object) -> str:
        text = super()._describe(cause)
        is_secret = self._password and self._password not in self.name
        return text.replace(self._password, "***") if is_secret else text


def _parse(url: str) -> dict[str, str]:
    """By libpq's rules. No message quotes the URL: any part of a bad one may be the password."""
    scheme, separator, rest = url.strip().partition("://")
    if separator and scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise InputError(
            f"database: the URL is not PostgreSQL's; {_EXAMPLE}, or leave it out for SQLite"
        )
    no_url = InputError(f"database: this is no database URL; {_EXAMPLE}")
    if not separator:
        raise no_url
    try:
        from psycopg import ProgrammingError, conninfo
    except ImportError:
        raise InputError(describe_missing_extra("database: PostgreSQL", "postgres")) from None
    try:
        parts = conninfo.conninfo_to_dict(f"postgresql://{rest}")
    except (ProgrammingError, UnicodeError):
        raise InputError(
            f"database: the URL has a bad option, or a % that is not written as %25; {_EXAMPLE}"
        ) from None
    options = {name: str(value) for name, value in parts.items()}
    place = " ".join(options.get(name, "") for name in ("host", "port", "dbname"))
    if "@" in place:
        raise InputError("database: the URL has a stray @; in a password, write @ as %40, / as %2F")
    if "password=" in _describe_place(options).lower():
        raise InputError("database: the URL's options must follow a ?, and be joined by &")
    if not re.fullmatch(r"[0-9,]*", options.get("port", "")):
        raise no_url
    return options


def _describe_place(options: dict[str, str]) -> str:
    user, host, port, name = (options.get(it, "") for it in ("user", "host", "port", "dbname"))
    return f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{name}"


def _engine(options: dict[str, str], timeout_s: float, **pooling: Any) -> sa.Engine:
    seconds = min(max(2, math.ceil(timeout_s / 2)), _MOST_KEEPALIVES)
    defaults = {
        "application_name": "sqi-server",
        "connect_timeout": seconds,
        # So that a connection to a host that has vanished fails, instead of hanging for hours.
        "keepalives_idle": seconds,
        "keepalives_interval": 1,
        "keepalives_count": seconds,
        "tcp_user_timeout": 2000 * seconds,
    }
    return sa.create_engine(
        "postgresql+psycopg://", connect_args=defaults | options, pool_size=2, **pooling
    )
