"""Tokens: making them, and telling who is calling."""

import asyncio
import hashlib
import secrets
import time
import uuid
from collections.abc import Iterable
from dataclasses import replace

from cachetools import TTLCache

from sqi.errors import NotFoundError, ThrottledError, UnauthenticatedError
from sqi.formatting import duration
from sqi.model.history import HistoryEntry, SubjectKind
from sqi.model.states import Role
from sqi.server.security.principal import Principal
from sqi.store.database import Database
from sqi.store.tokens import TokenRecord, delete_tokens, load_tokens, save_token

MAX_GUESSES_PER_MINUTE = 20

_ASK_AN_ADMIN = "ask an admin for a new one (`sqi tokens create`)"


class RevokedError(UnauthenticatedError):
    """The token was issued by this farm, but is no longer valid."""


class Tokens:
    """Every token, in memory, so that checking one never waits for the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_hash: dict[str, TokenRecord] = {}
        self._hash_by_id: dict[str, str] = {}
        self._guesses_by_address: TTLCache[str, set[str]] = TTLCache(10_000, ttl=60)
        self._revoking = asyncio.Lock()  # so that a double click is one entry of the history
        self.naming = asyncio.Lock()  # held from the check of a name until its token is made

    async def load(self) -> None:
        stored = await asyncio.to_thread(load_tokens, self._database)
        # What is in memory is at least as new: other servers only ever add tokens.
        self._by_hash = {token.secret_hash: token for token in stored} | self._by_hash
        self._hash_by_id = {token.id: token.secret_hash for token in self._by_hash.values()}

    def identify(self, secret: str | None, address: str = "") -> Principal:
        if not secret:
            raise UnauthenticatedError(
                "this request has no token; set SQI_TOKEN, or send `Authorization: Bearer <token>`"
            )
        token = self._by_hash.get(hash_secret(secret))
        if token is None:
            self._note_guess(secret, address)
            raise UnauthenticatedError(f"this server does not know the token; {_ASK_AN_ADMIN}")
        return _principal_of(token)

    def identify_by_hash(self, secret_hash: str | None) -> Principal | None:
        token = self._by_hash.get(secret_hash or "")
        return _principal_of(token) if token else None

    def confirm(self, caller: Principal) -> None:
        """Raises if the token has been revoked or has expired since it was identified."""
        if token := self._by_hash.get(caller.token_hash):
            _require_valid(token)

    def listed(self) -> list[TokenRecord]:
        return [token for token in self._by_hash.values() if not token.is_credential]

    async def create(
        self,
        role: Role,
        name: str = "",
        *,
        lifetime_s: int | None = None,
        is_credential: bool = False,
        is_recorded: bool = True,
        actor: str | None = None,
    ) -> tuple[TokenRecord, str]:
        """A new token and its secret, which cannot be had again. No `actor` means the farm."""
        token_id, secret, now = str(uuid.uuid4()), f"sqi_{secrets.token_urlsafe(32)}", time.time()
        token = TokenRecord(
            id=token_id,
            secret_hash=hash_secret(secret),
            name=name or f"{role}-{token_id[:8]}",
            role=role,
            is_credential=is_credential,
            created_at=now,
            expires_at=None if lifetime_s is None else now + lifetime_s,
        )
        detail = f"role {role}" + (f", for {duration(lifetime_s)}" if lifetime_s else "")
        # A worker's history begins when it joins, for only then does it have a name.
        entry = _entry(token, token.name, actor, "created", now, detail)
        await self._save(token, entry if is_recorded and not is_credential else None)
        return token, secret

    async def revoke(self, token_id: str, actor: str | None, worker_name: str = "") -> TokenRecord:
        """`worker_name` is for the history, if the token is that worker's credential."""
        async with self._revoking:
            token = self._by_hash.get(self._hash_by_id.get(token_id, ""))
            if token is None:
                raise NotFoundError(f"there is no token {token_id!r}; `sqi tokens list` shows them")
            if token.revoked_at is None:
                now = time.time()
                entry = _entry(token, worker_name or token.name, actor, "revoked", now)
                await self._save(replace(token, revoked_at=now), entry)
        return token

    async def prolong(self, token_ids: Iterable[str], lifetime_s: int) -> None:
        """Give each its whole lifetime again, once a third of it has passed."""
        async with self._revoking:
            for token_id in token_ids:
                token, now = self._by_hash.get(self._hash_by_id.get(token_id, "")), time.time()
                if token and token.expires_at and token.expires_at < now + lifetime_s * 2 / 3:
                    await self._save(replace(token, expires_at=now + lifetime_s), None)

    async def delete(self, token_ids: Iterable[str]) -> None:
        """For the farm's own tokens, which have no history."""
        async with self._revoking:
            if known := [it for it in token_ids if it in self._hash_by_id]:
                await asyncio.to_thread(delete_tokens, self._database, known)
                for token_id in known:
                    del self._by_hash[self._hash_by_id.pop(token_id)]

    def forget_credential(self, worker_id: str) -> None:
        """Drop a removed short-lived worker's credential from memory, unless it was revoked."""
        token = self._by_hash.get(self._hash_by_id.get(worker_id, ""))
        if token and token.revoked_at is None:
            del self._by_hash[self._hash_by_id.pop(worker_id)]

    def _note_guess(self, secret: str, address: str) -> None:
        """Throttle bad tokens. Valid ones never are: a whole studio may share one address."""
        guesses = self._guesses_by_address.setdefault(address, set())
        if len(guesses) >= MAX_GUESSES_PER_MINUTE:
            raise ThrottledError(
                f"{MAX_GUESSES_PER_MINUTE} unknown tokens have come from this address within a "
                "minute; wait a minute, and check the token"
            )
        guesses.add(hash_secret(secret))

    async def _save(self, token: TokenRecord, entry: HistoryEntry | None) -> None:
        await asyncio.to_thread(save_token, self._database, token, entry)
        self._by_hash[token.secret_hash] = token
        self._hash_by_id[token.id] = token.secret_hash


def _entry(
    token: TokenRecord, name: str, actor: str | None, action: str, now: float, detail: str = ""
) -> HistoryEntry:
    return HistoryEntry(
        at=now,
        actor=actor,
        subject_kind=SubjectKind.WORKER if token.is_credential else SubjectKind.TOKEN,
        subject_id=token.id,
        subject_name=name,
        action=action,
        detail=detail,
    )


def _require_valid(token: TokenRecord) -> None:
    if token.revoked_at is not None:
        raise RevokedError(f"the token has been revoked; {_ASK_AN_ADMIN}")
    if token.expires_at is not None and token.expires_at <= time.time():
        raise UnauthenticatedError(f"the token has expired; {_ASK_AN_ADMIN}")


def _principal_of(token: TokenRecord) -> Principal:
    _require_valid(token)
    return Principal(
        id=token.id,
        name=token.name,
        role=token.role,
        is_worker=token.is_credential,
        token_hash=token.secret_hash,
    )


def hash_secret(secret: str) -> str:
    # Secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
