"""Browsers that are signed in, and one-time links. Each stands for a token, and ends with it."""

import sqlalchemy as sa

from sqi.store.database import Database
from sqi.store.schema import sign_ins


def save_sign_in(
    database: Database,
    secret_hash: str,
    token_hash: str,
    *,
    is_link: bool,
    now: float,
    life_s: float,
) -> None:
    row = {"secret_hash": secret_hash, "token_hash": token_hash, "is_link": is_link}
    with database.writing() as connection:
        connection.execute(sa.delete(sign_ins).where(sign_ins.c.expires_at <= now))
        connection.execute(sa.insert(sign_ins), row | {"expires_at": now + life_s})


def find_sign_in(database: Database, secret_hash: str, now: float) -> str | None:
    """The hash of the token that a browser's cookie stands for."""
    query = sa.select(sign_ins.c.token_hash).filter_by(secret_hash=secret_hash, is_link=False)
    with database.reading() as connection:
        token_hash: str | None = connection.scalar(query.where(sign_ins.c.expires_at > now))
        return token_hash


def take_sign_in(database: Database, secret_hash: str, now: float, *, is_link: bool) -> str | None:
    """Remove it, and return its token's hash. Of two who race for a link, only one gets that."""
    key = {"secret_hash": secret_hash, "is_link": is_link}
    with database.writing() as connection:  # not RETURNING, which the oldest SQLite lacks
        row = connection.execute(sa.select(sign_ins).filter_by(**key).with_for_update()).first()
        connection.execute(sa.delete(sign_ins).filter_by(**key))
    return row.token_hash if row and row.expires_at > now else None
