"""Tokens and workers' credentials. Only the hash of a secret is ever stored."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from sqi.model.history import HistoryEntry
from sqi.model.states import Role
from sqi.store.bulk import in_parts
from sqi.store.database import Database
from sqi.store.history import add_entry
from sqi.store.schema import tokens


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenRecord:
    id: str
    secret_hash: str
    name: str
    role: Role
    is_credential: bool = False
    created_at: float
    expires_at: float | None = None
    revoked_at: float | None = None


def save_token(database: Database, token: TokenRecord, entry: HistoryEntry | None) -> None:
    with database.writing() as connection:
        connection.execute(sa.delete(tokens).filter_by(id=token.id))
        connection.execute(sa.insert(tokens), asdict(token))
        if entry:
            add_entry(connection, entry)


def delete_tokens(database: Database, token_ids: list[str]) -> None:
    with database.writing() as connection:
        for part in in_parts(token_ids):
            connection.execute(sa.delete(tokens).where(tokens.c.id.in_(part)))


def load_tokens(database: Database) -> list[TokenRecord]:
    with database.reading() as connection:
        rows = connection.execute(sa.select(tokens).order_by(tokens.c.created_at)).mappings()
        return [TokenRecord(**row) for row in rows]
