"""PostgreSQL, which several servers share."""

import copy
import importlib.util
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import sqlalchemy as sa

from sqi.errors import InputError, UnavailableError
from sqi.store.database import Database
from sqi.store.schema import leader

_SET_UP_LOCK = 0x737169  # "sqi"
_EXAMPLE = "write it like postgresql://USER:PASSWORD@HOST:5432/NAME"

_FENCE = (
    sa.update(leader)
    .where(leader.c.epoch == sa.bindparam("own_epoch"))
    .values(renewed_at=sa.extract("epoch", sa.func.clock_timestamp()))
)


class DeposedError(UnavailableError):
    """Another server has become the leader."""


class PostgresDatabase(Database):
    def __init__(self, url: str, patience_s: float) -> None:
        """A writer that idles in its transaction for `patience_s` is cut off by PostgreSQL."""
        parsed = _parse(url)
        self._secrets = [
            it
            for it in (parsed.password, parsed.query.get("password"))
            if isinstance(it, str) and it
        ]
        self._epoch: int | None = None
        patience_ms = math.ceil(1000 * patience_s)
        reader = _engine(parsed, patience_s, isolation_level="REPEATABLE READ", max_overflow=8)
        writer = _engine(parsed, patience_s, max_overflow=4)

        @sa.event.listens_for(writer, "connect")
        def limit_idling(connection: Any, _record: object) -> None:
            # Or a frozen leader would hold the leader's row, and nobody could take over.
            connection.execute(f"SET idle_in_transaction_session_timeout = {patience_ms}")
            connection.commit()

        shown = sa.URL.create(
            "postgresql", parsed.username, None, parsed.host, parsed.port, parsed.database
        )
        super().__init__(str(shown), reader, writer)

    def fenced(self, epoch: int) -> Self:
        """The same database, but taking writes only while that epoch's leader is in office."""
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
        for secret in self._secrets:
            if secret not in self.name:
                text = text.replace(secret, "***")
        return text


def _parse(url: str) -> sa.URL:
    """No message quotes the URL: in a malformed one, any part may be the password."""
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(f"database: this is no database URL; {_EXAMPLE}") from None
    if parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(
            f"database: the URL is not PostgreSQL's; {_EXAMPLE}, or leave it out for SQLite"
        )
    if "@" in f"{parsed.host}{parsed.database}{parsed.query}":
        raise InputError("database: the URL has a second @; in a password, write it as %40")
    if importlib.util.find_spec("psycopg") is None:
        raise InputError(
            "database: PostgreSQL needs an extra; run pip install 'sqi-farm[postgres]'"
        )
    return parsed.set(drivername="postgresql+psycopg")


def _engine(url: sa.URL, patience_s: float, **options: Any) -> sa.Engine:
    seconds = max(2, math.ceil(patience_s / 2))
    defaults = {
        "application_name": "sqi-server",
        "connect_timeout": seconds,
        # So that a connection to a host that has vanished fails, instead of hanging for hours.
        "keepalives_idle": seconds,
        "keepalives_interval": 1,
        "keepalives_count": seconds,
        "tcp_user_timeout": 2000 * seconds,
    }
    connect_args = {name: value for name, value in defaults.items() if name not in url.query}
    return sa.create_engine(url, connect_args=connect_args, pool_size=2, **options)
