"""Signing browsers in and out."""

import secrets
import time

from sqi.errors import UnauthenticatedError
from sqi.protocol import api
from sqi.server.runtime.backend import Backend
from sqi.server.security.auth import hash_secret
from sqi.server.security.principal import Permission, Principal, authorize
from sqi.store import sign_ins
from sqi.store.database import Database

SIGN_IN_LIFE_S = 30 * 24 * 3600
LINK_LIFE_S = 15 * 60


async def sign_in(backend: Backend, caller: Principal) -> str:
    """The secret for the browser's cookie."""
    return await backend.query(_create, caller, is_link=False, life_s=SIGN_IN_LIFE_S)


async def create_link(backend: Backend, caller: Principal) -> api.SignInLink:
    return api.SignInLink(path=await backend.query(create_link_path, caller))


def create_link_path(database: Database, caller: Principal) -> str:
    """Blocks. It needs no backend, so that a server can print a link as it starts."""
    return f"/sign-in?code={_create(database, caller, is_link=True, life_s=LINK_LIFE_S)}"


async def redeem_link(backend: Backend, code: str) -> Principal:
    found = await backend.query(sign_ins.take_sign_in, hash_secret(code), time.time(), is_link=True)
    return _confirmed(
        backend, found, "this link has been used or has expired; `sqi ui` makes another"
    )


async def identify(backend: Backend, secret: str) -> Principal:
    found = await backend.query(sign_ins.find_sign_in, hash_secret(secret), time.time())
    return _confirmed(backend, found, "this sign-in has expired, or was ended elsewhere")


async def sign_out(backend: Backend, secret: str) -> None:
    await backend.query(sign_ins.take_sign_in, hash_secret(secret), time.time(), is_link=False)


def _create(database: Database, caller: Principal, *, is_link: bool, life_s: float) -> str:
    authorize(caller, Permission.READ_JOBS)
    secret = secrets.token_urlsafe(32)
    hashes = hash_secret(secret), caller.token_hash
    sign_ins.save_sign_in(database, *hashes, is_link=is_link, now=time.time(), life_s=life_s)
    return secret


def _confirmed(backend: Backend, token_hash: str | None, refusal: str) -> Principal:
    caller = backend.tokens.identify_by_hash(token_hash)
    if caller is None:
        raise UnauthenticatedError(refusal)
    return caller
